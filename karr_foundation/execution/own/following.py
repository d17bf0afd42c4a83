"""Brings a machine's own hub into line with what its worker has heard from the real one."""

import functools
import time
from collections.abc import Mapping
from typing import NamedTuple

from ...hub import own_hubs, replacing, revising
from ...hub.hub import Hub
from ...machine.config import Config
from ...model import own_jobs, stamps
from ...model.job import Job
from ...model.record import replace
from ...model.steering import revisions
from ..context import MachineContext

_HISTORY_OUTLASTS_JOB = 14 * 86400


class Heard(NamedTuple):
    """All that the own hub needs of the real one. The worker's thread hands it over, so no view is shared."""

    config: Config
    jobs: Mapping[str, Job]
    """The jobs that are meant for this machine, by name."""
    unreadable: frozenset[str]
    sources: Mapping[str, str]
    """The commit that holds each of the jobs' trees."""
    pause: tuple[str | None, str | None]
    """Who has paused the machine, and until when."""
    is_pulled: bool
    """Whether the hub has answered since the worker began. Until then a request may have been carried out already."""


def heard_from(real: MachineContext, *, is_pulled: bool) -> Heard:
    """Return what the real hub's present view has for this machine."""
    hub, config = real.hub, real.config
    jobs = {job.name: job for job in hub.jobs.all() if config.runs_by_itself(job.each_machine)}
    for name in jobs.keys() & config.paused_jobs:
        jobs[name] = replace(jobs[name], paused=jobs[name].paused or own_jobs.config_pause(config.name))
    if is_pulled and (idle := sorted(config.paused_jobs - jobs.keys())):
        real.warn(own_jobs.pauses_nothing(idle))
    trees = {job.source.tree for job in jobs.values() if job.source}
    sources = {tree: commit for tree in trees if (commit := own_hubs.source_commit(hub, tree))}
    record = hub.machines.find(config.name)
    pause = (record.paused, record.paused_until) if record else (None, None)
    return Heard(config, jobs, frozenset(hub.jobs.broken()), sources, pause, is_pulled)


def follow(own: MachineContext, heard: Heard) -> None:
    """Store the jobs, their sources and the pauses as they were heard, and retire the jobs that have gone."""
    hub = own.hub

    def write() -> None:
        now = time.time()
        own_hubs.keep_sources(hub, heard.sources)
        before = {job.name: job for job in hub.jobs.all()}
        after = {name: own_jobs.following(before.get(name), job, now) for name, job in heard.jobs.items()}
        for name, job in ((name, job) for name, job in before.items() if name not in after):
            if name in heard.unreadable and not own_jobs.is_retired(job):  # It may have changed in any way.
                after[name] = replace(job, paused=job.paused or "an unreadable job in the hub")
            else:
                after[name] = own_jobs.retired(job, now)
        changed = [job for name, job in after.items() if job != before.get(name)]
        if (damaged := sorted(hub.jobs.broken().keys() - after.keys())) or changed:
            hub.jobs.change(changed, damaged, along={}, kept=(), what="the own jobs")
        for job in (job for job in after.values() if not own_jobs.is_retired(job)):
            _follow_pause(hub, job)

    hub.decide(write, pull=False)
    _follow_machine_pause(own, heard)


def tidy_retired(hub: Hub) -> None:
    """See the last chain of each retired job to its end, and drop the job with its history after two weeks."""
    jobs, now = {job.name: job for job in hub.jobs.all()}, time.time()
    for name in {*hub.names(), *hub.history.tips(), *jobs}:
        if (job := jobs.get(name)) and not own_jobs.is_retired(job):
            continue
        summary = hub.summary(name)
        since = stamps.seconds(job.added if job else summary.header.created) or 0
        if summary.is_still_going:
            hub.decide(functools.partial(_end_if_paused, hub, name), pull=False)
        elif now - since > _HISTORY_OUTLASTS_JOB:
            replacing.clear_chain(hub, name, None, forget=True)
            if job:
                hub.decide(functools.partial(hub.jobs.change, [], [name], along={}, kept=(), what=name), pull=False)


def _end_if_paused(hub: Hub, name: str) -> None:
    """Cancel the work of a paused chain that nobody can resume any more, and let its clean-ups run."""
    chain, who = hub.chain(name), "the removal of its paused job"
    if chain.paused and not (chain.fault or chain.having("running")):
        work = [step.id for step in chain.having("pending") if not (step.is_cleanup or step.member.group)]
        cancelled = revisions.cancel(chain, work, who, time.time())
        revising.store_revision(hub, chain, cancelled._replace(header=revisions.resume(chain).header), "cancel", who)


def _follow_pause(hub: Hub, job: Job) -> None:
    """Pause or resume a job's chain along with the job. The next chain would inherit a pause, even of a done one."""
    if (header := hub.header(job.name)) and (header.paused is None) != (job.paused is None):
        chain = hub.chain(job.name)
        if job.paused is None:
            revising.store_revision(hub, chain, revisions.resume(chain), "resume", "")
        else:
            revising.store_revision(hub, chain, revisions.pause(chain, job.paused), "pause", job.paused)


def _follow_machine_pause(own: MachineContext, heard: Heard) -> None:
    machines, name, (who, until) = own.hub.machines, own.config.name, heard.pause
    record = machines.find(name)
    if who is not None and (not record or (record.paused, record.paused_until) != heard.pause):
        machines.pause(name, who, stamps.seconds(until))
    elif who is None and record and record.paused is not None:
        machines.resume(name)
    for other in (other for other in machines.all() if other.name.casefold() != name.casefold()):
        machines.forget(other.name)  # The config has given the machine another name.
