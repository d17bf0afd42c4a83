"""Moves the jobs' queues on, in turn with the calls that wait for them. Any tick may do that."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

from ..hub import queue_writes, starts
from ..hub.hub import Hub
from ..local import observations
from ..model.chain import Chain
from ..model.job import Job
from ..model.reporting import job_health
from ..model.running import calls
from ..model.start_queue import Start
from . import open_calls
from .context import MachineContext
from .events import Report, TickEvent
from .scheduler.publisher import StepPublisher
from .setbacks import Subject

T = TypeVar("T")


def names_reached(hub: Hub, name: str | None) -> list[str | None]:
    """Return the names that a tick for one chain works on: its own, and those of the jobs that it waits for.

    None stands for all names.
    """
    names = [name]
    for caller in names:  # The list grows meanwhile.
        chain = None if caller is None else hub.live_chain(caller)
        names += sorted({step.job for step in calls.open_calls(chain)}.difference(names)) if chain else []
    return names


def chains_reached(hub: Hub, name: str | None) -> list[Chain]:
    return [chain for reached in names_reached(hub, name) for chain in hub.live_chains(reached)]


class Queues:
    """Looks after the queues and calls for one tick, or for the command that has cancelled a call."""

    def __init__(self, machine: MachineContext, publisher: StepPublisher, report: Report) -> None:
        self._machine, self._hub = machine, machine.hub
        self._publisher, self._report = publisher, report

    def move_on(self, only: str | None, may_begin: Callable[[str], bool], may_go_on: Callable[[], bool]) -> None:
        """Do all that is due for the whole hub, or for `only` one name and what it calls. Each change may allow more.

        A start begins before its predecessor's caller is told, so that it can share the push of the last result.
        """
        hub, writes = self._hub, -1
        while writes != hub.writes and may_go_on():
            writes, names = hub.writes, names_reached(hub, only)
            callers = [chain for name in names for chain in hub.live_chains(name) if calls.open_calls(chain)]
            for chain in callers:
                self._for_calls(chain, "pass on the cancels", open_calls.pass_on_cancels, self._report)
            jobs = hub.jobs.all() if only is None else (hub.jobs.find(name or "") for name in names)
            for job in (job for job in jobs if job and job.queue.first):
                serve = functools.partial(self._serve, job.name, may_begin=may_begin(job.name))
                self._machine.setbacks.attempt(Subject("job", job.name), serve)
            for chain in callers:
                self._for_calls(chain, "end the calls", open_calls.end, self._publisher)

    def _for_calls(self, chain: Chain, what: str, work: Callable[[Hub, str, T], None], told: T) -> None:
        subject = Subject("task", f"{what} of {chain.label}", chain.id or "")
        self._machine.setbacks.attempt(subject, functools.partial(work, self._hub, chain.name, told))

    def _serve(self, name: str, *, may_begin: bool) -> None:
        """Drop the starts that nobody waits for any more, and begin the one whose turn has come."""
        hub = self._hub

        def drop_unwanted() -> None:
            if (job := hub.jobs.find(name)) and (unwanted := starts.unwanted(hub, job)):
                queue_writes.drop(hub, job, unwanted)

        if (job := hub.jobs.find(name)) and starts.unwanted(hub, job):
            hub.decide(drop_unwanted, pull=False)
        if may_begin and (job := hub.jobs.find(name)) and (start := starts.whose_turn(hub, job, time.time())):
            self._begin(job, start)

    def _begin(self, job: Job, start: Start) -> None:
        """Begin a start. If only this machine cannot, it leaves that to the others for a while before it drops it."""
        from . import items, queued_starts  # Planning takes a while to import, and most ticks start nothing.

        machine, refusal = self._machine, None
        if machine.config.allowed_signers and not job.signature:
            if not job_health.nobody_trusts(job, self._hub.machines.all(), time.time()):
                return
            if self._seconds_left_to_others(job, start, observe=True) < job_health.LEFT_TO_OTHERS:
                machine.warn(f"job {job.name}: start {start.number} cannot begin here, since the job is not signed")
                return
            refusal = job_health.UNTRUSTED
        is_last_try = self._seconds_left_to_others(job, start, observe=False) >= machine.config.stuck_after
        try:
            find = items.finder(machine, job.name)
            left = queued_starts.begin_next(self._hub, job.name, find, refusal=refusal, is_last_try=is_last_try)
        except queued_starts.NotHere as why:
            self._seconds_left_to_others(job, start, observe=True)
            machine.warn(f"job {job.name}: start {start.number} cannot begin on this machine: {why}")
            return
        observations.observe(machine.state, f"queue {job.name}", ())
        if left and left.dropped:
            machine.warn(f"job {job.name} has dropped start {left.number}: {left.dropped}")
        elif left:
            self._report(TickEvent("job", f"job {job.name}: began start {left.number} as chain {left.chain}", job.name))

    def _seconds_left_to_others(self, job: Job, start: Start, *, observe: bool) -> float:
        """Return for how many seconds this clone has known that it cannot begin a start whose turn has come."""
        look = observations.observe if observe else observations.recall
        return look(self._machine.state, f"queue {job.name}", [start.token])[start.token]
