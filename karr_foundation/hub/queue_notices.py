"""Prepares the notices that tell `notify` of what a queue has dropped or lost, or is about to replace."""

import time
from collections.abc import Iterable

from ..git.namespace import Changes
from ..model.chain import Header
from ..model.job import Job
from ..model.record import replace
from ..model.reporting.alerts import chain_alerts, dropped_starts_alert
from ..model.running import calls
from ..model.start_queue import Start
from ..model.step import Step
from . import notices, starts
from .hub import Hub


def of_dropped_start(hub: Hub, name: str, start: Start, why: str) -> Changes:
    """Return the write that tells of a start which cannot begin."""
    return notices.adding(hub, dropped_starts_alert(name, hub.header(name).id, [start], why))


def of_failure(hub: Hub, name: str) -> Changes:
    """Return the write that keeps the alert for a job's failed chain, which a waiting start is about to replace.

    Nobody may have seen that failure yet, and a long queue can push its chain out of the history.
    A caller that is still there tells of it instead.
    """
    chain = hub.in_refs(name)
    found = {} if chain.header.folded or _has_its_caller(hub, chain.header.start) else chain_alerts(chain, time.time())
    failures = [(key, alert) for key, alert in found.items() if alert.event in ("step_failed", "step_stale")]
    of_work = [(key, alert) for key, alert in failures if not _is_group_or_excused(chain.steps.get(alert.step or ""))]
    return notices.keeping(hub, *(of_work or failures)[0]) if chain.state() == "failed" and failures else {}


def of_lost_jobs(hub: Hub, copies: Iterable[Job]) -> Changes:
    """Return the write that tells of the waiting starts in the copies of jobs that have gone without a word."""
    why = "the job is gone from the hub"
    alerts = [dropped_starts_alert(job.name, None, job.queue.waiting, why) for job in copies if job.queue.first]
    return notices.adding(hub, *alerts) if alerts else {}


def tell_if_erased(hub: Hub, name: str, seen: Header) -> None:
    """Tell of a queued start whose chain this clone had `seen` before a rewind, unless the restore has kept that."""
    if not seen.start.token or starts.standing(hub, name, replace(seen.start, chain=seen.id)).phase != "missing":
        return
    why = f"the rewind has erased its chain {seen.id}, which may not have finished. Start it again if it is needed"
    alert = dropped_starts_alert(name, seen.id, [replace(seen.start, by=seen.by)], why)
    hub.refs.record(notices.adding(hub, alert))
    hub.warn(alert.message)


def _has_its_caller(hub: Hub, start: Start) -> bool:
    step = hub.stored_step(starts.caller_of(start)) if start.caller else None
    return step is not None and calls.is_caller_of(start, step)


def _is_group_or_excused(step: Step | None) -> bool:
    return step is not None and (step.is_group or step.is_excused)
