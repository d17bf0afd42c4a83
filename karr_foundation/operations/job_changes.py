"""Signs and publishes changes to jobs, with their events. `job add`, `job sync` and `job remove` share this."""

import time
from collections.abc import Collection, Sequence

from ..errors import KarrError
from ..git.namespace import Changes
from ..hub import notices, replacing
from ..hub.hub import Hub
from ..machine.trust import Signer
from ..model import job as rules
from ..model import stamps
from ..model.job import Job
from ..model.job_changes import JobChange
from ..model.planning import job_calls, sizes
from ..model.record import NOTHING, replace
from ..model.reporting.alerts import Alert, dropped_starts_alert, job_changed_alerts
from ..model.rescheduling import Rescheduled, rescheduled
from ..model.words import plural
from . import own_jobs
from .actor import Actor


def signed(hub: Hub, jobs: Sequence[Job], signer: Signer) -> list[Job]:
    """Sign jobs, each with a sequence above its predecessor's. This may wait for a passphrase, so hold no lock."""
    numbered = []
    for job in jobs:
        if why := sizes.why_unstorable({"document": job.document}):
            raise KarrError(f"each chain of the signed job {job.name} stores the whole file, and {why}")
        earlier = (hub.jobs.find(job.name), hub.header(job.name))
        numbered.append(
            replace(job, sequence=stamps.next_sequence(time.time(), *(one.sequence for one in earlier if one)))
        )
    signatures = signer.sign([rules.signed_text(job.name, job.document, job.sequence, job.source) for job in numbered])
    return [replace(job, signature=signature) for job, signature in zip(numbered, signatures, strict=True)]


class JobUpdate:
    """Stores some jobs and removes others, all or none. Make it anew whenever the view of the hub has changed."""

    def __init__(self, actor: Actor, stored: Sequence[Job], removed: Sequence[str] = ()) -> None:
        self._actor, hub = actor, actor.hub
        replacing.check_names(hub, [job.name for job in stored])
        by = None if actor.dry_run else actor.person
        self._scheduled = [_scheduled(hub, replace(job, by=by)) for job in stored]
        self._unreadable = sorted(hub.jobs.broken().keys() & {job.name for job in stored})
        self.changes = [JobChange(one.job.name, hub.jobs.find(one.job.name), one.job) for one in self._scheduled]
        gone = (hub.jobs.find(name) or hub.jobs.copy_of_unreadable(name) for name in removed)
        self._with_starts = [job for job in gone if job and job.queue.first]
        self.changes += [JobChange(name, hub.jobs.find(name), None) for name in removed]

    def publish(self, what: str, along: Changes = NOTHING, kept: Collection[str] = ()) -> None:
        """Make the one push, provided that the jobs named in `kept` have not changed. Call it within `Hub.decide`."""
        hub, changes = self._actor.hub, self.changes
        if alerts := [*job_changed_alerts(changes, self._actor.person or self._actor.name), *self._dropped_starts()]:
            along = {**along, **notices.adding(hub, *alerts)}
        stored, removed = [one.after for one in changes if one.after], [one.name for one in changes if not one.after]
        hub.jobs.change(stored, removed, along=along, kept=kept, what=what)

    def warn_of_losses(self) -> None:
        """Name the unreadable jobs that are replaced, the dropped times and starts, and who has yet to hear."""
        own_jobs.warn_of_unheard(self._actor, self.changes)
        for job in self._with_starts:
            self._actor.warn(f"removing the job {job.name} drops {plural(len(job.queue.waiting), 'waiting start')}")
        for job, _ in self._scheduled:
            for warning in job_calls.unfit_starts(job):
                self._actor.warn(warning)
        for name in self._unreadable:
            self._actor.warn(f"the stored job {name} was unreadable, so it begins afresh and may have lost a pause")
        for job, dropped in self._scheduled:
            if dropped:
                when = f"{job.schedule.local(dropped)} was due and had not started"
                self._actor.warn(f"job {job.name}: {when}; the new schedule misses it. `job start` runs the job now")

    def _dropped_starts(self) -> list[Alert]:
        """Return an alert for each job that is removed while starts wait in its queue."""
        why = f"the job was removed by {self._actor.name}"
        return [dropped_starts_alert(job.name, None, job.queue.waiting, why) for job in self._with_starts]


def _scheduled(hub: Hub, job: Job) -> Rescheduled:
    """Return the job as the successor of the one that it replaces, or else with any known pause and queue."""
    if before := hub.jobs.find(job.name):
        return rescheduled(before, job, time.time())
    copy = hub.jobs.copy_of_unreadable(job.name) or job
    job = replace(job, paused=hub.header(job.name).paused or copy.paused, queue=copy.queue)
    return Rescheduled(rules.from_now_on(job, time.time()))
