"""Steps that call a job. A ready one queues a start; `execution/open_calls.py` then sees it to its end."""

import time

from ...errors import KarrError
from ...hub import starts
from ...hub.hub import Hub
from ...model import stamps
from ...model.planning import job_calls
from ...model.running import calls
from ...model.running.attempt import Outcome
from ...model.start_queue import Caller, Start
from ...model.step import Call
from . import facts
from .decisions import CallJob, Decision, Defer, Finish, GoStale, ReadyStep


def consider(ready: ReadyStep) -> Decision:
    """Queue a start of the step's job, or rejoin the last one. A call that could never begin fails with the cause."""
    machine, chain, step, _, _ = ready
    if failure := facts.precheck_failure_without_command(ready):
        return GoStale(failure)
    hub, caller = machine.hub, Caller(name=chain.name, chain=str(chain.id), step=step.id)
    last = starts.of_call(hub, step) if step.call else None
    try:
        basis = calls.basis_of(chain, step, values := calls.values_for(chain, step))
        if last and calls.may_rejoin(step, basis, last):
            return CallJob(step.call, None)
        job = hub.jobs.existing(step.job)
        start = Start(token=stamps.token(), queued=stamps.stamp(time.time()), params=values, caller=caller)
        job_calls.check_start(job, start)
        if hub.jobs.find(chain.name):
            calls.refuse_cycle(chain.name, job.name, lambda name: _called_by(hub, name))
    except KarrError as error:
        return Finish(Outcome("failed", str(error)))
    if why := job.queue.why_no_room(start):
        return Defer(f"the queue of the job {job.name} is full: {why}", "left pending", topic="queue")
    has_begun = step.call.has_begun or bool(last and last.chain)
    return CallJob(Call(number=job.queue.count + 1, token=start.token, basis=basis, has_begun=has_begun), start)


def _called_by(hub: Hub, name: str) -> set[str]:
    """Return the jobs that a job calls, and those that its present chain, of an older document, has yet to call."""
    job, chain = hub.jobs.find(name), hub.live_chain(name)
    steps = [chain.steps[id] for id in chain.progress.calls] if chain and chain.is_still_going() else []
    unfinished = {step.job for step in steps if step.state in ("pending", "running")}
    return {*job_calls.called_by(job), *unfinished} if job else set()
