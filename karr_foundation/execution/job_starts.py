"""Starts a job's next chain, by hand or at a due time. A due time is claimed in the same push that writes its chain."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from ..errors import KarrError
from ..git.namespace import Changes
from ..hub import job_results, queue_writes, replacing
from ..hub.hub import Hub
from ..model import job as rules
from ..model import own_jobs, stamps
from ..model.job import Job
from ..model.planning import job_plans
from ..model.planning.fan_out import Finder
from ..model.planning.plan import Plan
from ..model.record import NOTHING, replace
from ..model.reporting import job_health
from ..model.start_queue import Start
from ..model.words import listed, storable

_OR_QUEUE = ". With --queue, a start waits for its turn"

T = TypeVar("T")
PlanOf = Callable[[Job, Mapping[str, str]], Plan]
"""Expands a job with values for its parameters."""
Vet = Callable[[Job, Plan], None]
"""Raises KarrError if the job must not start with that plan."""


def _any_plan(job: Job, plan: Plan) -> None:
    """Let every plan start."""


def by_hand(
    hub: Hub, name: str, given: Mapping[str, str], find: Finder, by: str | None, after: str | None, vet: Vet = _any_plan
) -> str:
    """Start a job now, and return its chain's id. Unless `after` is None, it must be the id of the job's last chain.

    The caller has pulled.
    """

    def start(plan_of: PlanOf) -> str:
        job, last, live = hub.jobs.existing(name), hub.summary(name), hub.live_chain(name)
        if job.each_machine:
            raise KarrError(f"the job {name} has just been given `each_machine`; start it again")
        if after not in (None, last.header.id or ""):
            raise KarrError(f"the job {name} has been started since you looked, as {last.label}")
        if live and (lost := [step.id for step in live.having("failed") if step.may_be_running]):
            raise KarrError(f"{last.label} has lost {listed(lost)}, which may still be running. Retry or skip it first")
        if _is_held(hub, name):
            raise KarrError(
                f"{last.label} is still going. Wait for it, or cancel its steps{_OR_QUEUE * (not hub.is_own)}"
            )
        if first := job.queue.first:
            raise KarrError(f"start {first.number} waits in the queue of the job {name}, and comes first{_OR_QUEUE}")
        return write_chain(hub, job, plan_of(job, given), by=by)

    return decide(hub, start, find, vet)


def at_due_time(
    hub: Hub, name: str, find: Finder, vet: Vet = _any_plan, *, needs_signature: bool = False
) -> rules.Turnout | None:
    """Start, skip or pass over a job's due time, unless another machine has. After a lost race, decide again.

    If the time cannot start, the job gets the reason, so that every clone can tell it.
    """
    first_seen: dict[str | None, float] = {}  # Fixes `now`, so that slow expansion cannot turn a start into a miss.

    def start(plan_of: PlanOf) -> rules.Turnout | None:
        if not (job := hub.jobs.find(name)):
            return None
        if (due := job.due_time(now := first_seen.setdefault(job.token, time.time()))) is None:
            return None
        if hub.summary(name).fault:
            hub.pull(name)  # A partly fetched push must not look like a chain that is still going.
            if hub.jobs.find(name) != job:
                return start(plan_of)
        records = hub.machines.all()
        holder = job_health.holder_of(hub.live_chain(name), records)
        own_runs = [f"it runs on {machine} by itself" for machine in own_jobs.still_going_on(name, records, now)]
        if own_jobs.has_had(name, due, records):
            hub.jobs.store(rules.handling(replace(job, waiting=False, blocked=None), job.cursor(now) or 0, due))
            return None
        still_going = _is_held(hub, name) or bool(own_runs)
        held_by = holder.words if holder else next(iter(own_runs), None)
        turnout = rules.at_due_time(job, due, now, still_going=still_going, held_by=held_by)
        if turnout and turnout.starts:
            try:
                if needs_signature and not job.signature:
                    raise Unplannable(job_health.UNTRUSTED)
                if unheard := own_jobs.why_not_for_the_fleet(name, records, now):
                    raise Unplannable(unheard)
                plan = plan_of(job, {})
            except Unplannable as why:
                turnout = rules.Turnout(rules.blocked(replace(job, waiting=False), due, now, str(why)))
            else:
                write_chain(hub, turnout.job, plan, scheduled=turnout.starts)
                return turnout
        # Machines may word one cause differently, so a new wording alone is worth no push.
        if turnout and (not job.blocked or replace(turnout.job, blocked=job.blocked) != job):
            hub.jobs.store(turnout.job)
        return turnout

    return decide(hub, start, find, vet, tolerant=True)


def _is_held(hub: Hub, name: str) -> bool:
    return hub.summary(name).is_still_going and hub.chain(name).holds_its_job()


class Unplannable(Exception):
    """Says why a job gives no chain that this machine may start."""


class _NotExpanded(Exception):
    """Makes `decide` release the lock, and expand the job that a decision has asked for."""

    def __init__(self, job: Job, given: Mapping[str, str]) -> None:
        self.job, self.given = job, given


def decide(
    hub: Hub, decision: Callable[[PlanOf], T], find: Finder, vet: Vet = _any_plan, *, tolerant: bool = False
) -> T:
    """Run a decision under the hub's lock, but expand the job outside it.

    Expanding may fetch a slow board, and the clone's claims cannot be renewed while the lock is held.
    If it is `tolerant`, a failure to expand reaches the decision as `Unplannable`.
    """
    plans: dict[object, Plan | Unplannable] = {}

    def version(job: Job, given: Mapping[str, str]) -> object:
        return job.definition, job.sequence, hub.header(job.name).id, *given.items()

    def plan_of(job: Job, given: Mapping[str, str]) -> Plan:
        if version(job, given) not in plans:
            raise _NotExpanded(job, given)
        if isinstance(plan := plans[version(job, given)], Unplannable):
            raise plan
        return plan

    while True:
        try:
            return hub.decide(lambda: decision(plan_of), pull=False)
        except _NotExpanded as wanted:
            job, given = wanted.job, wanted.given
        key = version(job, given)  # Read the version first, since expanding may pull.
        try:
            vet(job, plan := job_plans.plan_of(job, given, find))
            plans[key] = plan
        except KarrError as error:
            if not tolerant:
                raise
            plans[key] = Unplannable(storable(str(error).partition("\n")[0]))


def write_chain(
    hub: Hub,
    job: Job,
    plan: Plan,
    *,
    by: str | None = None,
    scheduled: int | None = None,
    start: Start | None = None,
    along: Changes = NOTHING,
) -> str:
    """Write the job's next chain: for a person, for a `scheduled` time, or for a `start` that leaves the queue.

    The job's ref is rewritten too, so a start from a stale view loses the race.
    """
    header, steps = replacing.new_chain(job.name, plan)
    header = replace(header, paused=job.paused, trigger="manual", by=by)
    if scheduled:
        header = replace(header, trigger="schedule", scheduled=stamps.stamp(scheduled))
    else:
        job = rules.started_by_hand(job, time.time())
    if start:
        header = replace(header, by=start.by, start=start.for_header)
        job = replace(job, queue=job.queue.beginning(start, str(header.id)))
    writes = hub.jobs.writes(job_results.up_to_date(hub, job))
    guards = queue_writes.guards_of_callers([start] if start else [])
    return replacing.replace_chain(hub, header, steps, {**writes, **along}, guards).id
