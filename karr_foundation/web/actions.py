"""The requests that change something. They go through the same functions as the command line."""

import time
from typing import cast

import flask
from flask import render_template, request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from ..errors import KarrError
from ..execution.engine import recover_dead_ticks
from ..execution.items import finder
from ..model.steering.commands import Action, Effect, Order
from ..operations import jobs
from ..operations.steer import steer
from . import links
from .guard import guard
from .viewer import viewer

_ORDER = "/chains/<name>/<any(retry, skip, cancel, pause, resume):action>"
_PARAMETER = "param."

actions = flask.Blueprint("actions", __name__)


@actions.get(_ORDER)
def confirm(name: str, action: str) -> str:
    """Show what an order would do, with its warnings. Nothing is changed."""
    if guard().read_only:
        flask.abort(403, "This server is read-only.")
    order = _order(action, request.args)
    with viewer().reading() as machine:
        chain = machine.hub.existing(links.name_of(name))
        effect = Effect.foreseen(chain, order.revision(chain, "you", time.time()))
        return render_template(
            "confirm.html",
            chain=chain,
            order=order,
            effect=effect,
            warnings=effect.warnings(order.action, machine.hub.mailbox.all()),
            has_job=machine.hub.jobs.find(chain.name) is not None,
            takes_note=action == "retry"
            and any(s.traits.works_card and {s.id, s.member.group} & {*order.steps} for s in effect.revision.steps),
        )


@actions.post(_ORDER)
def give_order(name: str, action: str) -> Response:
    form = request.form
    order = _order(action, form)._replace(note=_text("note") or None)
    with viewer().acting(guard().who) as machine:
        steer(machine, links.name_of(name), order, form.get("edition", ""))
    return flask.redirect(links.chain(links.name_of(name)), 303)


@actions.post("/questions/<int:number>")
def answer(number: int) -> Response:
    if not (given := _text("answer")):
        raise KarrError("the answer is empty")
    with viewer().acting(guard().who) as machine:
        seen = request.form.get("version", "")
        question = machine.hub.mailbox.answer(number, given, _text("note"), force=False, seen=seen)
        has_chain = question.ask.step and machine.hub.glance(question.chain_name).header
    return flask.redirect(links.chain(question.chain_name) if has_chain else "/questions", 303)


@actions.post("/jobs/<name>")
def start_job(name: str) -> Response:
    given = {key.removeprefix(_PARAMETER): _text(key) for key in request.form if key.startswith(_PARAMETER)}
    with viewer().acting(guard().who) as machine:
        recover_dead_ticks(machine)
        last = request.form.get("last", "")
        chain_id = jobs.start(machine.hub, name, given, finder(machine, name), after=last)
    return flask.redirect(links.chain(name, chain_id), 303)


def _order(action: str, fields: MultiDict[str, str]) -> Order:
    if not (steps := fields.getlist("step")) and action not in ("pause", "resume"):
        flask.abort(400, f"The order to {action} names no step.")
    return Order(cast(Action, action), steps, "downstream" in fields)


def _text(field: str) -> str:
    return request.form.get(field, "").replace("\r\n", "\n")
