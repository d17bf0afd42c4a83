"""A job is a stored chain document. This module decides what becomes of each of its scheduled times."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .canonical import canonical_json
from .job_requests import JobRequest
from .lineage import Lineage
from .record import Record, part, record, replace, stored_as
from .schedule import Schedule
from .source import Source
from .start_queue import Start, StartQueue

CLOCK_SLACK = 300
"""A clock counts as wrong, and a start as overdue, once it is off by more than this many seconds."""

_MOST_RANGES = 50
_MOST_PASSED = 100
_DAY = 86400


class Passed(NamedTuple):
    """Scheduled times in a row that were not started."""

    why: Literal["missed", "skipped"]
    first: int
    last: int
    times: int
    cause: str | None = None
    """What kept them from starting, if that is known."""
    follows: bool = False
    """Whether the time before them was passed over in the same way, on the same day. People have heard of that one."""
    made_up: bool = False
    """Whether somebody has started the job by hand since."""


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
    source: Source = part(Source)
    set_name: str | None = stored_as("set", None)
    expressions: tuple[str, ...] = ()
    timezone: str = "UTC"
    catch_up: int = 3600
    overlap: Literal["skip", "wait"] = "skip"
    each_machine: tuple[str, ...] = ()
    """The labels of the workers that each run the job by themselves. The hub then starts none of its times."""
    requests: tuple[Mapping[str, Any], ...] = ()
    paused: str | None = None
    handled: tuple[Sequence[int], ...] = ()
    """Ranges of time, as [first, last], in which nothing is left to start.

    A single cursor would not do: a machine with a fast clock could move it past times that have yet to start.
    """
    passed_over: tuple[Mapping[str, Any], ...] = ()
    waiting: bool = False
    """Whether a scheduled start is waiting for the job's last chain to end."""
    blocked: str | None = None
    """Why the due time could not start when a machine last tried."""
    queue: StartQueue = part(StartQueue)
    lineage: Lineage = part(Lineage)

    @property
    def descent(self) -> Lineage:
        """The job's lineage. A version that has none is the origin of those that follow it."""
        return self.lineage if self.lineage.origin else Lineage(origin=self.token, paused=self.paused is not None)

    @property
    def definition(self) -> tuple[str, str | None, str, str]:
        return self.document, self.signature, self.source.tree, self.source.commit

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.expressions, self.timezone)

    @property
    def asked(self) -> list[JobRequest]:
        """The requests to the job's machines, oldest first. Some may be answered, or have expired."""
        return [JobRequest.of(fields) for fields in self.requests]

    def passed(self, now: float) -> list[Passed]:
        """Return the missed and skipped times, oldest first. Future times, recorded by a fast clock, are left out."""
        found = (Passed(**{key: entry[key] for key in Passed._fields if key in entry}) for entry in self.passed_over)
        return [entry for entry in found if entry.last <= now + CLOCK_SLACK]

    def has_handled(self, time: int) -> bool:
        return any(first <= time <= last for first, last in self.handled)

    def cursor(self, now: float) -> int | None:
        """Return the end of the last range that has begun by now."""
        return max((last for first, last in self.handled if first <= now), default=None)

    def due_time(self, now: float) -> int | None:
        """Return the latest scheduled time up to `now`, unless it has been dealt with."""
        if self.paused is not None or self.each_machine or not self.expressions or (cursor := self.cursor(now)) is None:
            return None
        latest = self.schedule.latest(now)
        return latest if latest is not None and latest > cursor else None

    def due_since(self, now: float) -> int | None:
        """Return the first of the times up to `now` that have not been dealt with, if there are any."""
        return next(self.schedule.after(self.cursor(now) or 0)) if self.due_time(now) else None

    def start_ahead_of_due_time(self) -> Start | None:
        """Return a waiting start that a due time cannot pass. A time that waits is ahead of all later starts."""
        first = self.queue.first
        return first if first and not (self.waiting and first.number > self.queue.due_behind) else None

    def next_start(self, now: float) -> Start | None:
        """Return the start that is to begin once the last chain has ended, unless a pause or a due time is ahead."""
        if self.paused is not None or (self.due_time(now) and not self.start_ahead_of_due_time()):
            return None
        return self.queue.first

    def last_passed(self, now: float) -> Passed | None:
        """Return the record of the last time that was dealt with, if it was passed over and nobody has made it up."""
        passed = self.passed(now) if self.paused is None and self.expressions and not self.each_machine else []
        is_last = passed and passed[-1].last in (self.cursor(now), self.schedule.latest(now))
        return passed[-1] if is_last and not passed[-1].made_up else None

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


def at_due_time(job: Job, time: int, now: float, *, still_going: bool, held_by: str | None = None) -> Turnout | None:
    """Decide on a job's due time, given whether its last chain is still going. None means that nothing changes.

    `held_by` says which step keeps that chain going. A waiting start that is ahead of the time counts as such a chain.
    """
    if not still_going and (ahead := job.start_ahead_of_due_time()):
        still_going, held_by = True, f"start {ahead.number} waits in its queue"
    if still_going and job.overlap == "wait":
        waiting = replace(job, waiting=True)
        if job.queue.first and not job.waiting:
            waiting = replace(waiting, queue=replace(job.queue, due_behind=job.queue.count))
        if job.blocked or now - (job.due_since(now) or now) > job.catch_up:
            waiting = blocked(waiting, time, now, "its last chain was still going")
        return None if waiting == job else Turnout(waiting)
    job = _reopened(job, now)
    cursor, rows = job.cursor(now) or 0, job.passed(now)
    if older := _older_times(job, time, now):
        rows = _with_row(job, rows, older)
    too_late = now - time > job.catch_up and not job.waiting
    if still_going or too_late:
        why: Literal["missed", "skipped"] = "skipped" if still_going else "missed"
        rows = _with_row(job, rows, Passed(why, time, time, 1, held_by if still_going else job.blocked))
    job = replace(job, waiting=False, blocked=None, passed_over=_stored(rows))
    return Turnout(handling(job, time if older else cursor, time), None if still_going or too_late else time)


def blocked(job: Job, time: int, now: float, why: str) -> Job:
    """Return the job with the reason why its due time cannot start. Earlier times have passed, and are missed."""
    job = replace(job, blocked=why)
    if not _older_times(job, time, now):
        return job
    job = _reopened(job, now)
    older = _older_times(job, time, now)
    assert older
    job = replace(job, passed_over=_stored(_with_row(job, job.passed(now), older)))
    return handling(job, older.last if older.times > 1 else job.cursor(now) or 0, older.last)


def started_by_hand(job: Job, now: float) -> Job:
    """Return the job after a start by hand, which makes up for a time that has just been passed over."""
    if not (row := job.last_passed(now)):
        return job
    rows = ({**entry, "made_up": True} if entry["last"] == row.last else entry for entry in job.passed_over)
    return replace(job, passed_over=tuple(rows))


def is_settled(job: Job, time: int, until: float) -> bool:
    """Say whether `time`, or a later time up to `until`, is recorded as missed or skipped."""
    return any(time <= row["last"] <= until for row in job.passed_over)


def from_now_on(job: Job, now: float) -> Job:
    """Return the job with all times up to `now` marked as dealt with, as when it is added or resumed."""
    return handling(replace(by_this_clock(job, now), waiting=False, blocked=None), int(now), int(now))


def by_this_clock(job: Job, now: float) -> Job:
    """Return the job for a person whose clock is believed: what is recorded as missed in its future can start."""
    return replace(_reopened(job, now), passed_over=_stored(job.passed(now)))


def signed_text(name: str, document: str, sequence: int | None, source: Source) -> bytes:
    """Return the bytes that a job's signature covers."""
    content = {"job": name, "document": document, "sequence": sequence} | ({"source": source.fields} if source else {})
    return canonical_json(content)


def _older_times(job: Job, time: int, now: float) -> Passed | None:
    """Return the times before the due `time` that have not been dealt with, as one row."""
    cursor = job.cursor(now) or 0
    if (first := next(job.schedule.after(cursor), time)) >= time:
        return None
    last, count = job.schedule.latest(time - 1) or first, job.schedule.count_between(cursor, time)
    return Passed("skipped" if job.waiting and not job.blocked else "missed", first, last, count, job.blocked)


def _with_row(job: Job, rows: Sequence[Passed], row: Passed) -> list[Passed]:
    """Add a row, and mark it if it only continues the one before it."""
    is_alike = rows and (rows[-1].why, rows[-1].last // _DAY) == (row.why, row.last // _DAY)
    return [*rows, row._replace(follows=bool(is_alike and next(job.schedule.after(rows[-1].last), 0) == row.first))]


def _stored(rows: Sequence[Passed]) -> tuple[Mapping[str, Any], ...]:
    return tuple({key: value for key, value in row._asdict().items() if value} for row in rows[-_MOST_PASSED:])


def _reopened(job: Job, now: float) -> Job:
    """Unmark the future times that a fast clock recorded as missed or skipped. Nothing ran, so they can still start."""
    ranges = list(job.handled)
    for time in (entry["last"] for entry in job.passed_over if entry["last"] > now + CLOCK_SLACK):
        if around := next((span for span in ranges if span[0] <= time <= span[1]), None):
            following = next(job.schedule.after(time), around[1] + 1)
            ranges.remove(around)
            ranges += [part for part in ([around[0], time - 1], [following, around[1]]) if part[0] <= part[1]]
    return replace(job, handled=tuple(ranges))


def handling(job: Job, first: int, last: int) -> Job:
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
