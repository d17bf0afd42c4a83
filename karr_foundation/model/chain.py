"""A chain as the hub has it: a header and the steps that were planned with it."""

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from . import header_keys, stamps
from .canonical import canonical_json
from .limits import Limits
from .progress import Progress
from .record import Record, mapping, part, record, stored_as
from .source import Source
from .start_queue import Start
from .step import STATES, State, Step, order

EXEC_HISTORY = "exec"

ChainState = Literal["empty", "done", "failed", "paused", "running", "waiting"]


@record
class Header(Record):
    """Holds what is true of a chain as a whole. `schemas/header.json` describes each key."""

    id: str | None = None
    format: int | None = None
    params: Mapping[str, str] = mapping()
    name: str | None = None
    created: str | None = None
    by: str | None = None
    trigger: str | None = None
    scheduled: str | None = None
    start: Start = part(Start)
    timezone: str = "UTC"
    keep: int | None = None
    folded: Mapping[Any, int] = mapping()
    job: Mapping[str, str] = mapping()
    source: Source = part(Source)
    left_files: Mapping[str, Sequence[str]] = mapping()
    deadline: int | None = None
    cancel_after: int | None = None
    written_limits: Mapping[str, Any] = mapping("limits")
    note: str | None = None
    planner: str | None = None
    token: str | None = None
    step_count: int | None = stored_as("steps", None)
    revision: int = 0
    revised: int | None = None
    paused: str | None = None
    out_of_time: bool = False
    replans: int | None = None
    sequence: int | None = None
    signature: str | None = None

    @functools.cached_property
    def limits(self) -> Limits:
        return Limits.of(self.written_limits)

    @property
    def is_signed(self) -> bool:
        """Whether the chain carries a signature, its own or its job's. The signature may still be invalid."""
        return bool(self.signature or self.job)

    @property
    def scheduled_in_zone(self) -> str:
        """The value of KARR_SCHEDULED. It is spelled anew from the time, since no signature covers the stored text."""
        moment = stamps.seconds(self.scheduled) if self.trigger == "schedule" else None
        return "" if moment is None else stamps.in_zone(moment, self.timezone)

    @property
    def plan(self) -> dict[str, Any]:
        """The keys that were planned, as against those that storing and steering write."""
        return self.fields_without(header_keys.FROM_STORING)


class Chain(NamedTuple):
    """An immutable snapshot of one chain. Every decision is made on a snapshot."""

    name: str
    """The name is empty for the default chain."""
    header: Header
    """The header is empty when there is no chain."""
    steps: Mapping[str, Step]
    broken: Mapping[str, str]
    """The error message of each unreadable step, by id."""
    progress: Progress
    fault: str | None = None
    """Why none of the chain may be trusted: its header is unreadable, or a change is only partly here."""
    plan_version: int = 0
    """Two snapshots from one `Hub` with the same number differ at most in their header and runtime fields."""
    is_past: bool = False
    """Whether the chain has been replaced or cleared, and comes from the history."""

    @property
    def id(self) -> str | None:
        return self.header.id

    @property
    def label(self) -> str:
        return label(self.name, self.id)

    @property
    def is_exec(self) -> bool:
        """Whether this is the temporary chain of an `exec` command."""
        return self.header.trigger == "exec"

    @property
    def history_name(self) -> str:
        """The name whose history the chain goes into. All chains of `exec` share one."""
        return EXEC_HISTORY if self.is_exec else self.name

    @property
    def edition(self) -> str:
        """A text that changes whenever anybody plans, steers or clears the chain."""
        return f"{self.id} {self.header.revision}"

    @property
    def paused(self) -> bool:
        return self.header.paused is not None

    def ready(self) -> list[Step]:
        """Return the pending steps that wait for no need or window, by id. A chain with a fault has none."""
        return [] if self.fault else [self.steps[step_id] for step_id in sorted(self.progress.ready, key=order)]

    def having(self, *states: State) -> list[Step]:
        """Return the steps that are in one of these states, by id."""
        return sorted((step for step in self.steps.values() if step.state in states), key=lambda s: order(s.id))

    def members(self, group: Step) -> list[Step]:
        """Return the steps of all items of a fan-out."""
        return [self.steps[id] for id in group.needs if self.progress.group_of.get(id) == group.id]

    def work_of(self, step_id: str) -> list[Step]:
        """Return the steps that do a step's work: itself, or its members if it is a group. A missing step has none."""
        step = self.steps.get(step_id)
        return [] if step is None else self.members(step) if step.is_group else [step]

    def with_steps(self, changed: Iterable[Step]) -> "Chain":
        """Return a copy in which these steps replace the steps with the same ids."""
        steps = {**self.steps, **{step.id: step for step in changed}}
        return self._replace(steps=steps, progress=Progress.of(steps))

    def failures(self) -> list[Step]:
        """Return the failed and stale steps that hold the chain up, by id. An excused one does not."""
        return [step for step in self.having("failed", "stale") if not step.is_excused]

    def counts(self) -> dict[State, int]:
        """Count the steps in each state. An unreadable one counts as failed, since somebody has to look at it."""
        counted = collections.Counter(step.state for step in self.steps.values())
        counted["failed"] += len(self.broken)
        return {state: counted[state] for state in STATES}

    def state(self) -> ChainState:
        """Sum the chain up in one word."""
        if not self.header:
            return "failed" if self.fault else "empty"
        counts = self.counts()
        excused = sum(step.is_excused for step in self.steps.values()) if counts["failed"] else 0
        if not self.fault and self.steps and counts["done"] + excused == sum(counts.values()):
            return "done"
        if counts["failed"] > excused or counts["stale"]:
            return "failed"
        return "paused" if self.paused else "running" if counts["running"] else "waiting"

    def is_still_going(self) -> bool:
        """Say whether a step may be running, or can still start without an operator. True if the chain has a fault."""
        return bool(self.fault or self.progress.ready) or any(step.may_be_running for step in self.steps.values())

    def holds_its_job(self) -> bool:
        """Say whether the job's next chain must wait for this one. Suspended cards can go on in the next."""
        if self.fault or self.header.start.caller or any(step.may_be_running for step in self.steps.values()):
            return self.is_still_going()
        return not all(self.steps[id].is_suspended_card for id in self.progress.ready)

    def seconds(self) -> int | None:
        """Return the seconds from planning until the latest end of a step, or None if no step has ended."""
        created = stamps.seconds(self.header.created)
        ended = stamps.seconds(max((step.finished or "" for step in self.steps.values()), default=""))
        return None if created is None or ended is None else max(0, ended - created)

    def age(self, now: float) -> float | None:
        """Return the seconds since the chain was planned, if its header says when that was."""
        created = stamps.seconds(self.header.created)
        return None if created is None else now - created

    def overdue(self, now: float) -> bool:
        """Say whether the chain is past its deadline and not done."""
        age, deadline = self.age(now), self.header.deadline
        return age is not None and deadline is not None and age > deadline and self.state() != "done"


def label(name: str, id: str | None) -> str:
    """Return the words that name a chain in a message."""
    return f"chain {name} ({id})" if name and id else f"chain {name or id}"


def half_applied(header: Header, steps: int, broken: int, revisions: Mapping[int, int]) -> str | None:
    """Say how the steps disagree with their header, if they do. A fetch can see part of an atomic push."""
    if header.step_count is not None and not steps <= header.step_count <= steps + broken:
        return f"its header counts {header.step_count} steps, but {steps + broken} are here"
    ahead = any(count and number > header.revision for number, count in revisions.items())
    if ahead or revisions.get(header.revision, 0) + broken < (header.revised or 0):
        return f"its steps are not at the header's revision {header.revision}"
    return None


def signed_text(name: str, header: Header, steps: Iterable[Step]) -> bytes:
    """Return the bytes that a chain's signature covers."""
    plans = [step.plan for step in sorted(steps, key=lambda step: step.id)]
    content: dict[str, Any] = {"name": name, "id": header.id, "sequence": header.sequence, "steps": plans}
    if (header.format or 1) > 1:
        content["header"] = header.plan
    return canonical_json(content)
