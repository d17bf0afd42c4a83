"""Keeps a fan-out's window from overfilling when a person resets or skips steps, which no tick would do."""

from collections.abc import Collection, Mapping, Sequence

from ...errors import KarrError
from ..chain import Chain
from ..progress import Progress
from ..record import replace
from ..step import Step
from ..window import first_steps
from ..words import listed


def keeping_place(chain: Chain, step: Step) -> Step:
    """Keep the item's place in the window when a step is reset in mid-item, as its host may still be out of service."""
    before = chain.steps.get(step.id)
    window = chain.progress.windows.get(before.member.group) if before else None
    is_under_way = before and window and before.member.position in window.under_way
    return replace(step, holds_place=True) if is_under_way and step.member.group else step


def to_rewrite(chain: Chain, after: Mapping[str, Step], changed: Collection[str]) -> Sequence[Step]:
    """Refuse a change that would overfill a window. Otherwise return the first steps of the items that wait in one.

    They must be rewritten unchanged, so that a claim based on an older snapshot fails its compare-and-swap.
    """
    waiting: list[Step] = []
    for id, window in Progress.of(after).windows.items() if any(s.is_group for s in after.values()) else ():
        size, before = window.group.max_parallel, chain.progress.windows.get(id)
        if size is None:
            continue
        under_way = window.names(window.under_way)
        # A window can be overfull already, if its size was lowered or a plan has marked steps of many items as done.
        repeats = any(s.is_planned_done and s.member.group == id for s in map(chain.steps.get, changed) if s)
        is_no_worse = before and not repeats and set(under_way) <= set(before.names(before.under_way))
        if len(under_way) > size and not is_no_worse:
            raise KarrError(
                f"that would put {len(under_way)} items of {id} under way ({listed(under_way)}), but its max_parallel "
                f"is {size}. Wait until one has finished, or retry the group, whose failed items then wait their turn"
            )
        for position in window.items.keys() - window.begun:  # Also when it has halted: a claim may still be in flight.
            pending = [step for step in window.items[position] if after[step].state == "pending"]
            waiting += [after[step] for step in first_steps(after, pending) if step not in changed]
    return waiting
