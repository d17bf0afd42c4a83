"""The agents' report, and the report of one card with its diff."""

import time
from collections.abc import Sequence

import flask
from flask import render_template, request

from ...errors import KarrError
from ...hub.hub import Hub
from ...model.card_names import card_of
from ...model.reporting.findings import command_line
from ...model.step import Step
from ...views import report
from ...views.report import AgentReport, CardReport
from ..viewer import viewer
from . import questions

_REPORT_DAYS = (1, 7, 30)
_LONGEST_DIFF = 2**18

pages = flask.Blueprint("cards", __name__)


@pages.get("/agents")
def agents() -> str:
    days = request.args.get("days", 1, type=int)
    if days not in _REPORT_DAYS:
        flask.abort(404, f"A report covers {' or '.join(map(str, _REPORT_DAYS))} days.")
    with viewer().reading_apart() as hub, viewer().desk(hub) as desk:
        found = AgentReport.of(hub, time.time() - days * 86400)
        _pull_boards([card.worked.step for card in found.cards if card.worked])
        found = found.with_boards(desk)
    return render_template("agents.html", report=found, sections=report.SECTIONS, days=days, choices=_REPORT_DAYS)


@pages.get("/card")
def card() -> str:
    """Show the card that the report calls `name`. Without its repository, the hub's runs must do."""
    item, diff = request.args.get("name", ""), ""
    with viewer().reading_apart() as hub, viewer().desk(hub) as desk:
        worked = desk.all_runs.get(item)
        _pull_boards([worked.step] if worked else [])
        found = CardReport(item, worked) if worked else None
        try:
            if named := report.located(desk, item):
                found, diff = report.of_card(desk, named)._replace(item=item), report.diff(desk, named)
        except KarrError as error:
            if not found:
                flask.abort(404, str(error))
    if not found:
        flask.abort(404, f"No agent has run on a card {item}, and no board here has it.")
    with viewer().reading() as machine:
        last = found.worked
        asked = [q for q in questions.waiting_in(machine.hub, last.chain) if q.ask.step == last.step.id] if last else []
        cards = questions.cards(machine.hub, asked)
    shown = diff[:_LONGEST_DIFF]
    values = {"diff": shown, "is_cut": shown != diff, "questions": cards, "commands": _review_commands(found)}
    return render_template("card.html", card=found, **values)


def _review_commands(card: CardReport) -> list[str]:
    """Return the commands that settle a card. The server does not land code, since that runs the card's check."""
    number = card_of(card.item)[1]
    accept, turn_down = [["accept", number]], [["send-back", number, "NOTE"], ["reject", number]]
    by_verdict = dict.fromkeys(("failed", "stale", "blocked"), turn_down)
    by_verdict |= {"review": accept + turn_down, "merged": accept}
    return [command_line(arguments) for arguments in by_verdict.get(card.verdict, ())]


def _pull_boards(steps: Sequence[Step]) -> None:
    open_desk = viewer().desk

    def pull(hub: Hub) -> None:
        with open_desk(hub) as desk:
            desk.pull_boards(steps)

    viewer().pull_beside(("boards", frozenset((step.repo, step.work.board) for step in steps)), pull)
