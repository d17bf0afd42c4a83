"""Reads from the hub what has become of a queued start, whose turn it is, and which starts are still wanted."""

from ..model import own_jobs
from ..model.chain import Chain
from ..model.job import Job
from ..model.running import calls
from ..model.running.calls import Standing
from ..model.start_queue import Ending, Start
from ..model.step import Step, StepAddress
from . import waits
from .hub import Hub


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
    if not start or hub.in_refs(job.name).holds_its_job() or waits.has_held_back_results(hub, job.name):
        return None
    if own_jobs.still_going_on(job.name, hub.machines.all(), now):  # The job has had `each_machine` until lately.
        return None
    return None if start.caller and calls.why_unwanted(start, hub.stored_step(caller_of(start))) else start


def unwanted(hub: Hub, job: Job) -> list[tuple[Start, str]]:
    """Return each waiting start whose caller was cancelled or has gone, with the reason."""
    called = (start for start in job.queue.waiting if start.caller)
    found = ((start, calls.why_unwanted(start, hub.stored_step(caller_of(start)))) for start in called)
    return [(start, why) for start, why in found if why]


def awaited(hub: Hub) -> set[str]:
    """Return the tokens of the starts that any step has not seen to succeed, and that it may thus look for."""
    steps = (chain.steps[id] for chain in hub.live_chains() for id in chain.progress.calls)
    return {step.call.token for step in steps if step.call.basis}


def ending_of(chain: Chain) -> tuple[Ending, str | None]:
    """Say how a called chain counts for its caller. Only a chain that is done gets folded."""
    return ("done", None) if chain.header.folded else calls.ending_of(chain)


def caller_of(start: Start) -> StepAddress:
    """Return the address of the step that has queued a start."""
    return StepAddress(start.caller.name, start.caller.step)


def _ended(chain: Chain) -> tuple[calls.Phase, str | None, str | None]:
    ending, detail = ending_of(chain)
    return ending, chain.id, detail
