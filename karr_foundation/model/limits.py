"""The `limits` of a chain, read into numbers. Other programs store them too, so any value may turn up."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..documents.checking import Problem, shown

_SPENDING_KEYS = {"cost_usd": "positive number, without a $", "agent_runs": "positive whole number"}
_KEYS = ("concurrent", "per_agent", *_SPENDING_KEYS)


class Limits(NamedTuple):
    """Holds the limits that are valid. `schemas/chain.json` describes each key."""

    concurrent: int | None
    per_agent: Mapping[str, int | None]
    cost_usd: float | None
    agent_runs: float | None
    spending: Mapping[str, object]
    """The limits on cost and runs as they were written, valid or not."""
    warnings: Sequence[str]
    """A message for each limit that is ignored."""

    @classmethod
    def of(cls, written: Mapping[str, Any]) -> "Limits":
        agents = written.get("per_agent")
        return cls(
            _count(written.get("concurrent")),
            {name: _count(most) for name, most in agents.items()} if isinstance(agents, Mapping) else {},
            _amount(written.get("cost_usd")),
            runs if (runs := _amount(written.get("agent_runs"))) and runs.is_integer() else None,
            {key: written[key] for key in _SPENDING_KEYS if key in written},
            _warnings(written),
        )

    @property
    def problems(self) -> list[Problem]:
        """The invalid limits on cost and runs. They make a plan invalid, since ignoring them could cost money."""
        return [
            Problem(("limits", key), f"limits.{key} must be a {_SPENDING_KEYS[key]}, not {shown(value)}")
            for key, value in self.spending.items()
            if not getattr(self, key)
        ]


def _warnings(written: Mapping[str, Any]) -> list[str]:
    agents = written.get("per_agent") or {}
    if not isinstance(agents, Mapping):
        return ["limits.per_agent is ignored: it is not a mapping"]
    given = {"concurrent": written.get("concurrent"), **{f"per_agent.{name}": n for name, n in agents.items()}}
    ignored = [key for key, value in given.items() if value is not None and not _count(value)]
    found = [f"limits.{key} is ignored: it is not a positive whole number" for key in ignored]
    unknown = (key for key in written if key not in _KEYS and not key.startswith("x-"))
    return found + [f"limits.{key} is stored, but has no effect; the limits are {', '.join(_KEYS)}" for key in unknown]


def _count(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 and int(text) else None


def _amount(value: object) -> float | None:
    try:
        amount = float(str(value))
    except ValueError:
        return None
    return amount if math.isfinite(amount) and amount > 0 else None
