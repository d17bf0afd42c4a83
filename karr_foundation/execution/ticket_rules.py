"""Judges a ticket step by where its card is, before and after the agent's run."""

from collections.abc import Collection

from ..board.card import Card
from ..board.config import BoardConfig
from ..model.attempt import Ending, Outcome
from .verdicts import Leave, Settle, Stale


def before_run(card: Card, config: BoardConfig, ours: Collection[str], now: float) -> Leave | Stale | Settle | None:
    """None if an agent should work the card."""
    if card.blocked:
        return Stale(_blocked(card))
    if card.status in config.terminal:
        return Settle(Outcome("done", f"card {card.id} is already {card.status}"))
    if (holder := card.live_claim(config, now)) and holder not in ours:
        return Leave(card.held(config), "left pending")
    return None


def after_run(before: Card, after: Card | None, config: BoardConfig, error: str | None, *, timed_out: bool) -> Outcome:
    def outcome(verdict: Ending, word: str, detail: str) -> Outcome:
        return Outcome(verdict, detail, {"outcome": word})

    if after is None:
        return outcome("failed", "gone", f"card {before.id} is gone, or can no longer be read")
    if after.status in config.terminal or (after.status == config.handoff != before.status):
        return outcome("done", "progress", f"card {after.id} moved to {after.status}")
    if after.blocked:
        return outcome("failed", "blocked", _blocked(after))
    if timed_out:
        return outcome("unfinished", "timeout", f"the agent timed out on card {after.id}")
    if error:
        return outcome("requeued", "common-error", f"the agent had a common error: {error}")
    if after != before:
        return outcome("unfinished", "progress", f"card {after.id} changed, but is still in {after.status}")
    return outcome("errored", "stall", f"stall: the agent left card {after.id} unchanged")


def may_block(card: Card, ours: Collection[str]) -> bool:
    """The ownership guard. Even an expired claim of somebody else protects a card."""
    return card.claimed_by in ("", *ours)


def _blocked(card: Card) -> str:
    return f"card {card.id} is blocked" + (f": {card.block_reason}" if card.block_reason else "")
