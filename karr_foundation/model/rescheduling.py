"""Decides what a job takes over from the job of its name that it replaces."""

from typing import NamedTuple

from . import job_results
from .job import CLOCK_SLACK, Job, at_due_time, by_this_clock, from_now_on
from .record import replace


class Rescheduled(NamedTuple):
    """A job as it is to be stored."""

    job: Job
    dropped: int | None = None
    """The time that was due under the old schedule, and is now recorded as missed."""


def rescheduled(before: Job, job: Job, now: float) -> Rescheduled:
    """Return `job` as the successor of `before`. Whatever time has been dealt with stays so.

    A changed schedule starts nothing for the past, unless a time is due that both schedules have.
    """
    job = job_results.inheriting(replace(job, added=before.added, paused=before.paused, queue=before.queue), before)
    if job.each_machine or before.each_machine:
        return _with_own_times(before, job, now)
    if job.schedule == before.schedule and before.cursor(now + CLOCK_SLACK) is not None:
        return Rescheduled(replace(by_this_clock(_with_times_of(before, job), now), waiting=before.waiting))
    if (due := before.due_time(now)) is None:
        return Rescheduled(from_now_on(_with_times_of(before, job), now))
    waiting = before.waiting and job.overlap == "wait"
    if job.schedule.latest(due) != due or (now - due > job.catch_up and not waiting):
        return Rescheduled(from_now_on(_with_times_of(_missing(before, due, now), job), now), due)
    if earlier := before.due_time(due - 1):
        before = _missing(before, earlier, now)
    return Rescheduled(replace(from_now_on(_with_times_of(before, job), due - 1), waiting=waiting))


def _with_own_times(before: Job, job: Job, now: float) -> Rescheduled:
    """Replace a job if either version has `each_machine`. Its machines have the times, so the hub starts none late."""
    due, requests = before.due_time(now), before.requests if job.each_machine else ()
    before = _missing(before, due, now) if due else before
    return Rescheduled(replace(from_now_on(_with_times_of(before, job), now), requests=requests), due)


def _with_times_of(before: Job, job: Job) -> Job:
    return replace(job, handled=before.handled, passed_over=before.passed_over)


def _missing(job: Job, time: int, now: float) -> Job:
    """Record a due time, and those before it, as missed. With no `catch_up` at all, every time is too late."""
    turnout = at_due_time(replace(job, catch_up=-1, waiting=False), time, now, still_going=False)
    return turnout.job if turnout else job
