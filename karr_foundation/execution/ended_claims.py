"""Detects a claim on a card that was left behind by one of the fleet's own steps, and is no longer in use."""

import itertools
from collections.abc import Iterator

from ..board.card import Card
from ..hub.hub import Hub
from ..model import stamps
from ..model.step import Step


def has_ended(hub: Hub, card: Card) -> bool:
    """Say whether the card is claimed in the name of a step that has ended, or whose chain is gone."""

    def has_claimed(step: Step) -> bool:
        return step.ticket == str(card.id) and card.claimed_by in step.claim_names

    live = [step for chain in hub.live_chains() for step in chain.steps.values() if has_claimed(step)]
    if live:
        return not any(step.may_be_running or step.state == "pending" for step in live)
    past = next(filter(has_claimed, _past_steps(hub, stamps.seconds(card.text("claimed_at")) or 0)), None)
    return past is not None and not past.may_be_running


def _past_steps(hub: Hub, since: float) -> Iterator[Step]:
    """Yield the steps of the chains that have gone into the history since that time."""
    for name in hub.history.tips():
        entries = hub.history.all_entries(name)
        for entry in itertools.takewhile(lambda entry: (stamps.seconds(entry.ended_at) or 0) >= since, entries):
            yield from hub.history.chain(entry).steps.values()
