"""Chooses the cards of a board that agents are to work, and their order."""

import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ..model import graph
from . import edits, review
from .card import Card
from .config import BoardConfig


class Backlog(NamedTuple):
    """The cards to work, by id."""

    cards: Sequence[str]
    """In pick order, except that each card comes after the cards that it depends on."""
    after: Mapping[str, Sequence[str]]
    left_out: Mapping[str, str]
    """Why each card that could be picked cannot be worked yet."""


class Surroundings(NamedTuple):
    """What picking must know beyond the board."""

    board_name: str = ""
    suspended: Collection[str] = ()
    """The cards whose agents wait for an answer. They are picked even if their agent has blocked or moved them."""
    has_delivered: Callable[[Card], bool] = lambda card: False
    """Says whether a card in review has its work on a branch, from which the cards after it can start."""


def pick_rank(card: Card, config: BoardConfig) -> tuple[int, str, int, int]:
    """Return karr's sort key: by class, among fixed dates by the due date, then by priority and id."""
    classes, priorities, given = config.classes, config.priorities, card.text("class")
    kind = given if given in classes else "standard"
    due = (card.text("due") or "~") if given == "fixed-date" else ""
    priority = priorities.index(card.text("priority")) if card.text("priority") in priorities else -1
    return classes.index(kind) if kind in classes else 0, due, -priority, card.id


def backlog(
    cards: Sequence[Card],
    config: BoardConfig,
    statuses: Collection[str],
    is_free: Callable[[Card], bool],
    planned: Collection[str] = (),
    surroundings: Surroundings = Surroundings(),  # noqa: B008
) -> Backlog:
    """Pick the cards that pass `is_free` and are not yet `planned`. Non-empty `statuses` limits the columns."""
    known = {str(card.id): card for card in cards}
    # Handed-off cards are left out, unless the hand-off status is the board's only working column.
    reviewed = config.handoff if config.handoff != config.working_status else None
    chosen = {
        id: card
        for id, card in known.items()
        if (edits.unblocked(card) if id in surroundings.suspended else card).actionable(config)
        and card.status != reviewed
        and (not statuses or card.status in statuses or id in surroundings.suspended)
        and id not in planned
        and (id in surroundings.suspended or is_free(card))
    }

    def is_met(id: str) -> bool:
        if id not in known or id in planned and known[id].status not in config.terminal:
            return False
        is_reviewable = known[id].status == reviewed and not known[id].blocked
        return known[id].status in config.terminal or (is_reviewable and surroundings.has_delivered(known[id]))

    needs = {
        id: [other for other in review.dependencies(card, surroundings.board_name) if not is_met(other)]
        for id, card in chosen.items()
    }
    order = _in_order(needs, planned, lambda id: pick_rank(chosen[id], config))
    stuck = {id: needs[id] for id in chosen.keys() - set(order)}
    left_out = {id: _why_stuck(id, stuck, known, {*order, *planned}) for id in sorted(stuck, key=int)}
    return Backlog(order, {id: needs[id] for id in order if needs[id]}, left_out)


def _in_order(
    needs: Mapping[str, Sequence[str]], planned: Collection[str], rank: Callable[[str], tuple[int, str, int, int]]
) -> list[str]:
    """Sort the cards topologically, breaking ties by rank. Cards whose dependencies cannot be met are left out."""
    missing = {id: set(others).difference(planned) for id, others in needs.items()}
    dependents: dict[str, list[str]] = {}
    for id, others in missing.items():
        for other in others:
            dependents.setdefault(other, []).append(id)
    free, order = sorted((rank(id), id) for id, others in missing.items() if not others), []
    while free:
        order.append(id := heapq.heappop(free)[1])
        for later in dependents.get(id, ()):
            missing[later].discard(id)
            if not missing[later]:
                heapq.heappush(free, (rank(later), later))
    return order


def _why_stuck(id: str, stuck: Mapping[str, Sequence[str]], known: Mapping[str, Card], taken: Collection[str]) -> str:
    other = next(other for other in stuck[id] if other not in taken)
    if other not in known:
        return f"it depends on card {other}, which is not on the board"
    if other not in stuck:
        card = known[other]
        standing = "blocked" if card.blocked else f"in {card.status}"
        return f"it depends on card {other}, which is {standing} and not in this chain"

    def stuck_needs(card: str) -> list[str]:
        return [other for other in stuck[card] if other in stuck]

    if loop := graph.cycle({card: stuck_needs(card) for card in sorted({id, *graph.reached([id], stuck_needs)})}):
        return f"depends_on leads into a cycle: {' -> '.join(loop[:12])}"
    return f"it depends on card {other}, which is left out too"
