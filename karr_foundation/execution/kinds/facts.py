"""Measures the facts that prechecks ask about. A fact that cannot be measured is left out."""

import time
from collections.abc import Collection
from pathlib import Path

from ...board import links
from ...board.board import Board
from ...errors import InvalidDocument, KarrError
from ...model import precheck
from ...model.chain import Chain
from ...model.question import on_step, question_state
from ...model.step import Step
from ..context import MachineContext
from .decisions import ReadyStep


def board_of(ready: ReadyStep) -> Board | None:
    """Return the board in the step's directory, pulled if the step depends on its cards."""
    depends = ready.step.traits.works_card or precheck.asks_the_board(ready.step.precheck)
    try:
        board = ready.machine.boards.at(ready.directory, ask_again=depends)
    except KarrError:
        if depends:
            raise
        return None  # Git refuses a repository of another user; a plain command can still run there.
    if board and not ready.locks.probing:
        ready.machine.boards.refresh(board, needed=depends)
    return board


def unfetched_words(directory: Path) -> str:
    return f"the board of {directory} has not been fetched yet; a tick does that, or `board sync`"


def precheck_failure(ready: ReadyStep, board: Board | None) -> str | None:
    """Say why the step's precheck fails, or return None if it holds or the step has no precheck."""
    try:
        check = precheck.parse(ready.step.precheck)
    except KarrError as error:
        return str(error)
    if check and check.fact in precheck.BOARD_FACTS and board and not board.config() and board.is_unfetched:
        raise KarrError(unfetched_words(ready.directory))
    return check.failure(measure(ready.machine, ready.chain, ready.step, board, [check.fact])) if check else None


def precheck_failure_without_command(ready: ReadyStep) -> str | None:
    """Do what `precheck_failure` does, for a step that runs no command and so needs a board for its precheck alone."""
    needs_board = ready.step.repo and precheck.asks_the_board(ready.step.precheck)
    return precheck_failure(ready, board_of(ready) if needs_board else None)


def measure(
    machine: MachineContext, chain: Chain, step: Step, board: Board | None, wanted: Collection[str]
) -> dict[str, str]:
    """Measure the `wanted` facts for a step, and any others that come at no cost."""
    facts: dict[str, str | None] = {}
    if "question_state" in wanted and step.traits.awaits_answer:
        facts["question_state"] = question_state(on_step(machine.questions(), chain, step.id), time.time())
    try:
        config = board.config() if board and precheck.BOARD_FACTS.intersection(wanted) else None
        if board and config and "board_actionable" in wanted:
            facts["board_actionable"] = _yes_or_no(any(card.actionable(config) for card in board.cards()))
        card = board.card(step.ticket) if board and config else None
    except InvalidDocument as error:
        machine.warn(f"step {step.id}: unreadable: {error.problems[0]}")
        card = None
    if card:
        facts |= {
            "ticket_status": card.status,
            "ticket_blocked": _yes_or_no(card.blocked),
            "ticket_claimed": card.claimed_by,
        }
        if "ticket_links" in wanted:
            facts["ticket_links"] = links.combined([machine.boards.link_state(link) for link in links.links(card)])
    return {fact: value for fact, value in facts.items() if value is not None}


def _yes_or_no(truth: bool) -> str:
    return "yes" if truth else "no"
