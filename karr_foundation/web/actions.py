"""The requests that change something. Each only turns a form into a call of an operation."""

import contextlib
import time
from collections.abc import Mapping
from typing import cast

import flask
from flask import render_template, request
from werkzeug import Response

from ..errors import KarrError
from ..model.planning import job_plans
from ..model.planning.parameters import Parameter
from ..model.reporting.effects import Effect
from ..model.steering.commands import Action, SteeringCommand
from ..operations import jobs, own_jobs, questions, queues
from ..operations.actor import Actor
from ..operations.steer import steer
from ..views.chains import badge_word
from . import links, lookup
from .guard import guard
from .pages import jobs as job_pages
from .pages import questions as question_pages
from .pages import runs
from .repeats import once
from .viewer import viewer

_STEERING = "/chains/<name>/<any(retry, skip, cancel, pause, resume):action>"
_PAUSING = "/jobs/<name>/<any(pause, resume):action>"
_PARAMETER = "param."

actions = flask.Blueprint("actions", __name__)


@actions.get(_STEERING)
def confirm(name: str, action: str) -> str:
    """Show what a steering command would do to the run that the reader saw, with its warnings. Nothing is changed."""
    _refuse_if_read_only()
    command = _command(action)
    with lookup.place() as place:
        chain, asked = place.chain(name), place.machine.hub.mailbox.all()
        if chain.is_past:
            raise KarrError(f"{chain.label} is no longer the latest run, so it cannot be steered; nothing was changed")
        if place.on and action != "cancel":
            raise KarrError(f"{place.on} runs this job by itself, so its runs can only be cancelled from here")
        effect = Effect.foreseen(chain, command.revision(chain, "you", time.time()))
        return render_template(
            "confirm.html",
            **runs.about_run(place, chain),
            command=command,
            basis=command.basis(chain, asked),
            states={id: badge_word(chain, chain.steps[id]) for id in command.steps if id in chain.steps},
            effect=effect,
            warnings=effect.warnings(command.action, asked),
            takes_note=action == "retry"
            and any(s.traits.works_card and {s.id, s.member.group} & {*command.steps} for s in effect.revision.steps),
        )


@actions.post(_STEERING)
@once
def give_command(name: str, action: str) -> Response:
    name, id, on = links.name_of(name), request.form.get("id", ""), request.form.get("on") or None
    command = _command(action)._replace(note=_text("note") or None)
    with _acting() as actor:
        if on and action == "cancel":
            own_jobs.cancel(actor, name, on, command.steps, id, unless_ended=True)
        else:
            steer(actor, name, command, request.form.get("basis", ""))
    return flask.redirect(links.chain(name, id, on=on), 303)


@actions.get(_PAUSING)
def confirm_pausing(name: str, action: str) -> str:
    _refuse_if_read_only()
    with viewer().reading() as machine:
        job = machine.hub.jobs.existing(lookup.name_in(name))
        return render_template("confirm_job.html", job=job, action=action, present=machine.hub.summary(job.name))


@actions.post(_PAUSING)
@once
def pause_job(name: str, action: str) -> Response:
    """Pause or resume a job. That is about no one run, so it holds for whichever is the latest."""
    with _acting() as actor:
        steer(actor, links.name_of(name), _command(action))
    return flask.redirect(links.job(name), 303)


@actions.post("/questions/<int:number>")
@once
def answer(number: int) -> Response:
    try:
        if not (given := _text("answer")).strip():
            raise KarrError("the answer is empty")
        with _acting() as actor:
            question = questions.answer(actor, number, given, _text("note"), seen=request.form.get("version", ""))
            id = actor.hub.header(question.chain_name).id if question.ask.step else None
    except KarrError as error:
        return flask.make_response(question_pages.question(number, str(error)), 409)
    return flask.redirect(links.chain(question.chain_name, id) if id else "/questions", 303)


@actions.post("/jobs/<name>")
@once
def start_job(name: str) -> Response:
    form, seen = request.form, request.form.get("declared")
    given = {key.removeprefix(_PARAMETER): _text(key) for key in form if key.startswith(_PARAMETER)}
    started: object
    try:
        with _acting() as actor:
            if "queue" in form:
                token = form.get("once", "")[:24] or None
                started = queues.queue(actor, name, given, _text("key") or None, token, seen).start.chain
            else:
                started = jobs.start(
                    actor, name, given, after=form.get("last", ""), on=form.get("on") or None, seen=seen
                )
    except KarrError as error:
        with viewer().reading() as machine:
            declared = job_plans.parameters_of(machine.hub.jobs.existing(name))
        return flask.make_response(job_pages.job(name, _refused_values(declared, given) or {"": str(error)}), 409)
    return flask.redirect(links.chain(name, started) if isinstance(started, str) else links.job(name), 303)


@actions.post("/jobs/<name>/queue/<int:number>")
@once
def unqueue(name: str, number: int) -> Response:
    with _acting() as actor:
        queues.unqueue(actor, name, number)
    return flask.redirect("/queue" if "from_queue" in request.form else links.job(name), 303)


def _acting() -> contextlib.AbstractContextManager[Actor]:
    """Act for whoever has sent the form. The next page shows the operation's warnings."""
    return viewer().acting(guard().who, lambda warning: flask.flash(warning[:500]))


def _refuse_if_read_only() -> None:
    if guard().read_only:
        flask.abort(403, "This server is read-only.")


def _refused_values(declared: Mapping[str, Parameter], given: Mapping[str, str]) -> dict[str, str]:
    """Say for each parameter why it cannot have its value."""
    refusals = {}
    for key in (key for key in declared if key in given):
        try:
            refusals[key] = declared[key].refusal(given[key])
        except KarrError as error:
            refusals[key] = str(error)
            break  # Each further slow pattern would take as long.
    return {key: why for key, why in refusals.items() if why}


def _command(action: str) -> SteeringCommand:
    fields = request.form if request.method == "POST" else request.args
    if not (steps := fields.getlist("step")) and action not in ("pause", "resume"):
        flask.abort(400, f"The order to {action} names no step.")
    return SteeringCommand(cast(Action, action), steps, "downstream" in fields)


def _text(field: str) -> str:
    return request.form.get(field, "").replace("\r\n", "\n")
