"""The read-only pages. Each renders typed views while it holds the viewer's reading lock."""

import itertools
import time

import flask
from flask import render_template, request

from ..errors import KarrError
from ..execution.context import MachineContext
from ..execution.upkeep import health
from ..hub.pool_places import places
from ..model import graph, stamps
from ..model.chain import Chain
from ..model.planning import job_plans
from ..model.step import ID
from ..model.summary import ChainSummary
from ..views import fleet, history, missing_output, overview, queues, step_table
from ..views.chains import badge_word
from ..views.jobs import JobView
from ..views.output import Found, OutputFinder, Wanted
from ..views.report import AgentReport
from ..views.steps import end_of_output, step_views
from ..views.timeline import Timeline
from . import chain_page, links
from .viewer import viewer

_CHARTED, _GRID_CHAINS, _GRID_STEPS, _GRID_READS = 60, 14, 60, 1000
_REPORT_DAYS = (1, 7, 30)

pages = flask.Blueprint("pages", __name__)


@pages.get("/")
def home() -> str:
    with viewer().reading() as machine:
        hub, now, found = machine.hub, time.time(), health.listed(machine)
        return render_template(
            "home.html",
            hub=hub.remote_url or str(hub.directory),
            questions=machine.hub.mailbox.waiting(),
            problems=[finding for finding in found if finding.severity == "problem"],
            notes=[f for f in found if f.severity == "note" and f.alert.event != "question_waiting"],
            names=overview.name_rows(hub, viewer().histories, now),
            own_jobs={job.name for job in hub.jobs.all() if job.each_machine},
        )


@pages.get("/chains/<name>")
def chain(name: str) -> str:
    with viewer().reading() as machine:
        found, now = _chain(machine, name), time.time()
        ordered = graph.in_running_order(found.steps)
        rows, hidden = step_table.tree(machine, found, ordered, whole="all" in request.args)
        asked = [] if found.is_past else machine.hub.mailbox.waiting()
        return render_template(
            "chain.html",
            chain=found,
            summary=ChainSummary.of(found, now),
            questions=[question for question in asked if question.chain_name == found.name],
            drawing=chain_page.drawing(found, ordered),
            timeline=Timeline.of(found, ordered, now),
            rows=rows,
            hidden=hidden,
        )


@pages.get("/chains/<name>/steps/<step_id>")
def step(name: str, step_id: str) -> str:
    with viewer().reading() as machine:
        wanted = _attempt(machine, name, step_id)
        found = wanted.chain
        return render_template(
            "step.html",
            chain=found,
            step=wanted.step,
            view=next(step_views(machine, found, [wanted.step])),
            attempt=wanted.record.attempt,
            output=end_of_output(wanted),
            has_log=wanted.is_here or wanted.record.shares_all,
            missing=missing_output.explain(machine, wanted, Found([], "nothing")),
            asked=[question for question in machine.hub.questions_of(found) if question.ask.step == step_id],
            needed_by=found.progress.dependents.get(step_id, ()),
        )


@pages.get("/chains/<name>/steps/<step_id>/log")
def whole_log(name: str, step_id: str) -> flask.Response:
    """Give an attempt's output as plain text. The download happens outside the reading lock, and holds up no page."""
    with viewer().reading() as machine:
        wanted = _attempt(machine, name, step_id)
        finder = OutputFinder(machine.hub.repository)
    found = finder.find(wanted)
    with viewer().reading() as machine:
        why = missing_output.explain(machine, wanted, found)
    if found.is_failure:
        flask.abort(404, why)
    remark = f"\n[karr-chain: {why}]\n" if found.extent != "all" else ""
    return flask.Response(found.content.decode(errors="replace") + remark, mimetype="text/plain")


@pages.get("/jobs/<name>")
def job(name: str) -> str:
    with viewer().reading() as machine:
        hub, name, now = machine.hub, _name(name), time.time()
        stored, rows = hub.jobs.find(name), history.rows(hub, name, _CHARTED)
        if not (stored or rows):
            flask.abort(404, hub.jobs.broken().get(name) or f"No job or chain is called {name}.")
        read = itertools.accumulate(sum(row.counts.values()) for row in rows[:_GRID_CHAINS])
        columns = [
            (row, viewer().histories.whole(row))
            for row, _ in zip(rows, itertools.takewhile(lambda n: n <= _GRID_READS, read), strict=False)
        ]
        steps = (step for _, whole in columns for step in graph.in_running_order(whole.steps) if not step.member.group)
        return render_template(
            "job.html",
            name=name,
            view=JobView.of(hub, stored, now) if stored else None,
            parameters=job_plans.parameters_of(stored) if stored else {},
            present=hub.summary(name),
            why_queued=queues.why_waiting(hub, stored, first).text
            if stored and (first := stored.queue.first)
            else None,
            dropped=queues.lately_dropped(stored)[:-6:-1] if stored else [],
            start_token=stamps.token(),
            rows=rows,
            columns=columns,
            step_ids=list(dict.fromkeys(step.id for step in steps))[:_GRID_STEPS],
            word_of=badge_word,
        )


@pages.get("/questions")
def questions() -> str:
    with viewer().reading() as machine:
        answered = [question for question in machine.hub.mailbox.all() if question.reply]
        return render_template("questions.html", questions=machine.hub.mailbox.waiting(), answered=answered[:-21:-1])


@pages.get("/machines")
def machines() -> str:
    with viewer().reading() as machine:
        hub = machine.hub
        pools = {name: list(places(hub, name)) for name in hub.pools.all()}
        return render_template("machines.html", machines=fleet.machine_views(hub, time.time()), pools=pools)


@pages.get("/agents")
def agents() -> str:
    days = request.args.get("days", 1, type=int)
    if days not in _REPORT_DAYS:
        flask.abort(404, f"A report covers {' or '.join(map(str, _REPORT_DAYS))} days.")
    with viewer().reading() as machine:
        report = AgentReport.of(machine.hub, time.time() - days * 86400)
        return render_template("agents.html", report=report, days=days, choices=_REPORT_DAYS)


def _name(segment: str) -> str:
    if (name := links.name_of(segment)) and not (ID.fullmatch(name) and len(name) <= 200):
        flask.abort(404, "No chain can have that name.")
    return name


def _attempt(machine: MachineContext, segment: str, step_id: str) -> Wanted:
    """Return the attempt that the address names, which is the step's last one unless it says otherwise."""
    found = _chain(machine, segment)
    if not (step := found.steps.get(step_id)):
        flask.abort(404, found.broken.get(step_id) or f"The {found.label} has no step {step_id}.")
    attempt = min(max(1, request.args.get("attempt", step.attempts, type=int)), step.attempts)
    return Wanted.of(machine.hub, found, step, attempt)


def _chain(machine: MachineContext, segment: str) -> Chain:
    """Return the chain that the address names: the present one, or with `id` that very one, live or past."""
    hub, name, wanted = machine.hub, _name(segment), request.args.get("id")
    if wanted in (None, hub.header(name).id):
        try:
            return hub.existing(name)
        except KarrError as error:
            flask.abort(404, str(error))
    if not (row := next((row for row in history.of_name(hub, name) if row.header.id == wanted), None)):
        flask.abort(404, "That chain is not in the history, or no longer.")
    return viewer().histories.whole(row)
