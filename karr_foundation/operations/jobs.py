"""Adds, removes and starts jobs. A scheduled time is claimed in the same push that writes its chain."""

import time
from collections.abc import Callable, Mapping

from ..errors import KarrError
from ..hub import replacing
from ..hub.hub import Hub
from ..hub.layout import job_ref
from ..model import job as rules
from ..model import stamps
from ..model.job import Job
from ..model.planning import job_plans, sizes
from ..model.planning.fan_out import Finder
from ..model.planning.plan import Plan
from ..model.record import replace
from ..model.words import listed


def add(hub: Hub, job: Job, sign: Callable[[bytes], str] | None = None) -> Job:
    """Store a job in place of any of its name, and return it as stored. Its place in an unchanged schedule stays."""
    job = replace(job, by=hub.repository.person)
    if sign:  # Signing may wait for a passphrase, so it happens outside the lock.
        if why := sizes.why_unstorable({"document": job.document}):
            raise KarrError(f"each chain of the signed job {job.name} stores the whole file, and {why}")
        hub.pull()
        earlier = (hub.jobs.find(job.name), hub.glance(job.name).header)
        job = replace(job, sequence=replacing.next_sequence(*(record.sequence for record in earlier if record)))
        job = replace(job, signature=sign(rules.signed_text(job.name, job.document, job.sequence)))

    def write() -> Job:
        replacing.check_name(hub, job.name)
        stored = placed(hub, job)
        writes = hub.jobs.writes(stored)
        hub.refs.publish(writes, witnesses=writes, what=f"the job {job.name}")
        return stored

    return hub.refs.decide(write)


def placed(hub: Hub, job: Job) -> Job:
    """Return a new job with its place in the schedule, and with any pause of its name."""
    before = hub.jobs.find(job.name)
    if before is None:
        return rules.from_now_on(replace(job, paused=hub.glance(job.name).header.paused), time.time())
    job = replace(job, added=before.added, paused=before.paused, handled=before.handled, passed_over=before.passed_over)
    if job.schedule == before.schedule and before.cursor(time.time() + rules.CLOCK_SLACK) is not None:
        return replace(job, waiting=before.waiting)
    return rules.from_now_on(job, time.time())


def remove(hub: Hub, name: str) -> None:
    """Remove a job, readable or not. Its chain and its history stay."""

    def write() -> None:
        if job_ref(name) not in hub.refs.refs:
            hub.jobs.existing(name)
        hub.refs.publish({job_ref(name): None}, what=f"the removal of the job {name}")

    hub.refs.decide(write)


def start(hub: Hub, name: str, given: Mapping[str, str], find: Finder, after: str | None = None) -> str:
    """Start a job now, and return its chain's id.

    `after` is the id of its last chain as the person saw it, or empty for none. A form that is sent twice starts one.
    """

    def write() -> str:
        job, chain = hub.jobs.existing(name), hub.glance(name)
        if after not in (None, chain.id or ""):
            raise KarrError(f"the job {name} has been started since you looked, as {chain.label}")
        if lost := [step.id for step in chain.having("failed") if step.may_be_running]:
            raise KarrError(
                f"{chain.label} has lost {listed(lost)}, which may still be running. Retry or skip it first"
            )
        if chain.is_still_going():
            raise KarrError(f"{chain.label} is still going. Wait for it, or cancel its steps")
        return _write_chain(hub, job, job_plans.plan_of(job, given, find), None)

    return hub.refs.decide(write)


def deal_with_due_time(hub: Hub, name: str, find: Finder) -> rules.Turnout | None:
    """Start, skip or pass over a job's due time, unless another machine has. A lost race is decided again."""

    def write() -> rules.Turnout | None:
        job, now = hub.jobs.find(name), time.time()
        if not job or (due := job.due_time(now)) is None:
            return None
        if hub.glance(name).fault:
            hub.pull(name)  # Half a push must not pass for a chain that is still going.
            if hub.jobs.find(name) != job:
                return write()
        turnout = rules.at_due_time(job, due, now, still_going=hub.glance(name).is_still_going())
        if turnout and turnout.starts:
            _write_chain(hub, turnout.job, job_plans.plan_of(job, {}, find), turnout.starts)
        elif turnout:
            writes = hub.jobs.writes(turnout.job)
            hub.refs.publish(writes, witnesses=writes)
        return turnout

    return hub.refs.decide(write, pull=False)


def _write_chain(hub: Hub, job: Job, plan: Plan, scheduled: int | None) -> str:
    """Write the job's next chain. The job is rewritten too, so that a start on an old view of it loses."""
    header, steps = replacing.new_chain(job.name, plan)
    header = replace(header, paused=job.paused, trigger="manual", by=hub.repository.person)
    if scheduled:
        header = replace(header, trigger="schedule", scheduled=stamps.stamp(scheduled), by=None)
    return replacing.replace_chain(hub, header, steps, hub.jobs.writes(job)).id
