"""Brings the results that a job remembers up to date from its chains."""

from collections.abc import Iterator

from ..model import job_results
from ..model.job import Job
from ..model.job_results import JobResult
from .hub import Hub


def up_to_date(hub: Hub, job: Job) -> Job:
    """Return the job with its last result and last success. Store that along with any chain that takes its name.

    This usually reads one chain. It also finds those that were cleared, or replaced by a release that remembers none.
    """
    for result in reversed(list(job_results.worth_reading(job, newest_first(hub, job.name)))):
        job = job_results.remembering(job, *result)
    return job


def newest_first(hub: Hub, name: str) -> Iterator[JobResult]:
    """Yield what each chain of a name has come to, beginning with the present one."""
    present, live = hub.header(name), hub.live_chain(name)
    if present and live:
        yield JobResult(present, live.state(), live.seconds())
    for entry in hub.history.entries(name, present):
        if not (live and entry.header.id == present.id):
            yield JobResult(entry.header, entry.state, entry.seconds)
