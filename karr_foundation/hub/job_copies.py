"""Keeps what has happened to a job from being lost when release 0.2 overwrites it.

Release 0.2 cannot read a job that needs release 0.3, so its `job add` starts that job's record afresh. Each write of
such a job therefore also writes a copy, which 0.2 never touches. A plain job that has a copy was overwritten.
"""

import itertools

from ..model.job import Job
from ..model.record import replace

# These keys define a job or depend on its definition, so `job add` replaces them.
# Every other key survives it, and needs no entry here.
FROM_JOB_ADD = (
    "document format by token sequence signature source set expressions timezone catch_up overlap each_machine blocked"
).split()
_MOST_COUNTED = 1000


def copy_of(job: Job) -> Job:
    """Return what is kept beside a job. Its document, which may be long, is not needed."""
    return replace(job, document="", signature=None)


def restored(job: Job, copy: Job, *, is_blind: bool) -> Job:
    """Return an overwritten job as it would be if `job add` had been able to read the one before.

    `is_blind` says that 0.2 cannot read the present chain. It has then started no time, and its skips are false.
    """
    added = {key: value for key, value in job.fields.items() if key in FROM_JOB_ADD}
    merged = Job.of(copy.fields_without(FROM_JOB_ADD) | added)
    # The first range begins at the moment of the `job add`. Anything beyond that moment was dealt with afterwards.
    moment = min((first for first, _ in job.handled), default=None)
    if moment is None:
        return merged
    if is_blind or [list(span) for span in job.handled] == [[moment, moment]]:
        merged = replace(merged, paused=job.paused or copy.paused)
        is_still_due = job.schedule == copy.schedule and copy.due_time(moment) is not None
        return merged if is_still_due else replace(merged, handled=(*copy.handled, [moment, moment]), waiting=False)
    missed = _missed(copy, moment) if job.schedule == copy.schedule else []
    passed = (*copy.passed_over, *missed, *job.passed_over)
    merged = replace(merged, handled=(*copy.handled, *job.handled), passed_over=passed)
    return replace(merged, paused=job.paused, waiting=job.waiting)


def _missed(copy: Job, moment: int) -> list[dict[str, object]]:
    """Return the times that were still to start when the job was overwritten, and that 0.2 has gone past."""
    cursor, last = copy.cursor(moment), copy.due_time(moment)
    if cursor is None or last is None:
        return []
    due = itertools.takewhile(lambda time: time <= last, copy.schedule.after(cursor))
    times = list(itertools.islice(due, _MOST_COUNTED))
    return [{"why": "missed", "first": times[0], "last": last, "times": len(times)}] if times else []
