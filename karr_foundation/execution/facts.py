"""Measures the facts that prechecks ask about. One that cannot be measured is left out."""

import time
from collections.abc import Collection

from ..board import links
from ..board.board import Board
from ..errors import InvalidDocument, KarrError
from ..model import precheck
from ..model.chain import Chain
from ..model.question import on_step, question_state
from ..model.step import Step
from .site import Site

BOARD_FACTS = frozenset(precheck.FACTS) - {"question_state"}


def asks_the_board(step: Step) -> bool:
    try:
        check = precheck.parse(step.get("precheck"))
    except KarrError:
        return False
    return check is not None and check.fact in BOARD_FACTS


def precheck_failure(site: Site, chain: Chain, step: Step, board: Board | None) -> str | None:
    try:
        check = precheck.parse(step.get("precheck"))
    except KarrError as error:
        return str(error)
    return check.failure(measure(site, chain, step, board, [check.fact])) if check else None


def measure(site: Site, chain: Chain, step: Step, board: Board | None, wanted: Collection[str]) -> dict[str, str]:
    facts: dict[str, str | None] = {}
    if "question_state" in wanted and step.kind == "question":
        facts["question_state"] = question_state(on_step(site.hub.mailbox.all(), chain, step.id), time.time())
    try:
        config = board.config() if board and BOARD_FACTS.intersection(wanted) else None
        if board and config and "board_actionable" in wanted:
            facts["board_actionable"] = _word(any(card.actionable(config) for card in board.cards()))
        card = board.card(step.get("ticket", "")) if board and config else None
    except InvalidDocument as error:
        site.warn(f"step {step.id}: unreadable: {error.problems[0]}")
        card = None
    if card:
        facts |= {
            "ticket_status": card.status,
            "ticket_blocked": _word(card.blocked),
            "ticket_claimed": card.claimed_by,
        }
        if "ticket_links" in wanted:
            facts["ticket_links"] = links.combined([site.boards.link_state(link) for link in links.links(card)])
    return {fact: value for fact, value in facts.items() if value is not None}


def _word(truth: bool) -> str:
    return "yes" if truth else "no"
