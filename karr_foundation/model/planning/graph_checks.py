"""Finds what is wrong between the steps of a document."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...documents.checking import Problem, suggestion
from .. import graph
from ..outputs import variable
from ..step import ID

_SEARCHED = 100_000  # The search for "did you mean" hints stops after this many characters of ids in total.


def id_of(step: Any) -> str | None:
    """Return the id of a step as it was written, if it has a valid one."""
    step_id = step.get("id") if isinstance(step, dict) else None
    return step_id if isinstance(step_id, str) and ID.fullmatch(step_id) else None


def graph_problems(steps: Sequence[Any], outside: Collection[str | None] = ()) -> Iterator[tuple[int, Problem]]:
    """Find what is wrong between the steps: ids that clash, needs that are missing, and cycles.

    Each problem comes with its step's position. The steps of a group may also need the ids `outside` it.
    """
    numbers: dict[str, int] = {}
    by_lower_case: dict[str, str] = {}
    for number, step_id in enumerate(map(id_of, steps)):
        if step_id in numbers:
            yield number, Problem(("id",), "this id is used twice")
        elif step_id:
            numbers[step_id] = number
            if (first := by_lower_case.setdefault(step_id.lower(), step_id)) != step_id:
                yield number, Problem(("id",), f"this id differs from '{first}' only in case")
    edges: dict[str, list[str]] = {}
    searched, size = 0, sum(map(len, numbers))
    for step_id, number in numbers.items():
        needs = steps[number].get("needs")
        variables: dict[str, str] = {}
        for position, need in enumerate(needs if isinstance(needs, list) else ()):
            location = ("needs", position)
            if not isinstance(need, str) or not ID.fullmatch(need):
                continue
            if need == step_id:
                yield number, Problem(location, "it needs itself")
            elif need not in numbers and need not in outside:
                hint = suggestion(need, numbers) if searched < _SEARCHED else ""
                searched += size
                yield number, Problem(location, f"it needs '{need}', which is not in this chain{hint}")
            elif (other := variables.setdefault(variable(need), need)) != need:
                yield (
                    number,
                    Problem(location, f"its needs '{other}' and '{need}' would share KARR_STATE_{variable(need)}"),
                )
            else:
                edges.setdefault(step_id, []).append(need)
    if loop := graph.cycle(edges):
        yield numbers[loop[0]], Problem(("needs",), cycle_words(loop))


def group_problems(group: Mapping[str, Any]) -> Iterator[Problem]:
    """Find the `needs` and `when` of a group with `steps` that would not work as written for those steps."""
    inner = list(filter(None, map(id_of, group["steps"])))
    for position, need in enumerate(group.get("needs", ())):
        if need in inner:
            yield Problem(("needs", position), f"it needs '{need}', which is also the id of one of its own steps")
    # Only an item's first steps inherit `when`. Later steps would run when those are skipped, and not on a failure.
    needs = (step.get("needs") for step in group["steps"] if isinstance(step, dict))
    if "when" in group and any(need in inner for own in needs if isinstance(own, list) for need in own):
        yield Problem(("when",), "the steps of a group with 'when' cannot need each other; join them into one script")


def cycle_words(loop: Sequence[str]) -> str:
    path = loop if len(loop) <= 24 else [*loop[:12], f"({len(loop) - 24:,} more)", *loop[-12:]]
    return f"a cycle, where each needs the next: {' -> '.join(path)}"
