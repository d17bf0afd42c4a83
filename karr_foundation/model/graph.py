"""Questions about the shape of a chain, whatever the states of its steps."""

import graphlib
import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence

from .step import Step, order


def dependents(steps: Iterable[Step]) -> dict[str, list[str]]:
    """Return, for each id, the steps that need it."""
    found: dict[str, list[str]] = {}
    for step in steps:
        for need in step.needs:
            found.setdefault(need, []).append(step.id)
    return found


def downstream(steps: Mapping[str, Step], starts: Iterable[str]) -> set[str]:
    """Return every step that needs one of `starts`, directly or not."""
    after = dependents(steps.values())
    return reached(starts, lambda step_id: after.get(step_id, ()))


def upstream(steps: Mapping[str, Step], starts: Iterable[str]) -> set[str]:
    """Return every step that one of `starts` needs, directly or not."""
    return reached(starts, lambda step_id: (need for need in steps[step_id].needs if need in steps))


def cycle(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """Return one cycle, if there is any. Each id in it needs the next, and the first comes again at the end."""
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def in_running_order(steps: Mapping[str, Step]) -> list[Step]:
    """Sort the steps so that each comes after its needs, and otherwise by id."""
    after = dependents(steps.values())
    missing = {step.id: sum(need in steps for need in step.needs) for step in steps.values()}
    free = sorted((order(step_id), step_id) for step_id, count in missing.items() if not count)
    ordered = []
    while free:
        step_id = heapq.heappop(free)[1]
        ordered.append(steps[step_id])
        for later in after.get(step_id, ()):
            missing[later] -= 1
            if not missing[later]:
                heapq.heappush(free, (order(later), later))
    return ordered + [steps[step_id] for step_id in sorted(missing, key=order) if missing[step_id]]


def reached(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return every step that can be reached from `starts` along one or more edges."""
    found, queue = set(), list(starts)
    while queue:
        for step_id in neighbours(queue.pop()):
            if step_id not in found:
                found.add(step_id)
                queue.append(step_id)
    return found
