"""Writes a job's queue, mostly along with another change, and names the refs that guard those writes."""

from collections.abc import Iterable, Sequence

from ..errors import LostRace
from ..git.namespace import Changes
from ..model.chain import Chain
from ..model.job import Job
from ..model.record import replace
from ..model.start_queue import Start
from ..model.step import Step
from . import queue_notices, starts
from .hub import Hub
from .layout import header_ref, job_ref, read_job, step_ref


def with_start(hub: Hub, job: Job, start: Start) -> Job:
    """Return the job with a further waiting start."""
    return replace(job, queue=job.queue.adding(start).trimmed(starts.awaited(hub)))


def queueing(hub: Hub, step: Step, start: Start) -> dict[str, bytes | None]:
    """Return the writes that go with the marking of a calling step, or raise LostRace if its job has changed."""
    job = hub.jobs.find(step.job)
    if not job or job.queue.count + 1 != step.call.number or job.queue.why_no_room(start):
        raise LostRace(f"the queue of the job {step.job} has changed")
    return hub.jobs.writes(with_start(hub, job, start))


def guards_of_call(step: Step) -> list[str]:
    """Return the refs that must not have moved for a decision on a step to hold, if it calls a job."""
    return [job_ref(step.job), header_ref(step.job)] if step.traits.calls_job else []


def guards_of_callers(queued: Iterable[Start]) -> list[str]:
    """Return the refs of the steps that have queued these starts, which a cancel rewrites."""
    return [step_ref(*starts.caller_of(start)) for start in queued if start.caller]


def drop(hub: Hub, job: Job, dropped: Sequence[tuple[Start, str]], what: str | None = None) -> None:
    """Publish that somebody no longer wants these waiting starts, each with the reason. `what` is as for `publish`."""
    queue = job.queue
    for start, why in dropped:
        queue = queue.dropping(start, why)
    hub.jobs.store(replace(job, queue=queue), what, guards=guards_of_callers(start for start, _ in dropped))


def give_up(hub: Hub, job: Job, start: Start, why: str) -> None:
    """Publish that a start cannot begin, with a notice for every machine's `notify`."""
    notice = queue_notices.of_dropped_start(hub, job.name, start, why)
    hub.jobs.store(replace(job, queue=job.queue.dropping(start, why)), along=notice)


def with_outcome(hub: Hub, before: Chain, along: Changes) -> Changes:
    """Add to `along` the write that keeps how a queued start's chain has ended, as that chain is being replaced."""
    if not ((job := hub.jobs.find(before.name)) and job.queue.has_begun(before.id)):
        return along
    if isinstance(written := along.get(job_ref(before.name)), bytes):
        job = read_job(written, before.name)
    queue = job.queue.with_outcome(before.id, *starts.ending_of(before))
    return {**along, **hub.jobs.writes(replace(job, queue=queue))}
