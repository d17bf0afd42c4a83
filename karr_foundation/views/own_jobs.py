"""Says how a job with `each_machine` stands on each of its machines. All of it comes from the machines' records."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..model import stamps
from ..model.job import Job
from ..model.machines import MachineRecord
from ..model.own_jobs import OnMachine, config_pause, on_machines
from ..model.own_summary import OwnRun
from ..model.reporting import own_health
from ..model.summary import Health
from ..model.words import listed

_LATE_BY = 60  # A heartbeat waits for the worker's next pull, so it may be some seconds late.


class MachineRow(NamedTuple):
    """One job on one machine."""

    place: OnMachine
    state: str
    """The state of its newest chain; or `never run`, `silent` or `needs upgrade`."""
    problem: str | None
    note: str | None
    """What else is worth knowing, such as why it waits."""
    age: float
    """The seconds since the machine's last news."""

    @classmethod
    def of(cls, place: OnMachine, now: float) -> "MachineRow":
        record, summary = place.record, place.summary
        found = own_health.of_place(place, now).values()
        problems = [one.alert.message.removeprefix(f"on {record.name}: ") for one in found if one.severity == "problem"]
        if place.needs_upgrade:
            problems = [f"its worker has release {record.version}"]
        elif record.is_silent(now):
            problems = [f"its worker was last seen at {record.seen}; it may be running without the hub"]
        notes = [summary.waits, *(f"has yet to {one.action} it, as asked" for one in place.open_requests(now))]
        notes += [f"paused by {config_pause(record.name)}"] if summary.paused_here else []
        notes += [] if place.has_heard or place.needs_upgrade else ["has yet to hear of the job as it is now"]
        is_overdue = not record.is_silent(now) and (record.age(now) or 0) > record.heartbeat + _LATE_BY
        notes += ["its heartbeat is overdue"] if is_overdue else []
        note = "; ".join(filter(None, notes)) or None
        return cls(place, state_of(place, now), next(iter(problems), None), note, max(0, record.age(now) or 0))

    @property
    def name(self) -> str:
        return self.place.record.name

    def health(self, now: float, max_age: float | None = None) -> Health:
        """Judge the row. It counts as failed if its newest chain began more than `max_age` seconds ago."""
        began = stamps.seconds(self.place.newest.created)
        if self.problem or (max_age is not None and began is not None and now - began > max_age):
            return Health.FAILED
        return Health.DONE if self.state == "done" else Health.UNFINISHED

    def plain(self) -> dict[str, Any]:
        """Return the row as `--json` and the library give it."""
        summary = self.place.summary
        return {
            "machine": self.name,
            "state": self.state,
            "seen": self.place.record.seen,
            "heard": self.place.has_heard,
            "going": _plain(summary.going),
            "last": _plain(summary.last),
            "last_success": _plain(summary.success),
            "problem": self.problem,
            "note": self.note,
        }


def state_of(place: OnMachine, now: float) -> str:
    """Return the `state` of a machine's row."""
    if place.needs_upgrade:
        return "needs upgrade"
    return "silent" if place.record.is_silent(now) else place.newest.state if place.newest else "never run"


def rows(job: Job, records: Sequence[MachineRecord], now: float) -> list[MachineRow]:
    return [MachineRow.of(place, now) for place in on_machines(job, records)] if job.each_machine else []


def counted(found: Sequence[MachineRow]) -> Mapping[str, int]:
    return collections.Counter(row.state for row in found)


def problem(job: Job, found: Sequence[MachineRow], now: float) -> str | None:
    """Say on which machines a job needs a person, if it does, given its `rows`."""
    troubled = [row for row in found if row.problem and (row.state != "needs upgrade" or own_health.is_due(job, now))]
    if len(troubled) == 1:
        return f"on {troubled[0].name}: {troubled[0].problem}"
    if troubled:
        return f"needs a look on {listed(row.name for row in troubled)}"
    is_nowhere = own_health.is_due(job, now) and not any(row.place.is_meant for row in found)
    return f"no known worker has the label {listed(job.each_machine)}" if is_nowhere else None


def worst_last(found: Sequence[MachineRow]) -> OwnRun:
    """Return the newest failure among the machines' last results, or else the newest result."""
    lasts = (row.place.summary.last for row in found if row.place.summary.last)
    return max(lasts, key=lambda run: (run.state != "done", run.created or ""), default=OwnRun())


def oldest_success(found: Sequence[MachineRow]) -> OwnRun:
    """Return the oldest of the machines' last successes. It is empty if a machine has had only failures."""
    successes = (row.place.summary.success for row in found if row.place.summary.last)
    return min(successes, key=lambda run: run.created or "", default=OwnRun())


def _plain(run: OwnRun) -> dict[str, Any] | None:
    return {"chain": run.id, "created": run.created, "state": run.state, "seconds": run.seconds} if run else None
