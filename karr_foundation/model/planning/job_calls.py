"""Checks a start that is queued for a job, and finds the jobs that a stored job calls."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping

from ...documents.checking import shown, suggestion
from ...errors import InvalidDocument, KarrError
from ..job import Job
from ..running import calls
from ..start_queue import MOST_BYTES, Start
from ..step import Step
from ..words import listed
from . import job_plans, parameters
from . import plan as plans
from .parameters import Parameter

_NO_QUEUE = "each machine runs it by itself, so it has no queue and cannot be called"


def check_start(job: Job, start: Start) -> None:
    """Raise unless a start could begin, as far as the job's present definition and the start's values show."""
    if why := why_unfit(job, start):
        raise KarrError(f"job {job.name}: {why}")


def why_unfit(job: Job, start: Start) -> str | None:
    """Say why the job's present definition does not take a start, if it does not."""
    if job.each_machine:
        return _NO_QUEUE
    if start.size > MOST_BYTES:
        return f"the start's values take more than the {MOST_BYTES // 1024} KiB that a queue holds"
    try:
        declared, given = job_plans.parameters_of(job), start.params
    except KarrError as error:
        return f"its document cannot be read: {error}"
    if why := _why_misnamed(declared, given) or next((one.cause for one in parameters.problems(declared, given)), None):
        return why
    # A machine with `trust` would refuse that chain, which would then hold up all later starts.
    return job_plans.why_unbounded(declared, parameters.values(declared, given)) if job.signature else None


def unfit_starts(job: Job) -> Iterator[str]:
    """Warn of the waiting starts that a job's new definition will drop, once for each cause."""
    by_cause: dict[str, list[str]] = {}
    for start in job.queue.waiting:
        if why := why_unfit(job, start):
            by_cause.setdefault(why, []).append(str(start.number))
    return (f"job {job.name}: {why}. So it will drop start {listed(numbers)}" for why, numbers in by_cause.items())


def called_by(job: Job) -> frozenset[str]:
    """Return the jobs that a job's document calls, under whatever condition."""
    return _called_in(job.name, job.document) if "job" in job.document else frozenset()


def doubts(name: str, steps: Iterable[Step], jobs: Mapping[str, Job]) -> Iterator[str]:
    """Warn of the calls in the chain or job of that name that would fail with these jobs, whatever their values."""
    for step in {
        (s.member.group, s.member.step) if s.member else s.id: s for s in steps if s.traits.calls_job
    }.values():
        try:
            if not (job := jobs.get(step.job)):
                raise KarrError(f"there is no job {shown(step.job)}{suggestion(step.job, jobs)}")
            if why := _NO_QUEUE if job.each_machine else _why_misnamed(job_plans.parameters_of(job), step.params):
                raise KarrError(f"job {job.name}: {why}")
            if name in jobs:
                calls.refuse_cycle(name, job.name, lambda other: called_by(jobs[other]) if other in jobs else ())
        except KarrError as error:
            yield f"step {step.outer_id} would fail: {error}"


def _why_misnamed(declared: Mapping[str, Parameter], given: Collection[str]) -> str | None:
    for name in (name for name in given if name not in declared):
        return f"it {parameters.lacks(name, declared)}"
    lacking = (name for name, parameter in declared.items() if parameter.default is None and name not in given)
    return next((f"parameter {name} needs a value" for name in lacking), None)


@functools.lru_cache(maxsize=100)
def _called_in(name: str, document: str) -> frozenset[str]:
    try:
        steps = plans.check(job_plans.parsed(name, document), lacking_values=True).steps
    except InvalidDocument:
        return frozenset()  # No start of such a job can begin, so it calls nothing.
    return frozenset(step.job for step in steps if step.traits.calls_job)
