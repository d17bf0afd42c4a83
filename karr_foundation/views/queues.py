"""Shows a job's queue, and the links between a calling step and the chain that it has called."""

import time
from typing import TYPE_CHECKING, Any

from ..hub import starts
from ..hub.hub import Hub
from ..model.chain import Header
from ..model.job import Job
from ..model.reporting import queue_health
from ..model.reporting.reasons import Reason
from ..model.start_queue import Start
from ..model.step import Step

if TYPE_CHECKING:
    from ..execution.queued_starts import Queued


def why_waiting(hub: Hub, job: Job, start: Start) -> Reason:
    return queue_health.why_not_begun(job, start, hub.live_chain(job.name), time.time())


def lately_dropped(job: Job) -> list[Start]:
    return [start for start in job.queue.past if start.dropped]


def called_chain(hub: Hub, step: Step) -> str | None:
    """Return the id of the chain that a step has called, once that has begun."""
    if step.is_calling:
        return starts.of_call(hub, step).chain
    return step.result.outputs.get("chain") if step.traits.calls_job else None


def plain(start: Start) -> dict[str, Any]:
    """Return a waiting start as `--json` and the library give it."""
    about = {"start": start.number, "queued": start.queued, "by": start.by, "key": start.key}
    return about | {"params": dict(start.params), "caller": _caller(start)}


def of_header(header: Header) -> dict[str, Any]:
    """Return the keys with which a chain's JSON names its start and its caller."""
    return {"start": header.start.number or None, "caller": _caller(header.start)}


def of_queued(name: str, queued: "Queued") -> dict[str, Any]:
    """Return what `job start --queue --json` prints."""
    start, replaced = queued.start, queued.replaced.number if queued.replaced else None
    return {"name": name, "start": start.number, "chain": start.chain, "ahead": queued.ahead, "replaced": replaced}


def _caller(start: Start) -> dict[str, Any] | None:
    caller = start.caller
    return {"name": caller.name or None, "chain": caller.chain, "step": caller.step} if caller else None
