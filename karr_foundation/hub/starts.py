"""Follows a queued start through the hub, and prepares the writes that its job's queue needs."""

import time
from collections.abc import Iterable, Sequence

from ..errors import LostRace
from ..git.namespace import Changes
from ..model import own_jobs
from ..model.chain import Chain
from ..model.job import Job
from ..model.record import NOTHING, replace
from ..model.reporting.alerts import chain_alerts, dropped_starts_alert
from ..model.running import calls
from ..model.running.calls import Standing
from ..model.start_queue import Ending, Start
from ..model.step import Step, StepAddress
from . import notices, waits
from .hub import Hub
from .layout import header_ref, job_ref, read_job, step_ref


def standing(hub: Hub, name: str, wanted: Start) -> Standing:
    """Find out what has become of the start with `wanted`'s token: from its chain, its job, or else the history.

    A fetch may have only a part of a push, so "missing" holds only once a further pull shows it too.
    """
    job, present = hub.jobs.find(name), hub.in_refs(name)
    known = job.queue.find(wanted.token) if job else None
    start = known or wanted

    def is_its(chain_id: str | None, token: str) -> bool:
        return token == start.token or (chain_id is not None and chain_id == start.chain)

    if is_its(present.id, present.header.start.token):
        if present.is_still_going():
            return Standing(name, start, "going", present.id)
        return Standing(name, start, *_ended(present))
    if start.dropped:
        return Standing(name, start, "dropped", detail=start.dropped)
    if start.ending:
        return Standing(name, start, start.ending, start.chain, start.detail)
    if known and not known.chain:
        return Standing(name, start, "waiting")
    for entry in hub.history.all_entries(name):
        if is_its(entry.header.id, entry.header.start.token):
            return Standing(name, start, *_ended(hub.history.chain(entry)))
    if present.fault or name in hub.jobs.broken():
        return Standing(name, start, "going" if start.chain else "waiting", start.chain)
    why = "its chain is not in the history" if start.chain else "the job has no record of it, as after its removal"
    return Standing(name, start, "missing", start.chain, why if job else "the job was removed")


def of_call(hub: Hub, step: Step) -> Standing:
    """Find out what has become of the start that a step has queued last."""
    return standing(hub, step.job, Start(number=step.call.number, token=step.call.token))


def whose_turn(hub: Hub, job: Job, now: float) -> Start | None:
    """Return the waiting start that is to begin now, if there is one."""
    start = job.next_start(now)
    if not start or hub.in_refs(job.name).is_still_going() or waits.has_held_back_results(hub, job.name):
        return None
    if own_jobs.still_going_on(job.name, hub.machines.all(), now):  # The job has had `each_machine` until lately.
        return None
    return None if start.caller and calls.why_unwanted(start, hub.stored_step(_address(start))) else start


def unwanted(hub: Hub, job: Job) -> list[tuple[Start, str]]:
    """Return each waiting start whose caller was cancelled or has gone, with the reason."""
    called = (start for start in job.queue.waiting if start.caller)
    found = ((start, calls.why_unwanted(start, hub.stored_step(_address(start)))) for start in called)
    return [(start, why) for start, why in found if why]


def with_start(hub: Hub, job: Job, start: Start) -> Job:
    """Return the job with a further waiting start."""
    return replace(job, queue=job.queue.adding(start).trimmed(awaited(hub)))


def awaited(hub: Hub) -> set[str]:
    """Return the tokens of the starts that any step has not seen to succeed, and that it may thus look for."""
    steps = (chain.steps[id] for chain in hub.live_chains() for id in chain.progress.calls)
    return {step.call.token for step in steps if step.call.basis}


def queueing(hub: Hub, step: Step, start: Start) -> dict[str, bytes | None]:
    """Return the writes that go with the marking of a calling step, or raise LostRace if its job has changed."""
    job = hub.jobs.find(step.job)
    if not job or job.queue.count + 1 != step.call.number or job.queue.why_no_room(start):
        raise LostRace(f"the queue of the job {step.job} has changed")
    return hub.jobs.writes(with_start(hub, job, start))


def guards_of_call(step: Step) -> list[str]:
    """Return the refs that must not have moved for a decision on a step to hold, if it calls a job."""
    return [job_ref(step.job), header_ref(step.job)] if step.traits.calls_job else []


def guards_of_callers(starts: Iterable[Start]) -> list[str]:
    """Return the refs of the steps that have queued these starts, which a cancel rewrites."""
    return [step_ref(*_address(start)) for start in starts if start.caller]


def drop(hub: Hub, job: Job, dropped: Sequence[tuple[Start, str]], what: str | None = None) -> None:
    """Publish that somebody no longer wants these waiting starts, each with the reason. `what` is as for `publish`."""
    queue = job.queue
    for start, why in dropped:
        queue = queue.dropping(start, why)
    hub.jobs.store(replace(job, queue=queue), what, guards=guards_of_callers(start for start, _ in dropped))


def give_up(hub: Hub, job: Job, start: Start, why: str) -> None:
    """Publish that a start cannot begin, with a notice for every machine's `notify`."""
    alert = dropped_starts_alert(job.name, hub.header(job.name).id, [start], why)
    hub.jobs.store(replace(job, queue=job.queue.dropping(start, why)), along=notices.adding(hub, alert))


def notice_of_failure(hub: Hub, name: str) -> Changes:
    """Return the write that keeps the alert for a job's failed chain, which a waiting start is about to replace.

    Nobody may have seen that failure yet, and a long queue can push its chain out of the history. A caller tells of it.
    """
    chain = hub.in_refs(name)
    found = {} if chain.header.start.caller or chain.header.folded else chain_alerts(chain, time.time())
    failures = [(key, alert) for key, alert in found.items() if alert.event in ("step_failed", "step_stale")]
    of_work = [(key, alert) for key, alert in failures if not _is_beside_the_point(chain.steps.get(alert.step or ""))]
    return notices.keeping(hub, *(of_work or failures)[0]) if chain.state() == "failed" and failures else {}


def notices_of_lost_jobs(hub: Hub, copies: Iterable[Job]) -> Changes:
    """Return the write that tells of the waiting starts in the copies of jobs that have gone without a word."""
    why = "the job is gone from the hub"
    alerts = [dropped_starts_alert(job.name, None, job.queue.waiting, why) for job in copies if job.queue.first]
    return notices.adding(hub, *alerts) if alerts else {}


def with_outcome(hub: Hub, before: Chain, along: Changes = NOTHING) -> Changes:
    """Add to `along` the write that keeps how a queued start's chain has ended, as that chain is being replaced."""
    if not before.name:
        return along
    written = along.get(job_ref(before.name))
    job = read_job(written, before.name) if isinstance(written, bytes) else hub.jobs.find(before.name)
    if not (job and any(start.chain == before.id for start in job.queue.past if start.chain)):
        return along
    return {**along, **hub.jobs.writes(replace(job, queue=job.queue.with_outcome(before.id, *_ending_of(before))))}


def _is_beside_the_point(step: Step | None) -> bool:
    return step is not None and (step.is_group or step.is_excused)


def _ending_of(chain: Chain) -> tuple[Ending, str | None]:
    return ("done", None) if chain.header.folded else calls.ending_of(chain)


def _ended(chain: Chain) -> tuple[calls.Phase, str | None, str | None]:
    ending, detail = _ending_of(chain)
    return ending, chain.id, detail


def _address(start: Start) -> StepAddress:
    return StepAddress(start.caller.name, start.caller.step)
