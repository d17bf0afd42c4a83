"""Adds, removes and starts jobs."""

import time
from collections.abc import Mapping

from ..documents.reader import Document
from ..errors import KarrError
from ..execution import job_starts
from ..hub import replacing
from ..hub.hub import Hub
from ..model import job as rules
from ..model.chain import Chain
from ..model.job import Job
from ..model.planning import job_plans, sizes
from ..model.planning.plan import Plan
from ..model.record import replace
from ..model.rescheduling import Rescheduled, rescheduled
from . import prospects
from .actor import Actor, Sign


def check(actor: Actor, document: Document) -> tuple[Job, Plan]:
    """Check a document as a job, and report its warnings. Items that are not known yet are placeholders in the plan."""
    actor.check_allowed("job add")
    job, plan = job_plans.job_of(document, time.time())
    for warning in (*plan.warnings, *(document.message(*doubt) for doubt in job.schedule.doubts())):
        actor.warn(warning)
    return job, plan


def add(actor: Actor, job: Job, sign: Sign | None = None, plan: Plan | None = None) -> Job:
    """Store a job in place of any of its name, and return it as stored. A dry run only returns it.

    The `plan` from `check` saves expanding the job once more.
    """
    hub = actor.begin("job add", recover=False)

    def announced(scheduled: Rescheduled) -> Job:
        if scheduled.dropped:
            when = scheduled.job.schedule.local(scheduled.dropped)
            actor.warn(f"{when} was due and had not started; the new schedule misses it. `job start` runs the job now")
        prospects.warn_of_job(actor, scheduled.job, plan, signed=sign is not None)
        return scheduled.job

    if actor.dry_run:
        return announced(_scheduled(hub, job))
    job = replace(job, by=actor.person)
    if sign:  # Signing may wait for a passphrase, so it happens outside the lock.
        if why := sizes.why_unstorable({"document": job.document}):
            raise KarrError(f"each chain of the signed job {job.name} stores the whole file, and {why}")
        hub.pull()
        earlier = (hub.jobs.find(job.name), hub.header(job.name))
        job = replace(job, sequence=replacing.next_sequence(*(record.sequence for record in earlier if record)))
        job = replace(job, signature=sign(rules.signed_text(job.name, job.document, job.sequence)))

    def write() -> Rescheduled:
        replacing.check_name(hub, job.name)
        scheduled = _scheduled(hub, job)
        hub.jobs.store(scheduled.job, what=f"the job {job.name}")
        return scheduled

    return announced(hub.decide(write))


def remove(actor: Actor, name: str) -> Chain | None:
    """Remove a job, readable or not. Its chain and its history stay. Returns that chain, if it is still going."""
    hub = actor.begin("job remove", recover=False)
    hub.decide(lambda: hub.jobs.remove(name))
    return chain if (chain := hub.live_chain(name)) and chain.is_still_going() else None


def start(actor: Actor, name: str, given: Mapping[str, str], after: str | None = None) -> str:
    """Start a job now, and return its chain's id.

    `after` is the expected id of its last chain, or "" for no chain. It keeps a resent form from starting a second.
    """
    return job_starts.by_hand(actor.begin("job start"), name, given, actor.finder(name), actor.person, after)


def _scheduled(hub: Hub, job: Job) -> Rescheduled:
    """Return the job as the successor of the job that it replaces, or else with its chain's pause."""
    if before := hub.jobs.find(job.name):
        return rescheduled(before, job, time.time())
    return Rescheduled(rules.from_now_on(replace(job, paused=hub.header(job.name).paused), time.time()))
