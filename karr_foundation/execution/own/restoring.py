"""Takes in what a machine has published of its own jobs, in case its disk was restored or its clone is new."""

import contextlib
import time

from ...errors import GitError
from ...hub import own_hubs, revising
from ...hub.hub import Hub
from ...model import job as job_rules
from ...model import own_jobs
from ...model.job import Job
from ...model.job_requests import Answer
from ...model.own_summary import OwnSummary, Summaries
from ...model.record import replace
from ...model.running import attempt
from ...model.running.attempt import Outcome
from ...model.steering import revisions
from ...model.steering.revisions import Revision
from ..context import MachineContext
from . import summaries

_UNKNOWN = "this machine has lost what it knew of the chain, as after a restore, so it may or may not have run"


def take_in(own: MachineContext, real: Hub, published: Summaries) -> None:
    """Add the times, answers and chains that the machine's record shows and its own hub lacks."""
    hub = own.hub
    with hub.alone():
        ahead = [name for name, theirs in published.items() if own_jobs.is_ahead(theirs, _known(own, name))]
    with contextlib.closing(own_hubs.as_published(real, own.config.name)) as results:
        try:
            if ahead:
                results.pull()
        except GitError as error:
            own.warn(f"the history of this machine's own jobs cannot be fetched, and begins anew: {error}")
        with hub.alone():
            _take_answers(hub, published)
            for name in (name for name in ahead if own_jobs.is_ahead(published[name], _known(own, name))):
                if results.header(name).id == published[name].newest.id:
                    own_hubs.take_chains(hub, results, name)
                _give_up(hub, name)
            for job in hub.jobs.all():
                after = _with_times(job, published.get(job.name), own.config.heartbeat, was_restored=bool(ahead))
                if after != job:
                    hub.jobs.store(after)


def _known(own: MachineContext, name: str) -> OwnSummary:
    job = own.hub.jobs.find(name)
    return summaries.of_runs(own, job, OwnSummary()) if job else OwnSummary()


def _take_answers(hub: Hub, published: Summaries) -> None:
    known = own_hubs.answers(hub)
    theirs = {id: Answer.of(fields) for one in published.values() for id, fields in one.answers.items()}
    if theirs.keys() - known.keys():
        own_hubs.store_answers(hub, {id: replace(answer, state=None) for id, answer in theirs.items()} | known)


def _with_times(job: Job, published: OwnSummary | None, heartbeat: float, *, was_restored: bool) -> Job:
    """Mark the published times as dealt with. A frequent job may have run since, so it starts none late."""
    for first, last in published.handled if published else ():
        if not any(start <= first and last <= end for start, end in job.handled):
            job = job_rules.handling(job, first, last)
    now = time.time()
    return job_rules.from_now_on(job, now) if was_restored and not own_jobs.is_rare(job, now, heartbeat) else job


def _give_up(hub: Hub, name: str) -> None:
    """Fail what is left of a chain, since the machine may have gone on with it after the state that it now has."""
    if not ((chain := hub.live_chain(name)) and chain.is_still_going() and not chain.fault):
        return
    now, pending = time.time(), [step.id for step in chain.having("pending")]
    cancelled = revisions.cancel(chain, pending, "its machine", now).steps
    steps = [
        step if step.is_group else replace(step, result=replace(step.result, detail=_UNKNOWN)) for step in cancelled
    ]
    steps = [step for step in steps if step.state != "running"]
    steps += [attempt.settled(step, Outcome("failed", _UNKNOWN), "", now) for step in chain.having("running")]
    revising.store_revision(hub, chain, Revision(steps), "cancel", "its machine")
