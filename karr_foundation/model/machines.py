"""What the fleet knows of its machines, and which of them can take a step."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from . import stamps
from .chain import Chain
from .declines import Decline
from .environment import secrets_in
from .job import CLOCK_SLACK
from .lineage import Lineage
from .own_summary import OwnSummary, Summaries
from .record import Record, mapping, part, record, replace
from .step import Step

SILENT_AFTER = 3
"""A machine counts as silent after this many missed heartbeats."""

MOST_AT_ONCE = 32
"""A worker that is given no number runs at most this many steps at once."""

MachineState = Literal["alive", "silent", "paused"]


@record
class MachineRecord(Record):
    """A machine as its ref holds it. `schemas/machine.json` describes each key."""

    name: str
    labels: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    trust: bool = False
    approvers: bool = False
    jobs: int = 1
    per_chain: bool = False
    declines: tuple[Mapping[str, Any], ...] = ()
    own_jobs: Mapping[str, Mapping[str, Any]] = mapping()
    version: str | None = None
    host: str | None = None
    clone: str | None = None
    seen: str | None = None
    heartbeat: float = 900
    rival: str | None = None
    rival_seen: str | None = None
    paused: str | None = None
    paused_until: str | None = None
    token: str | None = None
    lineage: Lineage = part(Lineage)

    @functools.cached_property
    def summaries(self) -> Summaries:
        """How each job stands that the machine runs by itself."""
        return {name: OwnSummary.of(fields) for name, fields in self.own_jobs.items()}

    def runs_by_itself(self, job: str) -> bool:
        """Say whether the machine still starts a job by itself, as far as its record shows."""
        return job in self.summaries and not self.summaries[job].retired

    def age(self, now: float) -> float | None:
        """Return the seconds since its worker was last seen, if one ever was."""
        seen = stamps.seconds(self.seen)
        return None if seen is None else now - seen

    def is_paused(self, now: float) -> bool:
        return self.paused is not None and (self.paused_until is None or stamps.stamp(now) < self.paused_until)

    def is_silent(self, now: float) -> bool:
        """Say whether the machine has had a worker, and that worker has missed its heartbeats."""
        return (self.age(now) or 0) > SILENT_AFTER * self.heartbeat + 1

    def state(self, now: float) -> MachineState:
        """Sum the machine up. A pause does not hide that its worker has died."""
        if self.is_paused(now) and not self.is_silent(now):
            return "paused"
        return "silent" if self.seen is None or self.is_silent(now) else "alive"

    def declined(self) -> list[Decline]:
        return [Decline.of(fields) for fields in self.declines]

    def pause_words(self) -> str:
        return f"paused by {self.paused}" + (f" until {self.paused_until}" if self.paused_until else "")

    def has_rival(self, now: float) -> bool:
        """Say whether two clones have lately written under this name."""
        return now - (stamps.seconds(self.rival_seen) or 0) <= SILENT_AFTER * self.heartbeat

    def problems(self, now: float) -> list[str]:
        """Return what is wrong with the machine, beyond its state."""
        found = []
        if (age := self.age(now)) is not None and -age > CLOCK_SLACK:
            found.append(f"its clock is at least {stamps.span(int(-age))} ahead of this one")
        if self.has_rival(now):
            hosts = " and ".join(sorted({str(self.host), str(self.rival)}))
            found.append(f"two clones share this name, on {hosts}; give each its own `machine:` in its config")
        return found

    def has_labels(self, labels: Iterable[str]) -> bool:
        return {label.casefold() for label in labels} <= {label.casefold() for label in self.labels}

    def is_meant_by(self, step: Step) -> bool:
        """Say whether the step's labels, and its machine if it has one, fit this machine."""
        return self.has_labels(step.runs_on) and step.machine.casefold() in ("", self.name.casefold())

    def reads_format(self, format: int) -> bool:
        """Say whether this worker's release runs chains in that format. Release 0.2 was the first to have workers."""
        return format <= 2 or not (self.version or "").startswith("0.2.")

    def lacks(self, chain: Chain, step: Step) -> str | None:
        """Say why this machine cannot run a step that is meant for it, judging only by its record."""
        if missing := sorted(set(secrets_in(step.env).values()) - set(self.secrets)):
            return f"lacks the secret {', '.join(missing)}"
        if not self.reads_format(chain.header.format or 1):
            return f"has release {self.version}, and must be upgraded to run this chain"
        if step.id in chain.progress.approvals.before and not self.approvers:
            return "has no `trust.approvers`, and so cannot verify the approval before it"
        return "runs only signed chains" if self.trust and not chain.header.is_signed else None


def renewed(own: MachineRecord, stored: MachineRecord | None, now: float, *, overwritten: bool) -> MachineRecord:
    """Return a worker's next record, keeping any pause. If another clone has `overwritten` it, note that rival."""
    record = replace(own, seen=stamps.stamp(now))
    if not stored:
        return record
    record = replace(record, lineage=replace(stored.lineage, paused=stored.lineage.paused and stored.is_paused(now)))
    if stored.is_paused(now):
        record = replace(record, paused=stored.paused, paused_until=stored.paused_until)
    if overwritten:
        return replace(record, rival=stored.host, rival_seen=record.seen)
    return replace(record, rival=stored.rival, rival_seen=stored.rival_seen) if stored.has_rival(now) else record


def selected(records: Sequence[MachineRecord], selector: Mapping[str, Any]) -> list[str]:
    """Return the names of the workers with all labels of a `for_each`, silent and paused ones included."""
    return [record.name for record in records if record.seen and record.has_labels(selector["machines"])]


def owes(chain: Chain, step: Step, machine: str) -> bool:
    """Say whether a step cleans up after work that the machine of that name has begun."""
    return step.is_cleanup and any(work.claim.is_by(machine) for id in step.needs for work in chain.work_of(id))
