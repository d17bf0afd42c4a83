"""Says why a queued start has not begun and why a calling step waits, and when that needs a person."""

from collections.abc import Mapping

from .. import stamps
from ..chain import Chain, label
from ..declines import Decline
from ..job import Job
from ..record import replace
from ..running.calls import Standing
from ..start_queue import Start
from ..step import Step
from ..words import plural
from . import alerts
from .findings import Finding, Findings
from .job_health import holder_of
from .reasons import Reason

TO_SEE_THE_CALLED = "To see the called job"


def why_not_begun(job: Job, start: Start, last: Chain | None, now: float) -> Reason:
    """Explain a waiting start. `last` is the job's last chain, unless that is folded."""
    of_job = ("--name", job.name)
    if (who := job.paused or (last.header.paused if last and last.is_still_going() else None)) is not None:
        return Reason(f"the job is paused by {who}", ("resume", *of_job), obstructed=True)
    count = job.queue.ahead_of(start)
    others = f"; {plural(count, 'other start')} {'is' if count == 1 else 'are'} ahead" if count else ""
    if last and last.holds_its_job():
        holder = holder_of(last)
        is_stuck = not holder or holder.step.state == "failed"
        text = f"{last.label} is still going: {holder.words if holder else last.fault}{others}"
        return Reason(text, ("status", *of_job), heading=TO_SEE_THE_CALLED, obstructed=is_stuck, in_line=not is_stuck)
    ahead = "a scheduled time" if not job.next_start(now) else "the first start" if count else "it"
    return Reason(f"no tick has begun {ahead} yet{others}", ("chain",))


def why_calling(step: Step, found: Standing, job: Job | None, last: Chain | None, now: float) -> Reason:
    """Explain a step that waits for its start. `job` is the one that it calls, and `last` as for `why_not_begun`."""
    cancelled = f"cancelled by {step.cancel}, and " if step.cancel else ""
    if not found.is_open or (step.cancel and found.phase == "waiting"):
        what = "about to end" if found.is_open else f"about to end, since {found.words}"
        return Reason(f"{cancelled}{what}; the next tick does that", ("chain",))
    if found.phase == "going":
        holder = holder_of(last)
        text = f"{cancelled}waiting for {label(step.job, found.chain)}" + (f", where {holder.words}" if holder else "")
        if last and last.paused:
            return Reason(text, ("resume", "--name", step.job), obstructed=True)
        return Reason(text, ("status", "--name", step.job), heading=TO_SEE_THE_CALLED, in_line=True)
    opening = f"waiting for start {found.start.number} of the job {step.job}"
    if not job:
        return Reason(f"{opening}, which cannot be read", ("job", "list"), obstructed=True)
    reason = why_not_begun(job, found.start, last, now)
    return reason._replace(text=f"{opening}: {reason.text}")


def blocked(
    job: Job, last: Chain | None, refusals: Mapping[str, Decline], since: int, is_late: bool, confirm_after: float
) -> Findings:
    """Return the finding for a queue that will not move by itself. A pause is a note of its own.

    `refusals` is what machines say of the job, by their names. Nothing has moved `since` then, which may be `is_late`.
    """
    if not (first := job.queue.first) or job.paused is not None:
        return {}
    reason, host = why_not_begun(job, first, last, since), None
    if reason.in_line:
        return {}
    if reason.obstructed:
        confirm_after = 0
    elif refusals:
        host, decline = next(iter(refusals.items()))
        reason = Reason(decline.why)
    elif is_late:
        reason = Reason("no machine has begun it; see that a worker or cron is running", ("machine", "list"))
    else:
        return {}
    behind = f", and {len(job.queue.stored_waiting) - 1} more wait" if len(job.queue.stored_waiting) > 1 else ""
    message = f"job {job.name} cannot begin start {first.number}{behind}: {reason.text}"
    alert = alerts.about(job.name, None, "job_blocked", message)
    alert = replace(alert, reason=reason.text, host=host, since=stamps.stamp(since))
    return {f"job {job.name} queue {first.token}": Finding(alert, "problem", [reason.fix], confirm_after=confirm_after)}
