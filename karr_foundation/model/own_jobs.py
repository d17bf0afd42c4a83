"""Decides how a machine follows a job with `each_machine`, and how that job stands on each machine.

The job in the hub only defines the work. Each machine keeps a copy, its *own job*, which has that machine's times.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import stamps
from .canonical import digest
from .job import Job, from_now_on
from .job_requests import JobRequest
from .machines import MachineRecord
from .own_summary import OwnRun, OwnSummary
from .record import replace
from .rescheduling import rescheduled
from .words import listed

_DEFINITION = "name document sequence signature source expressions timezone catch_up overlap".split()


def version(job: Job) -> str:
    """Return a short text that a job shares with each copy of its present definition."""
    return digest(_definition(job))[:12]


def following(own: Job | None, shared: Job, now: float) -> Job:
    """Return a machine's own job once it has heard of the hub's. A new one starts no time that has passed."""
    if own is None or is_retired(own):
        new = Job.of(_definition(shared) | {"added": stamps.stamp(now)})
        own = from_now_on(replace(new, handled=own.handled if own else ()), now)
    elif version(own) != version(shared):
        own = rescheduled(own, Job.of(_definition(shared) | {"added": own.added}), now).job
    if own.paused is not None and shared.paused is None:
        own = from_now_on(own, now)
    return replace(own, paused=shared.paused)


def config_pause(machine: str) -> str:
    """Return what an own job has as `paused` while only its machine's config pauses it."""
    return f"`paused_jobs` in the config of {machine}"


def pauses_nothing(names: Sequence[str]) -> str:
    return f"`paused_jobs` pauses only jobs that this machine runs by `each_machine`, and so not {listed(names)}"


def retired(own: Job, now: float) -> Job:
    """Return what stays of an own job that is no longer for this machine: no work, and the times that it has had.

    The fleet thus still hears how its last chain ends, and does not start one of those times again.
    """
    return own if is_retired(own) else Job(name=own.name, document="", added=stamps.stamp(now), handled=own.handled)


def is_retired(own: Job) -> bool:
    return not own.document


def why_not_for_the_fleet(name: str, records: Sequence[MachineRecord], now: float) -> str | None:
    """Say which living machines may still start a job by themselves, although it is now for the whole fleet."""
    machines = [record.name for record in records if record.runs_by_itself(name) and not record.is_silent(now)]
    return f"it waits until {listed(machines)} has heard that it has no `each_machine` any more" if machines else None


def has_had(name: str, time: int, records: Sequence[MachineRecord]) -> bool:
    """Say whether a machine has dealt with a time of the job by itself."""
    spans = (span for record in records if name in record.summaries for span in record.summaries[name].handled)
    return any(first <= time <= last for first, last in spans)


def still_going_on(name: str, records: Sequence[MachineRecord], now: float) -> list[str]:
    """Return the living machines on which the last own chain of a job is going."""
    return [r.name for r in records if name in r.summaries and r.summaries[name].going and not r.is_silent(now)]


def without_past_requests(job: Job, records: Sequence[MachineRecord], now: float) -> Job:
    """Return the job with only the requests that a machine may still carry out. The others may hold leaked values."""
    still_open = {one.id for place in on_machines(job, records) for one in place.open_requests(now)}
    return replace(job, requests=tuple(fields for fields in job.requests if fields["id"] in still_open))


def is_rare(job: Job, moment: float, heartbeat: float) -> bool:
    """Say whether the job's next time after its last one up to `moment` is more than a heartbeat later."""
    if not job.expressions or (latest := job.schedule.latest(moment)) is None:
        return True
    return next(job.schedule.after(latest), latest) - latest > heartbeat


def is_ahead(published: OwnSummary, own: OwnSummary) -> bool:
    """Say whether a machine has published more of a job than it now knows, as after a restore of its disk."""
    theirs, ours = published.newest, own.newest
    if theirs.id == ours.id:
        return bool(own.going) and (not published.going or theirs.attempts > ours.attempts)
    return bool(theirs) and theirs.id != own.last.id and (theirs.created or "") > (ours.created or "")


def _definition(job: Job) -> dict[str, Any]:
    return {key: value for key, value in job.fields.items() if key in _DEFINITION}


class OnMachine(NamedTuple):
    """One job on one machine that has its labels, or that still runs it."""

    job: Job
    record: MachineRecord

    @property
    def summary(self) -> OwnSummary:
        return self.record.summaries.get(self.job.name) or OwnSummary()

    @property
    def is_meant(self) -> bool:
        return bool(self.job.each_machine) and self.record.has_labels(self.job.each_machine)

    @property
    def needs_upgrade(self) -> bool:
        return not self.record.reads_format(3)

    @property
    def has_heard(self) -> bool:
        """Whether the machine is known to follow the job's present definition and pause."""
        heard = self.summary.version, self.summary.paused
        return self.is_meant and heard == (version(self.job), self.job.paused is not None)

    @property
    def newest(self) -> OwnRun:
        return self.summary.newest

    def open_requests(self, now: float) -> list[JobRequest]:
        """Return the requests that the machine may still carry out."""
        ours = (one for one in self.job.asked if one.is_for(self.record.name))
        return [one for one in ours if now <= one.expires and one.id not in self.summary.answers]


def on_machines(job: Job, records: Sequence[MachineRecord]) -> list[OnMachine]:
    """Return the job on each worker that should run it, or that has yet to hear that it should not."""
    found = (OnMachine(job, record) for record in records if record.seen)
    return [one for one in found if one.is_meant or one.record.runs_by_itself(job.name)]
