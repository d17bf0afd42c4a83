"""Reads from the hub why a start or a calling step waits, and since when."""

from ..model import stamps
from ..model.chain import Chain
from ..model.job import CLOCK_SLACK, Job
from ..model.reporting import chain_health, queue_health
from ..model.reporting.reasons import Reason
from ..model.start_queue import Start
from ..model.step import Step
from . import starts
from .hub import Hub
from .layout import header_ref


def of_step(hub: Hub, chain: Chain, step: Step, now: float) -> Reason | None:
    """Explain a step that waits for its start, or for room in its job's queue. Any other step gives None."""
    if not step.traits.calls_job:
        return None
    job = hub.jobs.find(step.job)
    if step.is_calling:
        return queue_health.why_calling(step, starts.of_call(hub, step), job, hub.live_chain(step.job), now)
    if job and step.id in chain.progress.ready and (why := job.queue.why_no_room(Start())):
        fix, heading = ("job", "show", job.name), queue_health.TO_SEE_THE_CALLED
        return Reason(f"ready, but the queue of the job {job.name} is full: {why}", fix, heading=heading, in_line=True)
    return None


def last_move(hub: Hub, name: str, job: Job | None, now: float) -> int:
    """Return when a job last started, was steered, or had a step end. Times from a fast clock are left out."""
    chain = hub.live_chain(name)
    times = [
        *hub.refs.written_at([header_ref(name)]).values(),
        chain_health.last_change(chain, (), (), now) if chain else 0,
    ]
    if job:
        times += [job.cursor(now) or 0, stamps.seconds(job.queue.first and job.queue.first.queued) or 0]
    return max((time for time in times if time <= now + CLOCK_SLACK), default=0)
