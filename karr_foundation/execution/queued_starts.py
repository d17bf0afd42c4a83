"""Puts a start into a job's queue, and begins the one whose turn has come, in the push that takes it out."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import KarrError, OutRaced, RemoteError
from ..git import backoff
from ..hub import queue_notices, queue_writes, starts
from ..hub.hub import Hub
from ..model.job import Job
from ..model.planning import job_calls
from ..model.planning.fan_out import Finder, Found
from ..model.planning.plan import Plan
from ..model.start_queue import Start
from . import job_starts
from .job_starts import PlanOf, Unplannable

_ROUNDS = 10  # A start that keeps losing races is tried for this many rounds, since its sender may not try again.


class Queued(NamedTuple):
    """Says where a start has gone. If it has begun at once, it has its `chain`."""

    start: Start
    ahead: int = 0
    replaced: Start | None = None


class NotHere(KarrError):
    """This machine cannot find the items of a start's fan-out, but another machine may."""


def enqueue(hub: Hub, name: str, start: Start, find: Finder) -> Queued:
    """Queue a start, or begin it in the same push if nothing is ahead of it. The caller has pulled.

    However often the push has to be tried, the start's token lets it into the queue only once.
    """
    queued = Queued(start)

    def landed() -> Queued | None:
        stored = (job := hub.jobs.find(name)) and job.queue.find(start.token)
        return queued._replace(start=stored) if stored else None

    def write(plan_of: PlanOf) -> Queued:
        nonlocal queued
        if earlier := landed():
            return earlier
        job_calls.check_start(before := hub.jobs.existing(name), start)
        if why := before.queue.why_no_room(start):
            raise KarrError(f"the queue of the job {name} is full: {why}. `job unqueue` drops starts")
        numbered = (job := queue_writes.with_start(hub, before, start)).queue.waiting[-1]
        queued = Queued(numbered, job.queue.ahead_of(numbered), before.queue.with_key(start.key))
        if starts.whose_turn(hub, job, time.time()) == numbered:
            job_starts.write_chain(hub, job, plan_of(job, start.params), start=numbered)
        else:
            hub.jobs.store(job, f"the start of the job {name}")
        return landed() or queued

    for failures in range(1, _ROUNDS):
        try:
            return job_starts.decide(hub, write, find)
        except OutRaced:
            time.sleep(backoff.busy_pause(failures))  # The clone's lock is free meanwhile.
            hub.pull()
        except RemoteError:
            if earlier := landed():  # The reply was lost, and others have written the job since.
                return earlier
            raise
    return job_starts.decide(hub, write, find)


def begin_next(hub: Hub, name: str, find: Finder, *, refusal: str | None, is_last_try: bool) -> Start | None:
    """Begin the start whose turn has come, or drop it if it cannot begin. Returns that start as it has left.

    `refusal` is a reason to drop it in any case. Unless this `is_last_try`, NotHere leaves it to other machines.
    """
    local_failures: list[KarrError] = []

    def noting_failures(group: str, selector: Mapping[str, Any]) -> Found | None:
        try:
            return find(group, selector)
        except KarrError as error:
            local_failures.append(error)
            raise

    def plan_for(job: Job, start: Start, plan_of: PlanOf) -> Plan:
        if why := refusal or job_calls.why_unfit(job, start):
            raise Unplannable(why)
        return plan_of(job, start.params)

    def write(plan_of: PlanOf) -> Start | None:
        job = hub.jobs.find(name)
        if not (job and (start := starts.whose_turn(hub, job, time.time()))) or start.token != wanted:
            return None
        try:
            plan = plan_for(job, start, plan_of)
            job_starts.write_chain(hub, job, plan, start=start, along=queue_notices.of_failure(hub, name))
        except Unplannable as why:
            if local_failures and not is_last_try:
                raise NotHere(str(local_failures[-1])) from None
            queue_writes.give_up(hub, job, start, str(why))
        return hub.jobs.existing(name).queue.find(start.token)

    first = (seen := hub.jobs.find(name)) and seen.queue.first
    wanted = first.token if first else None
    return job_starts.decide(hub, write, noting_failures, tolerant=True)
