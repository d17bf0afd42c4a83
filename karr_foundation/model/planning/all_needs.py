"""Spells out `needs: "*"`: every step beside this one that has no `when` and does not come after it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...documents import schema
from ...documents.checking import Problem
from ...documents.scalars import is_scalar, spelling
from .. import graph
from ..step import Step, order

ALL = "*"
_MOST = 100  # Each use walks the whole graph.


class Siblings:
    """The steps of a document or of one group, as they were written. They may still have any fault."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self._users = {number: step for number, step in enumerate(steps) if is_used_by(step)}
        named = [step for step in steps if isinstance(step, Mapping) and _id(step)] if self._users else []
        self._work = sorted((_id(step) for step in named if not step.get("when")), key=order)
        self._dependents: dict[str, list[str]] = {}
        for step in named:
            for need in (*_needs(step), *_outer_needs(step)):
                self._dependents.setdefault(need, []).append(_id(step))

    def spelled_out(self, step: Any) -> Any:
        """Return one of the steps with ids in place of its "*", if it has one and may have it."""
        if not (is_used_by(step) and step.get("when")) or len(self._users) > _MOST:
            return step
        later = graph.reached([_id(step)], lambda id: self._dependents.get(id, ()))
        needs = [*(id for id in self._work if id not in later), *(need for need in _needs(step) if need != ALL)]
        return {**step, "needs": list(dict.fromkeys(needs))} if needs else step

    def problems(self) -> Iterator[tuple[int, Problem]]:
        """Find each "*" that cannot be spelled out, with the position of its step."""
        for count, (number, step) in enumerate(self._users.items(), 1):
            if not step.get("when"):
                why = "belongs only on a step with `when`; list the ids that this one needs"
            elif count == _MOST + 1:
                why = f"may stand on at most {_MOST} steps"
            elif len(self._users) <= _MOST and self.spelled_out(step) is step:
                why = "finds no step, since all others have `when` or come after this one"
            else:
                continue
            yield number, Problem(("needs",), f'`needs: "*"` {why}')


def is_used_by(step: Any) -> bool:
    """Say whether a step, as it was written, has "*" among its needs."""
    return ALL in _needs(step)


def as_written(step: Step, steps: Mapping[str, Step]) -> str | list[str]:
    """Return the `needs` with which a stored step that has `needs_all` can be planned again."""
    others = [id for id in step.needs if id in steps and steps[id].is_cleanup]
    return [ALL, *others] if others else ALL


def _id(step: Mapping[str, Any]) -> str:
    return spelling(step["id"]) if step.get("id") is not None and is_scalar(step["id"]) else ""


def _needs(step: Any) -> list[str]:
    """Return a step's needs as text. A value of the wrong type gives none, and is left for the schema to refuse."""
    if not isinstance(step, Mapping) or step.get("needs") is None:
        return []
    needs = schema.conform(step["needs"], schema.load("chain#/$defs/step/properties/needs"))
    return needs if isinstance(needs, list) and all(isinstance(need, str) for need in needs) else []


def _outer_needs(group: Mapping[str, Any]) -> list[str]:
    """Return what the steps of a group need from outside it."""
    steps = group["steps"] if isinstance(group.get("steps"), list) else []
    own = {_id(step) for step in steps if isinstance(step, Mapping)}
    return [need for step in steps for need in _needs(step) if need not in own]
