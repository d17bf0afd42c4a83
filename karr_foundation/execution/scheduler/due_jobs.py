"""Starts the jobs that are due. Any tick may try, and the remote accepts only the first push."""

import functools
import time

from ...model.job import Job
from ...model.reporting import job_health
from ..context import MachineContext
from ..events import Report, TickEvent
from ..setbacks import Subject
from . import first_look


def due(machine: MachineContext, only: str | None) -> list[Job]:
    """Return the jobs that are due. A machine with `trust` leaves unsigned jobs to other machines."""
    return [job for job in _with_due_time(machine, only) if _may_start(machine, job)]


def start(machine: MachineContext, only: str | None, report: Report) -> None:
    """Deal with each due job. A job that cannot be read, expanded or pushed is told of, and the other jobs go on."""
    for name, why in machine.hub.jobs.broken().items():
        if only in (None, name):
            machine.warn(why)
    first_look.note(machine, machine.hub.jobs.all())
    for job in _with_due_time(machine, only):
        if _may_start(machine, job) or _is_left_by_all(machine, job):
            machine.setbacks.attempt(Subject("job", job.name), functools.partial(_deal_with, machine, job, report))


def _with_due_time(machine: MachineContext, only: str | None) -> list[Job]:
    now, jobs = time.time(), (job for job in machine.hub.jobs.all() if only in (None, job.name))
    return [job for job in jobs if (at := job.due_time(now)) and not first_look.is_behind(machine, job, at, now)]


def _may_start(machine: MachineContext, job: Job) -> bool:
    return bool(job.signature or not machine.config.allowed_signers or machine.hub.is_own)


def _is_left_by_all(machine: MachineContext, job: Job) -> bool:
    """Say whether an unsigned job has waited for a machine without `trust`, and none is known."""
    now = time.time()
    has_waited = bool(job.blocked) or now - (job.due_since(now) or now) >= job_health.LEFT_TO_OTHERS
    return has_waited and job_health.nobody_trusts(job, machine.hub.machines.all(), now)


def _deal_with(machine: MachineContext, job: Job, report: Report) -> None:
    from .. import job_starts  # Planning takes a while to import, and most ticks start nothing.
    from ..items import finder

    needs_signature = machine.config.allowed_signers is not None and not machine.hub.is_own
    find = finder(machine, job.name)
    turnout = job_starts.at_due_time(machine.hub, job.name, find, machine.vet, needs_signature=needs_signature)
    if not turnout:
        return
    if turnout.starts:
        report(TickEvent("job", f"job {job.name}: started for {job.schedule.local(turnout.starts)}", job.name))
    elif turnout.job.waiting:
        report(TickEvent("job", f"job {job.name}: waits for its last chain to end", job.name))
    elif turnout.job.blocked:
        machine.warn(f"job {job.name} cannot start: {turnout.job.blocked}")
    else:
        report(TickEvent("job", f"job {job.name}: {turnout.job.passed(time.time())[-1].why} its time", job.name))
