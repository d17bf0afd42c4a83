"""Decides which items of a fan-out may begin. No lock is needed, since even an old snapshot gives a safe answer.

An item may begin if the unfinished items before it, plus those under way after it, number fewer than `max_parallel`.
As items finish that number only falls, so an old snapshot can only be too cautious. Steering can raise the number,
so `steering/places.py` checks the window again. So can a suspended card that goes on: it does so only while the window
is not full, and `Transition.rivals` keeps it and a new item from taking the same place.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from .step import Group, Step


class Window(NamedTuple):
    """Where the items of one fan-out stand in one snapshot. Each item is known by its position."""

    group: Group
    items: Mapping[int, tuple[str, ...]]
    """The ids of each item's steps."""
    unfinished: frozenset[int]
    begun: frozenset[int] = frozenset()
    failed: frozenset[int] = frozenset()
    excused: frozenset[int] = frozenset()
    """The items with a failure that `may_fail` allows. They do not count against `max_failures`."""
    admitted: frozenset[int] = frozenset()
    """These items have not begun, and the window has room for them. It is empty if there is no `max_parallel`."""

    suspended: frozenset[int] = frozenset()
    """The cards whose agents wait for an answer. They hold no place, and neither do the cards that wait for them."""
    follows: Mapping[int, int] = {}
    """Maps an item to an earlier item that it depends on. The two never run together, so they share one place."""
    cleans_up: bool = False
    """Whether each item starts with a clean-up or a handler, which is owed whatever becomes of the other items."""
    runs_everywhere: bool = False
    """Whether the items are machines that all start at once, so that only timing would decide which a halt spares."""

    @property
    def halts_after(self) -> int:
        """How many items may fail before no further one begins."""
        never_halts = (self.cleans_up or self.runs_everywhere) and self.group.max_failures is None
        return len(self.items) if never_halts else self.group.budget

    @property
    def is_halted(self) -> bool:
        """Whether so many items have failed that no further one begins."""
        return len(self.failed) > self.halts_after

    @property
    def under_way(self) -> frozenset[int]:
        return (self.begun & self.unfinished) - self.suspended

    @property
    def is_full(self) -> bool:
        return self.group.max_parallel is not None and len(self.under_way) >= self.group.max_parallel

    def has_room_for(self, position: int) -> bool:
        return self.group.max_parallel is None or position in self.begun or position in self.admitted

    def follows_its_item(self, member: Step) -> bool:
        """Say whether a member needs another step of its own item."""
        return any(need in self.items[member.member.position] for need in member.needs)

    def near(self) -> set[int]:
        """Return the items that the window holds back, and that are the next to be let in."""
        first = heapq.nsmallest(2 * (self.group.max_parallel or 0), self.unfinished)
        return {position for position in first if not self.has_room_for(position)}

    def names(self, positions: Iterable[int]) -> list[str]:
        """Return the items at these positions, in order."""
        return [item for position in sorted(positions) for item in self.group.items[position - 1 : position]]

    def after_steps(self, steps: Mapping[str, Step], positions: Collection[int]) -> "Window":
        """Update which of the items at `positions` have begun or failed."""
        begun = self._those(positions, lambda id: _has_begun(steps[id]))
        failed = self._those(positions, lambda id: steps[id].is_failure)
        excused = self._those(positions, lambda id: steps[id].is_excused)
        suspended = self._those(positions, lambda id: steps[id].is_suspended_card)
        suspended -= self._those(suspended, lambda id: steps[id].may_be_running)
        return self._replace(
            suspended=_with(self.suspended, positions, suspended),
            begun=_with(self.begun, positions, begun),
            failed=_with(self.failed, positions, failed),
            excused=_with(self.excused, positions, excused),
        )

    def after_endings(self, is_open: Callable[[str], bool], positions: Collection[int]) -> "Window":
        """Update which of the items at `positions` still have a step that `is_open`, and slide the window."""
        window = self._replace(unfinished=_with(self.unfinished, positions, self._those(positions, is_open)))
        if (size := self.group.max_parallel) is None:
            return window
        first, under_way = heapq.nsmallest(size, window._counted()), window.under_way
        fitting = (p for before, p in enumerate(first) if before + sum(other > p for other in under_way) < size)
        return window._replace(admitted=frozenset(fitting) - window.begun)

    def _counted(self) -> frozenset[int]:
        behind = (position for position, earlier in self.follows.items() if earlier in self.unfinished)
        counted = self.unfinished - (frozenset(behind) - self.begun) if self.follows else self.unfinished
        return counted - self.suspended - (self._behind_suspended() - self.begun) if self.suspended else counted

    def _behind_suspended(self) -> set[int]:
        """Return the items that depend on a suspended one. Each item stands after those that it depends on."""
        waiting = set(self.names(self.suspended))
        for item in self.group.items:
            if not waiting.isdisjoint(self.group.after.get(item, ())):
                waiting.add(item)
        return {position for position, item in enumerate(self.group.items, 1) if item in waiting}

    def _those(self, positions: Iterable[int], holds_of_a_step: Callable[[str], bool]) -> set[int]:
        return {position for position in positions if any(map(holds_of_a_step, self.items[position]))}


def windows_of(steps: Mapping[str, Step]) -> dict[str, Window]:
    """Return the window of each group, by the group's id, with every item still counted as unfinished."""
    members: dict[str, dict[int, tuple[str, ...]]] = {}
    for step in steps.values():
        if step.member.group:
            items = members.setdefault(step.member.group, {})
            items[step.member.position] = (*items.get(step.member.position, ()), step.id)
    # Without its group's step the limits are unknown, and a window of no size lets nothing begin.
    groups = {id: steps[id].group if id in steps and steps[id].is_group else Group(max_parallel=0) for id in members}
    windows = {}
    for id, items in members.items():
        cleans_up = any(steps[first].is_cleanup for ids in items.values() for first in first_steps(steps, ids))
        window = Window(groups[id], items, frozenset(items), follows=_follows(groups[id]), cleans_up=cleans_up)
        windows[id] = window._replace(runs_everywhere=runs_everywhere(steps, id)).after_steps(steps, items)
    return windows


def runs_everywhere(steps: Mapping[str, Step], id: str) -> bool:
    """Say whether a step is a group over machines with no `max_parallel` that has yet to end.

    Release 0.2 halts such a group at its first failure. Once it has ended the group, no further item may begin.
    """
    group = steps.get(id)
    if not (group and group.is_group) or group.state != "pending" or group.group.max_parallel is not None:
        return False
    return any(steps[need].machine and steps[need].member.group == id for need in group.needs if need in steps)


def first_steps(steps: Mapping[str, Step], item: Collection[str]) -> list[str]:
    """Return the steps in `item` that need no other step in `item`."""
    own = set(item)
    return [id for id in item if own.isdisjoint(steps[id].needs)]


def _follows(group: Group) -> dict[int, int]:
    positions = {item: position for position, item in enumerate(group.items, 1)}
    follower_of: dict[int, int] = {}
    for item in (item for item in group.items if item in group.after):
        free = (positions[other] for other in group.after[item] if positions.get(other, 0) not in (0, *follower_of))
        if (earlier := next(free, None)) and earlier < positions[item]:
            follower_of[earlier] = positions[item]
    return {position: earlier for earlier, position in follower_of.items()}


def _has_begun(step: Step) -> bool:
    has_worked = step.state == "done" and not step.result.skipped
    return bool(step.token or step.state == "running" or step.asked or step.holds_place or has_worked)


def _with(known: frozenset[int], positions: Collection[int], holding: set[int]) -> frozenset[int]:
    """Return `known` with each of `positions` added if it is in `holding`, or else removed. Copies only on a change."""
    return known if all((p in known) == (p in holding) for p in positions) else known.difference(positions) | holding
