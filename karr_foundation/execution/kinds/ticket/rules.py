"""Judges a ticket step by where its card is, before and after the agent's run."""

from collections.abc import Collection
from typing import NamedTuple

from ....board.card import Card
from ....board.config import BoardConfig
from ....model.running.attempt import Ending, Outcome
from ....model.step import Result, Step
from ....model.work import COMMON_ERROR, Work
from ..decisions import Defer, Finish, GoStale


class Signs(NamedTuple):
    """What is known of an agent's run, beside the card itself."""

    common_error: str | None = None
    """Trouble with the agent itself, which would hit any card."""
    card_error: str | None = None
    timed_out: bool = False
    has_asked: bool = False
    has_handed_off: bool = False
    """Whether the activity log shows a hand-off. For a card that began in the hand-off status, nothing else does."""
    has_changed_code: bool = False
    was_refused: bool = False
    """Whether the common error is a rate or usage limit, and the run has cost nothing."""


def before_run(
    card: Card, config: BoardConfig, ours: Collection[str], now: float, work: Work
) -> Defer | GoStale | Finish | None:
    """Decide on a step whose card needs no agent now. None means that an agent should work it."""
    if card.blocked and not (work.blocked or work.note):
        return GoStale(_blocked(card))
    if card.status in config.terminal and not (work.note or work.feedback):
        return Finish(Outcome("done", f"card {card.id} is already {card.status}"))
    if card.status not in config.terminal and (holder := card.live_claim(config, now)) and holder not in ours:
        return Defer(card.held(config), "left pending")
    return None


def was_handed_off_unseen(step: Step, card: Card, config: BoardConfig) -> bool:
    """Say whether the step's last run handed off or finished the card, but was cut off before it was judged."""
    is_unjudged = step.work.phase == "agent" or (step.result.lost and not step.work)  # Release 0.1 kept no phase.
    has_moved = card.status != step.work.card and (step.work.card is not None or card.claimed_by in step.claim_names)
    return is_unjudged and has_moved and (card.status in config.terminal or card.status == config.handoff)


def must_go_back(step: Step, card: Card, config: BoardConfig) -> bool:
    """Say whether the card must be sent back before the agent starts, so that a new hand-off can be detected."""
    was_ours = step.work.in_review or card.claimed_by in step.claim_names
    return bool(step.work.note or step.work.feedback or step.work.blocked) or (
        card.status == config.handoff and was_ours
    )


def after_run(before: Card, after: Card | None, config: BoardConfig, signs: Signs) -> Outcome:
    """Judge an agent's run by its card."""

    def outcome(ending: Ending, word: str, detail: str) -> Outcome:
        return Outcome(ending, detail, Result(outcome=word))

    if after is None:
        return outcome("failed", "gone", f"card {before.id} is gone, or can no longer be read")
    if after.status in config.terminal or (
        after.status == config.handoff and (before.status != after.status or signs.has_handed_off)
    ):
        return outcome("done", "progress", f"card {after.id} moved to {after.status}")
    if signs.has_asked:
        return outcome("continued", "asked", f"the agent has asked a question about card {after.id}")
    if after.blocked:
        return outcome("failed", "blocked", _blocked(after))
    if signs.card_error:
        return outcome("failed", "card-error", f"the agent cannot work card {after.id}: {signs.card_error}")
    has_worked = signs.has_changed_code or (after.body, after.text("title")) != (before.body, before.text("title"))
    if signs.timed_out and has_worked:
        return outcome("unfinished", "timeout", f"the agent timed out on card {after.id}")
    if signs.timed_out:
        return outcome("errored", "stall", f"stall: the agent timed out, and left card {after.id} unchanged")
    if signs.was_refused and not has_worked:
        return outcome("refused", COMMON_ERROR, f"the agent had a common error: {signs.common_error}")
    if signs.common_error:
        return outcome("requeued", COMMON_ERROR, f"the agent had a common error: {signs.common_error}")
    if has_worked:
        return outcome("unfinished", "progress", f"card {after.id} changed, but is still in {after.status}")
    if after.status != before.status:
        return outcome("errored", "stall", f"stall: the agent only moved card {after.id} to {after.status}")
    return outcome("errored", "stall", f"stall: the agent left card {after.id} unchanged")


def may_block(card: Card, ours: Collection[str]) -> bool:
    """Say whether we may block a card. Even an expired claim of somebody else protects it."""
    return card.claimed_by in ("", *ours)


def _blocked(card: Card) -> str:
    return f"card {card.id} is blocked" + (f": {card.block_reason}" if card.block_reason else "")
