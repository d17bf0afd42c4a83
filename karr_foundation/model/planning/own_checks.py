"""Refuses the steps that a machine could not run by itself, in a job with `each_machine`."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...documents.checking import Problem
from .. import precheck
from ..step import Step

_NEED_OTHERS = {
    "runs_on": "`each_machine` says where it runs",
    "pool": "a pool is shared with other machines; `lock` keeps steps apart on one",
    "worktree": "its commits would go to a remote",
}


def in_step(step: Step) -> Iterator[Problem]:
    """Find what a checked step, with its defaults, needs of the hub or of other machines."""
    if not step.traits.is_plain:
        yield Problem((), f"a job with `each_machine` has only shell steps, and this is a {step.kind} step")
    for key in (key for key in _NEED_OTHERS if step.fields.get(key)):
        yield Problem((key,), f"'{key}' cannot stand in a job with `each_machine`: {_NEED_OTHERS[key]}")
    if precheck.asks_the_board(step.precheck):
        yield Problem(("precheck",), "a job with `each_machine` runs without the remote, so it cannot ask a board")


def in_group(group: Mapping[str, Any]) -> Iterator[Problem]:
    """Refuse a fan-out whose items come from the fleet."""
    selector = group["for_each"]
    for key in ("machines", "cards") if isinstance(selector, Mapping) else ():
        if key in selector:
            yield Problem(("for_each",), f"a job with `each_machine` cannot fan out over {key}, only over a list")
