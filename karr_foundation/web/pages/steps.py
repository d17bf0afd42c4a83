"""The page of one step, which opens on its log, and that log as a file."""

import flask
from flask import render_template, request

from ...model import attempt_records, graph
from ...model.chain import Chain
from ...model.step import Step
from ...views import missing_output, tiles
from ...views.chains import badge_word
from ...views.output import Wanted
from ...views.steps import seconds_of_work, step_views
from .. import freshness, lookup
from ..logs import loading, pane
from ..logs.loading import Log
from ..lookup import Place
from ..viewer import LONGEST_CHANGE, viewer
from . import questions, runs

_MOST_ATTEMPTS, _EACH_SIDE = 20, 4

pages = flask.Blueprint("steps", __name__)


@pages.get("/chains/<name>/steps/<step_id>")
def step(name: str, step_id: str) -> str:
    with lookup.place() as place:
        wanted = _attempt(place, name, step_id)
        chain, step, attempt = wanted.chain, wanted.step, wanted.record.attempt
        work, has_failed = chain.work_of(step_id), step.state == "failed" and attempt == step.attempts
        with viewer().letting_others_read():
            log = loading.load(wanted) if step.traits.runs_command and step.attempts else None
            shown = pane.of_request(log, has_failed=has_failed) if log else None
            titles, commands, now = runs.card_titles(chain, work), runs.steered(chain), freshness.of_page().moment
        hub, first = place.machine.hub, max(1, step.attempts - _MOST_ATTEMPTS + 1)
        asked = [
            *(one for one in hub.questions_of(chain) if one.reply or one.is_spent),
            *questions.waiting_in(hub, chain),
        ]
        values = runs.about_run(place, chain) | {
            "view": next(step_views(place.machine, chain, [step])),
            "missing": _missing(place, log) if log else None,
            "questions": questions.cards(hub, (one for one in asked if one.ask.step == step_id)),
        }
    return render_template(
        "step.html",
        **values,
        titles=titles,
        steered=[command for command in commands if step_id in command.steps],
        step=step,
        seconds=seconds_of_work(chain, work, now),
        attempt=attempt,
        attempts=[attempt_records.find(step, number) for number in range(first, step.attempts + 1)],
        log=log,
        pane=shown,
        tiles=tiles.of_group(chain, step, now, runs.MOST_TILES) if step.is_group else (),
        neighbours=[(other, badge_word(chain, other)) for other in _neighbours(chain, step)],
        needed_by=chain.progress.dependents.get(step_id, ()),
    )


@pages.get("/chains/<name>/steps/<step_id>/log")
def whole_log(name: str, step_id: str) -> flask.Response:
    """Give an attempt's output as plain text, or with `download` as a file that has its very bytes."""
    with lookup.place() as place:
        wanted = _attempt(place, name, step_id)
        with viewer().letting_others_read():
            log = loading.load(wanted, LONGEST_CHANGE)
        why = _missing(place, log)
    if log.is_coming:
        flask.abort(504, "The log is still being fetched. Try again in a moment.")
    if log.found.is_failure:
        flask.abort(404, why)
    content = log.content + (f"\n[karr-chain: {why}]\n".encode(errors="replace") if log.found.extent != "all" else b"")
    if "download" not in request.args:
        return flask.Response(content.decode(errors="replace"), mimetype="text/plain")
    response = flask.Response(content, mimetype="application/octet-stream")
    file_name = "-".join(filter(None, (wanted.chain.name, wanted.chain.id, step_id, str(wanted.record.attempt))))
    response.headers.set("Content-Disposition", "attachment", filename=f"{file_name}.log")
    return response


def _attempt(place: Place, segment: str, step_id: str) -> Wanted:
    """Return the attempt that the address names, which is otherwise the last one that has run a command."""
    chain = lookup.pinned(place.chain(segment))
    step = lookup.step_in(chain, step_id)
    attempt = request.args.get("attempt", attempt_records.last_with_a_command(step), type=int)
    return Wanted.of(place.machine.hub, chain, step, min(max(1, attempt), step.attempts))


def _neighbours(chain: Chain, step: Step) -> list[Step]:
    """Return a few steps on either side of one, in running order. Those of a fan-out's member are of its own item."""
    item = step.member.group, step.member.position
    peers = [one for one in graph.in_running_order(chain.steps) if (one.member.group, one.member.position) == item]
    index = next((index for index, peer in enumerate(peers) if peer.id == step.id), 0)
    return peers[max(0, index - _EACH_SIDE) : index + _EACH_SIDE + 1]


def _missing(place: Place, log: Log) -> str | None:
    """Say what the log lacks."""
    if log.is_coming:
        return None
    if log.found.extent == "live" and not log.found.failure:
        gaps = missing_output.of_gaps(log.found)
        return f"new lines appear as {log.wanted.record.holder} uploads them" + (f"; {gaps}" if gaps else "")
    return missing_output.explain(place.machine, log.wanted, log.found)
