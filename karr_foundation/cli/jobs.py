"""The `job` commands."""

import collections
import time

from ..errors import KarrError
from ..execution.upkeep.own_files import warn_if_alone
from ..model.chain import Chain
from ..model.job_changes import JobChange
from ..model.job_requests import JobRequest
from ..model.planning import job_files
from ..model.planning.plan import Plan
from ..model.stamps import seconds, span
from ..model.steering import revisions
from ..model.step import natural_order
from ..model.words import listed, tallied
from ..operations import jobs
from ..views import own_jobs as own_views
from ..views.jobs import JobView
from . import chains, inputs, own_jobs, queues
from .arguments import UsageError
from .context import Context
from .terminal import Part, titles


def add(context: Context) -> int:
    checked = jobs.check(context.actor, document := inputs.document_of(context))
    if context["--dry-run"]:
        context.refresh()
    else:
        warn_if_alone(context.machine)
    changes = jobs.add(context.actor, checked, inputs.signer(context))
    views = [JobView.of(context.hub, change.after, time.time()) for change in changes if change.after]
    results = [{**view.plain(), "change": change.kind} for view, change in zip(views, changes, strict=True)]
    if not job_files.has_jobs(document):
        _tell_of_one(context, changes[0], views[0], checked[0].plan)
        return context.result(results[0])
    if context.is_talkative:
        rows = [(one.name, one.words, _next(view)) for one, view in zip(changes, views, strict=True)]
        context.terminal.table([titles("JOB", "CHANGE", "NEXT"), *rows])
    counts = tallied(collections.Counter(change.kind for change in changes))
    if context["--dry-run"]:
        return context.result(results, f"The jobs are valid: {counts}. Nothing was stored.")
    return context.result(results, f"Stored the jobs{', signed' if context['--sign'] else ''}: {counts}")


def _tell_of_one(context: Context, change: JobChange, view: JobView, checked: Plan) -> None:
    job = view.job
    size = f"{sum(not step.member.group for step in checked.steps)} step(s)"  # A fan-out's items are not known yet.
    if context["--dry-run"]:
        context.say(f"The job {job.name} is valid: {size}. Nothing was stored.")
    else:
        context.say(f"Stored the job {job.name}: {size}{', signed' if job.signature else ''}; {change.words}")
    if meant := [row.name for row in view.machines if row.place.is_meant and not row.place.needs_upgrade]:
        context.say(f"Each of these runs it by itself: {listed(meant, 20)}")
    if view.next_times:
        context.say(f"It starts at {', '.join(map(job.schedule.local, view.next_times))}, ...")
    elif job.paused is not None:
        context.warn(f"the job stays paused by {job.paused}: {context.command_line(['resume'], job.name)}")
    else:
        context.say(f"It has no schedule. To start it: {context.command_line(['job', 'start', job.name])}")


def list_jobs(context: Context) -> int:
    context.refresh()
    hub, now = context.hub, time.time()
    views = [JobView.of(hub, job, now) for job in hub.jobs.all()]
    for why in hub.jobs.broken().values():
        context.warn(why)
    for view in views:
        _warn_of_a_fast_clock(context, view)
    if context.json:
        return context.result([view.plain() for view in views])
    if not views:
        context.say(f"No jobs. To add one: {context.command_line(['job', 'add', 'FILE'])}")
        return 0
    rows: list[list[Part]] = [
        [
            v.job.name,
            ", ".join(v.job.expressions),
            _next(v),
            _result(v),
            _last_success(v),
            (v.problem or "", "red"),
        ]
        for v in views
    ]
    context.terminal.table([titles("JOB", "SCHEDULE", "NEXT", "LAST", "LAST SUCCESS", ""), *rows])
    return 0


def show(context: Context) -> int:
    context.refresh()
    view = JobView.of(context.hub, context.hub.jobs.existing(context["NAME"]), time.time())
    job = view.job
    _warn_of_a_fast_clock(context, view)
    if context.json:
        return context.result(view.plain())
    facts: list[tuple[str, Part]] = [("next", _next(view)), ("last", _result(view))]
    facts += [("last success", _last_success(view)), ("problem", (view.problem or "", "red"))]
    facts += [("machines", listed((row.name for row in view.machines), 20))]
    facts += [("source", f"{job.source}, in the set {job.set_name}")] if job.source else []
    for passed in job.passed(view.now)[-5:]:
        more = f" to {job.schedule.local(passed.last)}" if passed.times > 1 else ""
        facts.append((passed.why, f"{job.schedule.local(passed.first)}{more}"))
    context.terminal.line(
        (f"job {job.name}", "bold"), f", stored by {job.by}" if job.by else "", ", signed" if job.signature else ""
    )
    context.terminal.facts(facts)
    queues.show(context, job)
    context.terminal.block("\n" + job.document)
    return 0


def start(context: Context) -> int:
    name, given = context["NAME"], inputs.parameters_of(context)
    if context["--queue"]:
        return queues.queue(context, name, given)
    if context["--key"] is not None:
        raise UsageError("--key goes with --queue", context.command)
    if isinstance(chain_id := jobs.start(context.actor, name, given, on=context["--on"]), JobRequest):
        return _requested(context, name, chain_id)
    context.say(f"Started {name} as chain {chain_id}; a worker or the next tick runs it")
    if machines := list(dict.fromkeys(s.machine for s in context.hub.chain(name).steps.values() if s.machine)):
        context.say(f"It runs on {listed(sorted(machines, key=natural_order), 50)}.")
    if paused := context.hub.header(name).paused:
        context.warn(f"the chain is paused by {paused}: {context.command_line(['resume'], name)}")
    if context["--wait"]:
        return chains.wait_for(context, name, chain_id)
    return context.result({"chain": chain_id, "name": name})


def _requested(context: Context, name: str, request: JobRequest) -> int:
    result = own_jobs.told(context, name, request, f"start {name}")
    if (paused := context.hub.jobs.existing(name).paused) is not None:
        context.warn(f"the job is paused by {paused}, so that waits: {context.command_line(['resume'], name)}")
    if not context["--wait"]:
        return context.result(result)
    outcomes, health = own_jobs.wait_for(context, name, request)
    if not context.json:
        shown = ((machine, (word, word)) for machine, word in outcomes.items() if word != "done" or not context.quiet)
        context.terminal.table(list(shown), "  ")
    context.result(result | {"outcomes": outcomes})
    return chains.EXIT_CODES[health]


def remove(context: Context) -> int:
    name = context["NAME"]
    if not name:
        raise KarrError("a job's name cannot be empty")
    warn_if_still_going(context, chain := jobs.remove(context.actor, name))
    result = {"name": name, "still_going": chain.id if chain else None}
    return context.result(result, f"Removed the job {name}; its chain and its history stay")


def warn_if_still_going(context: Context, chain: Chain | None) -> None:
    """Say how to stop the chain of a job that has been removed."""
    if not chain:
        return
    if steps := revisions.steps_that_end(chain):
        command = context.command_line(["cancel", *steps], chain.name)
        context.warn(f"{chain.label} is still going. To stop it: {command}")
    else:  # It has a lost step, which nothing can cancel, or a fault.
        context.warn(f"{chain.label} may still be going: {context.command_line(['status'], chain.name)}")


def _warn_of_a_fast_clock(context: Context, view: JobView) -> None:
    if ahead := view.job.claimed_ahead(view.now):
        when = view.job.schedule.local(ahead)
        context.warn(f"job {view.job.name}: a machine whose clock is ahead has already dealt with {when}")


def _next(view: JobView) -> str:
    job, count = view.job, len(view.job.queue.stored_waiting)
    queued = f"; {count} queued" if count else ""
    if job.paused is not None:
        return f"paused by {job.paused}{queued}"
    return (job.schedule.local(view.next_times[0]) if view.next_times else "by hand") + queued


def _result(view: JobView) -> Part:
    if view.machines:
        return tallied(own_views.counted(view.machines)), "red" if view.problem else ""
    if (row := view.last) is None:
        return "never run"
    return row.state + ("" if row.seconds is None else f" in {span(row.seconds)}"), row.state


def _last_success(view: JobView) -> str:
    """Say when the last chain that succeeded was started, in the job's own time zone."""
    started = seconds(view.last_success.header.created) if view.last_success else None
    return "none" if started is None else view.job.schedule.local(started)
