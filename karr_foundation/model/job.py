"""A job is a stored chain document. This module decides what becomes of each of its scheduled times."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .record import Record, record, replace
from .schedule import Schedule

CLOCK_SLACK = 300
"""A clock counts as wrong, and a start as overdue, once it is off by more than this many seconds."""

_MOST_RANGES = 50
_MOST_PASSED = 100
_MOST_COUNTED = 1000


class Passed(NamedTuple):
    """Scheduled times in a row that were not started."""

    why: Literal["missed", "skipped"]
    first: int
    last: int
    times: int


@record
class Job(Record):
    """A job as its ref holds it. `schemas/job.json` describes each key."""

    name: str
    document: str
    added: str
    by: str | None = None
    token: str | None = None
    sequence: int | None = None
    signature: str | None = None
    expressions: tuple[str, ...] = ()
    timezone: str = "UTC"
    catch_up: int = 3600
    overlap: Literal["skip", "wait"] = "skip"
    paused: str | None = None
    handled: tuple[Sequence[int], ...] = ()
    """Ranges of time, as [first, last], in which nothing is left to start.

    A single cursor would not do: a machine with a fast clock could move it past times that have yet to start.
    """
    passed_over: tuple[Mapping[str, Any], ...] = ()
    waiting: bool = False
    """Whether a scheduled start is waiting for the job's last chain to end."""

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.expressions, self.timezone)

    def passed(self, now: float) -> list[Passed]:
        """Return the missed and skipped times, oldest first. Future times, recorded by a fast clock, are left out."""
        found = (Passed(*(entry[key] for key in Passed._fields)) for entry in self.passed_over)
        return [entry for entry in found if entry.last <= now + CLOCK_SLACK]

    def has_handled(self, time: int) -> bool:
        return any(first <= time <= last for first, last in self.handled)

    def cursor(self, now: float) -> int | None:
        """Return the end of the last range that has begun by now."""
        return max((last for first, last in self.handled if first <= now), default=None)

    def due_time(self, now: float) -> int | None:
        """Return the latest scheduled time up to `now`, unless it has been dealt with."""
        if self.paused is not None or not self.expressions or (cursor := self.cursor(now)) is None:
            return None
        latest = self.schedule.latest(now)
        return latest if latest is not None and latest > cursor else None

    def claimed_ahead(self, now: float) -> int | None:
        """Return the last time in the future that a machine with a fast clock has dealt with, if there is one."""
        return max((last for _, last in self.handled if last > now + CLOCK_SLACK), default=None)

    def next_times(self, now: float, count: int) -> list[int]:
        times = self.schedule.after(max(now, min((first for first, _ in self.handled), default=now)))
        return list(itertools.islice((time for time in times if not self.has_handled(time)), count))


class Turnout(NamedTuple):
    """A job's record after a due time has been dealt with. `starts` is that time, if a chain is to start for it."""

    job: Job
    starts: int | None = None


def at_due_time(job: Job, time: int, now: float, *, still_going: bool) -> Turnout | None:
    """Decide on a job's due time, given whether its last chain is still going. None means that nothing changes."""
    if still_going and job.overlap == "wait":
        return None if job.waiting else Turnout(replace(job, waiting=True))
    job = _reopened(job, now)
    cursor, passed = job.cursor(now) or 0, job.passed(now)
    older = list(itertools.islice(itertools.takewhile(lambda t: t < time, job.schedule.after(cursor)), _MOST_COUNTED))
    if older:
        last = job.schedule.latest(time - 1) or older[-1]
        passed.append(Passed("skipped" if job.waiting else "missed", older[0], last, len(older)))
    too_late = now - time > job.catch_up and not job.waiting
    if still_going or too_late:
        passed.append(Passed("skipped" if still_going else "missed", time, time, 1))
    job = replace(job, waiting=False, passed_over=tuple(entry._asdict() for entry in passed[-_MOST_PASSED:]))
    return Turnout(_handling(job, time if older else cursor, time), None if still_going or too_late else time)


def from_now_on(job: Job, now: float) -> Job:
    """Return the job with all times up to `now` marked as dealt with, as when it is added or resumed."""
    return _handling(replace(job, waiting=False), int(now), int(now))


def signed_text(name: str, document: str, sequence: int | None) -> bytes:
    """Return the bytes that a job's signature covers."""
    return json.dumps(
        {"job": name, "document": document, "sequence": sequence}, sort_keys=True, separators=(",", ":")
    ).encode()


def _reopened(job: Job, now: float) -> Job:
    """Unmark the future times that a fast clock recorded as missed or skipped. Nothing ran, so they can still start."""
    ranges = list(job.handled)
    for time in (entry["last"] for entry in job.passed_over if entry["last"] > now + CLOCK_SLACK):
        if around := next((span for span in ranges if span[0] <= time <= span[1]), None):
            following = next(job.schedule.after(time), around[1] + 1)
            ranges.remove(around)
            ranges += [part for part in ([around[0], time - 1], [following, around[1]]) if part[0] <= part[1]]
    return replace(job, handled=tuple(ranges))


def _handling(job: Job, first: int, last: int) -> Job:
    """Mark a range as dealt with. Past the limit, merge the two closest ranges, so that a fast clock's gap survives."""
    ranges: list[list[int]] = []
    for start, end in sorted([*map(list, job.handled), [first, last]]):
        if ranges and start <= ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], end)
        else:
            ranges.append([start, end])
    if len(ranges) > _MOST_RANGES:
        nearest = min(range(len(ranges) - 1), key=lambda n: ranges[n + 1][0] - ranges[n][1])
        ranges[nearest : nearest + 2] = [[ranges[nearest][0], ranges[nearest + 1][1]]]
    return replace(job, handled=tuple(ranges))
