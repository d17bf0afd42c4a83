"""Starts the jobs that are due. Any tick may try, and the remote accepts only the first push."""

import time

from ...errors import InvalidDocument
from ...model.job import Job
from ..context import MachineContext
from ..events import Report, TickEvent


def due(machine: MachineContext, only: str | None) -> list[Job]:
    """Return the jobs that are due. A machine with `trust` leaves unsigned jobs to other machines."""
    now, jobs = time.time(), (job for job in machine.hub.jobs.all() if only in (None, job.name))
    return [job for job in jobs if job.due_time(now) and (job.signature or not machine.config.allowed_signers)]


def start(machine: MachineContext, only: str | None, report: Report) -> None:
    """Deal with each due job. A job that cannot be read or expanded gets a warning, and the other jobs go on."""
    for name, why in machine.hub.jobs.broken().items():
        if only in (None, name):
            machine.warn(why)
    for job in due(machine, only):
        from .. import job_starts  # Planning takes a while to import, and most ticks start nothing.
        from ..items import finder

        try:
            turnout = job_starts.at_due_time(machine.hub, job.name, finder(machine, job.name))
        except InvalidDocument as error:
            machine.warn(f"job {job.name} cannot start: {error.problems[0]}")
            continue
        if turnout and turnout.starts:
            report(TickEvent("job", f"job {job.name}: started for {job.schedule.local(turnout.starts)}", job.name))
        elif turnout:
            passed = turnout.job.passed(time.time())
            what = "waits for its last chain to end" if turnout.job.waiting else f"{passed[-1].why} its time"
            report(TickEvent("job", f"job {job.name}: {what}", job.name))
