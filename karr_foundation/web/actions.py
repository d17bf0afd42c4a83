"""The requests that change something. Each only turns a form into a call of an operation."""

import time
from typing import cast

import flask
from flask import render_template, request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from ..errors import KarrError
from ..model.reporting.effects import Effect
from ..model.steering.commands import Action, SteeringCommand
from ..operations import jobs, questions, queues
from ..operations.steer import steer
from . import links
from .guard import guard
from .viewer import viewer

_STEERING = "/chains/<name>/<any(retry, skip, cancel, pause, resume):action>"
_PARAMETER = "param."

actions = flask.Blueprint("actions", __name__)


@actions.get(_STEERING)
def confirm(name: str, action: str) -> str:
    """Show what a steering command would do, with its warnings. Nothing is changed."""
    if guard().read_only:
        flask.abort(403, "This server is read-only.")
    command = _command(action, request.args)
    with viewer().reading() as machine:
        chain = machine.hub.existing(links.name_of(name))
        effect = Effect.foreseen(chain, command.revision(chain, "you", time.time()))
        return render_template(
            "confirm.html",
            chain=chain,
            command=command,
            effect=effect,
            warnings=effect.warnings(command.action, machine.hub.mailbox.all()),
            has_job=machine.hub.jobs.find(chain.name) is not None,
            takes_note=action == "retry"
            and any(s.traits.works_card and {s.id, s.member.group} & {*command.steps} for s in effect.revision.steps),
        )


@actions.post(_STEERING)
def give_command(name: str, action: str) -> Response:
    form = request.form
    command = _command(action, form)._replace(note=_text("note") or None)
    with viewer().acting(guard().who) as actor:
        steer(actor, links.name_of(name), command, form.get("edition", ""))
    return flask.redirect(links.chain(links.name_of(name)), 303)


@actions.post("/questions/<int:number>")
def answer(number: int) -> Response:
    if not (given := _text("answer")):
        raise KarrError("the answer is empty")
    with viewer().acting(guard().who) as actor:
        seen = request.form.get("version", "")
        question = questions.answer(actor, number, given, _text("note"), seen=seen)
        has_chain = question.ask.step and actor.hub.header(question.chain_name)
    return flask.redirect(links.chain(question.chain_name) if has_chain else "/questions", 303)


@actions.post("/jobs/<name>")
def start_job(name: str) -> Response:
    given = {key.removeprefix(_PARAMETER): _text(key) for key in request.form if key.startswith(_PARAMETER)}
    form = request.form
    started: object
    with viewer().acting(guard().who) as actor:
        if "queue" in form:
            started = queues.queue(actor, name, given, _text("key") or None, form["queue"][:24] or None).start.chain
        else:
            started = jobs.start(actor, name, given, after=form.get("last", ""), on=form.get("on") or None)
    return flask.redirect(links.chain(name, started) if isinstance(started, str) else links.job(name), 303)


@actions.post("/jobs/<name>/queue/<int:number>")
def unqueue(name: str, number: int) -> Response:
    with viewer().acting(guard().who) as actor:
        queues.unqueue(actor, name, number)
    return flask.redirect(links.job(name), 303)


def _command(action: str, fields: MultiDict[str, str]) -> SteeringCommand:
    if not (steps := fields.getlist("step")) and action not in ("pause", "resume"):
        flask.abort(400, f"The order to {action} names no step.")
    return SteeringCommand(cast(Action, action), steps, "downstream" in fields)


def _text(field: str) -> str:
    return request.form.get(field, "").replace("\r\n", "\n")
