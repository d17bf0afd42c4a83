"""Adds, removes and starts jobs."""

import time
from collections.abc import Mapping, Sequence

from ..documents.reader import Document
from ..errors import KarrError
from ..execution import job_starts
from ..machine.trust import Signer
from ..model.audit_entry import AuditEntry
from ..model.chain import Chain
from ..model.job import Job
from ..model.job_changes import JobChange
from ..model.job_requests import JobRequest
from ..model.planning import job_checks, job_plans, parameters
from ..model.planning.job_checks import CheckedJob
from ..model.words import assignments
from . import job_changes, own_jobs, prospects
from .actor import Actor
from .job_changes import JobUpdate


def check(actor: Actor, document: Document) -> list[CheckedJob]:
    """Check each job of a file, and report the warnings. Items that are not known yet are placeholders in the plans."""
    actor.check_allowed("job add")
    if not (checked := job_checks.jobs_in([document], time.time())):
        raise KarrError(document.message(("jobs",), "the file holds no job"))
    for warning in dict.fromkeys(warning for one in checked for warning in one.plan.warnings):
        actor.warn(warning)
    return checked


def add(actor: Actor, checked: Sequence[CheckedJob], signer: Signer | None = None) -> list[JobChange]:
    """Store jobs in place of any of their names, all or none, and say what has changed. A dry run only says it."""
    hub, jobs = actor.begin("job add", recover=False), [one.job for one in checked]
    if actor.dry_run:
        update = JobUpdate(actor, jobs)
    else:
        if signer:
            hub.pull()
            jobs = job_changes.signed(hub, jobs, signer)

        def write() -> None:
            nonlocal update
            update = JobUpdate(actor, jobs)
            update.publish(f"the job {jobs[0].name}" if len(jobs) == 1 else f"the change of {len(jobs)} jobs")

        with actor.audited(lambda: [_entry("job add", one) for one in update.changes if one.kind != "same"]):
            hub.decide(write)
    update.warn_of_losses()
    for change in update.changes:
        if change.before and change.before.set_name is not None:
            actor.warn(
                f"the job {change.name} came from `job sync`, in the set {change.before.set_name}. `job add` gives it "
                "no source, so its steps lack that folder's scripts until the next sync takes it back"
            )
    prospects.warn_of_jobs(actor, checked, signed=signer is not None)
    return update.changes


def remove(actor: Actor, name: str) -> Chain | None:
    """Remove a job, readable or not. Its queue goes; its chain and history stay. Returns that chain, if it is going."""
    hub = actor.begin("job remove", recover=False)
    update: JobUpdate

    def write() -> None:
        nonlocal update
        update = JobUpdate(actor, [], [name])
        update.publish(f"the removal of the job {name}")

    with actor.audited(lambda: [_entry("job remove", update.changes[0])]):
        hub.decide(write)
    update.warn_of_losses()
    if (job := update.changes[0].before) and job.set_name is not None:
        actor.warn(f"the next `job sync` of the set {job.set_name} adds the job again, unless it has left the folder")
    return still_going(actor, name)


def still_going(actor: Actor, name: str) -> Chain | None:
    """Return the chain of a removed job, if that is still going."""
    return chain if (chain := actor.hub.live_chain(name)) and chain.is_still_going() else None


def require_parameters(job: Job, seen: str | None) -> None:
    """Refuse a form that was filled in from other parameters than the job now has. `seen` is their version, or None."""
    if seen is not None and seen != parameters.version(job_plans.parameters_of(job)):
        raise KarrError(f"the parameters of the job {job.name} have changed since you looked; check each value")


def start(
    actor: Actor,
    name: str,
    given: Mapping[str, str],
    after: str | None = None,
    on: str | None = None,
    seen: str | None = None,
) -> str | JobRequest:
    """Start a job now, and return its chain's id. For a job with `each_machine`, ask its machines or the one `on`.

    `after` is the expected id of its last chain, or "" for no chain. It keeps a resent form from starting a second.
    `seen` is as for `require_parameters`.
    """
    hub = actor.begin("job start")
    hub.pull()
    require_parameters(job := hub.jobs.existing(name), seen)
    if on is not None or job.each_machine:
        return own_jobs.start(actor, name, given, on)

    def entries() -> list[AuditEntry]:
        source = hub.jobs.existing(name).source
        detail = "started" + (f" from commit {source.commit}" if source else "")
        return [AuditEntry(action="job start", name=name, detail=detail, input=assignments(given))]

    with actor.audited(entries):
        return job_starts.by_hand(hub, name, given, actor.finder(name), actor.person, after)


def _entry(action: str, change: JobChange) -> AuditEntry:
    before, after = change.documents
    return AuditEntry(action=action, name=change.name, detail=change.words, before=before, after=after)
