"""Says how a board stands on this machine, without pulling it."""

import collections
from pathlib import Path
from typing import NamedTuple

from ..board.board import Board
from ..errors import KarrError
from ..execution.context import MachineContext
from ..execution.kinds.decisions import Defer
from ..execution.kinds.ticket.mode import TicketMode
from ..machine import locks, workdir


class BoardView(NamedTuple):
    """One board in a few lines. Its fields are its JSON."""

    directory: str
    counts: dict[str, int]
    in_progress: list[str]
    blocked: list[str]
    locked: bool
    disabled: str | None
    agent: str | None
    """The agent that would work its next card."""
    obstacle: str | None
    """Why no agent would work it, such as a cooldown."""

    @classmethod
    def of(cls, machine: MachineContext, directory: Path, board: Board) -> "BoardView":
        if not (config := board.config()):
            return cls(str(directory), {}, [], [], False, None, None, "its board has not been fetched yet")
        cards = list(board.cards())
        counts = collections.Counter(card.status for card in cards)
        open_cards = [card for card in cards if card.status not in config.terminal]
        try:
            agent = TicketMode(machine, directory, board).agent()
        except KarrError as error:
            agent = Defer(str(error))
        return cls(
            str(directory),
            {status: counts[status] for status in (*config.statuses, *counts) if counts[status]},
            [
                f"#{c.id} {c.text('title')} ({c.claimed_by})"
                for c in open_cards
                if c.claimed_by and c.status != config.handoff
            ],
            [f"#{card.id} {card.text('title')} ({card.block_reason})" for card in open_cards if card.blocked],
            _is_locked(directory),
            config.disabled,
            None if isinstance(agent, Defer) else agent.name or agent.command,
            agent.reason if isinstance(agent, Defer) else None,
        )


def _is_locked(directory: Path) -> bool:
    try:
        locks.HeldLocks(probing=True).take(workdir.lock(directory, shared=False))
    except locks.Busy:
        return True
    return False
