"""Keeps a machine that has booted with a slow clock from starting times that the fleet has already passed over.

A job's record cannot tell such a machine from a right one that follows a fast clock. What differs is who saw what: a
machine doubts only the records that have appeared while it was watching.
"""

import contextlib
from collections.abc import Sequence

from ...local import identity, state
from ...model import job as rules
from ...model.job import CLOCK_SLACK, Job
from ..context import MachineContext

_FILE = "first-look.json"


def note(machine: MachineContext, jobs: Sequence[Job]) -> None:
    """Store the last time that each job has passed over, unless this machine has looked since its boot."""
    with contextlib.suppress(OSError):
        if jobs and _recall(machine) is None:
            with state.editing(machine.state / _FILE) as content:
                content["clock"] = identity.clock(machine.state)
                content["jobs"] = {job.name: _last_passed(job) for job in jobs if job.passed_over}


def is_behind(machine: MachineContext, job: Job, due: int, now: float) -> bool:
    """Say whether a time is due only because this clock is slow. Two workers that are ahead of it also show that."""
    if not rules.is_settled(job, due, _last_passed(job)):
        return False
    known = _recall(machine)
    if known is None or rules.is_settled(job, due, state.number(known, job.name)):
        return True
    return sum((record.age(now) or 0) < -CLOCK_SLACK for record in machine.hub.machines.all()) >= 2


def _last_passed(job: Job) -> int:
    return max((int(row["last"]) for row in job.passed_over), default=0)


def _recall(machine: MachineContext) -> dict[str, object] | None:
    content = state.read(machine.state / _FILE)
    return state.section(content, "jobs") if content and content.get("clock") == identity.clock(machine.state) else None
