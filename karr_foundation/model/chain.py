"""A chain as the hub has it: a header and the steps that were planned with it."""

import collections
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import stamps
from .progress import Progress
from .step import STATES, Step, order


class Chain(NamedTuple):
    name: str
    """Empty for the default chain."""
    header: Mapping[str, Any]
    """Empty when there is no chain."""
    steps: Mapping[str, Step]
    broken: Mapping[str, str]
    """Why each unreadable step could not be read."""
    progress: Progress
    fault: str | None = None
    """Why none of it may be trusted: an unreadable header, or a change that is only partly here."""

    @property
    def id(self) -> str | None:
        return self.header.get("id")

    @property
    def label(self) -> str:
        return f"chain {self.name} ({self.id})" if self.name and self.id else f"chain {self.name or self.id}"

    @property
    def paused(self) -> bool:
        return "paused" in self.header

    def ready(self) -> list[Step]:
        return [] if self.fault else [self.steps[step_id] for step_id in sorted(self.progress.ready, key=order)]

    def having(self, *states: str) -> list[Step]:
        return sorted((step for step in self.steps.values() if step.state in states), key=lambda s: order(s.id))

    def counts(self) -> dict[str, int]:
        """An unreadable step counts as failed: it will not run, and somebody has to look."""
        counted = collections.Counter(step.state for step in self.steps.values())
        counted["failed"] += len(self.broken)
        return {state: counted[state] for state in STATES}

    def state(self) -> str:
        if not self.header:
            return "failed" if self.fault else "empty"
        counts = self.counts()
        if not self.fault and counts["done"] and counts["done"] == sum(counts.values()):
            return "done"
        if counts["failed"] or counts["stale"]:
            return "failed"
        return "paused" if self.paused else "running" if counts["running"] else "waiting"

    def age(self, now: float) -> float | None:
        created = stamps.seconds(self.header.get("created"))
        return None if created is None else now - created

    def overdue(self, now: float) -> bool:
        age, deadline = self.age(now), self.header.get("deadline")
        return age is not None and deadline is not None and age > deadline and self.state() != "done"

    def limit(self, *path: str) -> int | None:
        """One of the header's limits, if it is a positive whole number."""
        value: Any = self.header.get("limits")
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return positive(value)


def positive(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 and int(text) else None


def bad_limits(limits: Mapping[str, Any]) -> list[str]:
    """A warning for each limit that will be ignored."""
    agents = limits.get("per_agent") or {}
    if not isinstance(agents, Mapping):
        return ["limits.per_agent is ignored: it is not a mapping"]
    given = {"concurrent": limits.get("concurrent"), **{f"per_agent.{name}": n for name, n in agents.items()}}
    ignored = [key for key, value in given.items() if value is not None and not positive(value)]
    return [f"limits.{key} is ignored: it is not a positive whole number" for key in ignored]


def half_applied(header: Mapping[str, Any], steps: int, broken: int, revisions: Mapping[int, int]) -> str | None:
    """How the steps disagree with their header, if they do. A fetch can see part of an atomic push."""
    if not steps <= header.get("steps", steps) <= steps + broken:
        return f"its header counts {header['steps']} steps, but {steps + broken} are here"
    revision = header.get("revision", 0)
    ahead = any(count and number > revision for number, count in revisions.items())
    if ahead or revisions.get(revision, 0) + broken < header.get("revised", 0):
        return f"its steps are not at the header's revision {revision}"
    return None


def signed_text(name: str, header: Mapping[str, Any], steps: Iterable[Step]) -> bytes:
    """What a signature covers."""
    plans = [step.plan for step in sorted(steps, key=lambda step: step.id)]
    content = {"name": name, "id": header["id"], "sequence": header.get("sequence"), "steps": plans}
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
