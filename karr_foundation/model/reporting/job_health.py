"""Finds what a person should know of one job: the times that it has passed over, and why its due time cannot start."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import stamps
from ..chain import Chain
from ..declines import Decline
from ..job import CLOCK_SLACK, Job, Passed, is_settled
from ..machines import MachineRecord
from ..record import replace
from ..step import Step
from ..words import plural
from . import alerts
from .alerts import AlertKind, ListedKind
from .findings import Finding, Findings

UNTRUSTED = "it is not signed, and every known machine runs only signed jobs; add it again with --sign"
LEFT_TO_OTHERS = 90
"""The seconds in which a machine without `trust` that only ticks may start an unsigned job."""
_LATELY = 14 * 86400


class Holder(NamedTuple):
    """The step that keeps a job's last chain going."""

    step: Step
    host: str | None
    words: str


def holder_of(chain: Chain | None, records: Sequence[MachineRecord] = ()) -> Holder | None:
    """Return the step that most surely keeps a chain going: a lost one, or else a running one, or else a ready one."""
    if not chain or chain.fault:
        return None
    lost = [step for step in chain.having("failed") if step.may_be_running]
    if not (step := next(iter(lost or chain.having("running") or chain.ready()), None)):
        return None
    host = step.claim.holder if step.may_be_running else step.machine or None
    if step.is_calling:
        what = f"waits for the job {step.job}"
    elif step.may_be_running:
        what = f"was lost on {host}, and may still be running" if lost else f"is running on {host}"
    elif chain.paused:
        what = f"is paused by {chain.header.paused}"
    elif step.may_await_answer:
        what = "waits for an answer"
    elif declined := [(one.name, said.why) for one in records for said in one.declined() if said.is_about(chain, step)]:
        what = "is declined by {}: {}".format(*declined[0])
    else:
        labels = f" with the label {', '.join(step.runs_on)}" if step.runs_on else ""
        what = f"waits for {host or f'a machine{labels}'}"
    return Holder(step, host, f"step {step.id} {what}")


def nobody_trusts(job: Job, records: Sequence[MachineRecord], now: float) -> bool:
    """Say whether a job is unsigned, and no worker that is alive would start it."""
    return not job.signature and all(record.trust for record in records if record.seen and not record.is_silent(now))


def of_job(job: Job, now: float) -> Findings:
    """Return the findings that a job's record shows by itself. Only the latest time can be a problem."""
    found, latest = {}, job.last_passed(now)
    for row in job.passed(now):
        if row == latest or (row.last > now - _LATELY and not row.follows):
            finding = Finding(_passed_alert(job, row), "problem" if row == latest else None, is_event=not row.follows)
            fix = [["job", "start", job.name] if row.why == "missed" else ["status"]]
            found[f"job {job.name} {row.why} {row.first}"] = finding._replace(fix=fix)
    if ahead := job.claimed_ahead(now):
        message = f"a machine whose clock is ahead has already dealt with {job.schedule.local(ahead)}"
        alert = alerts.about(job.name, None, "clock_ahead", f"job {job.name}: {message}")
        found[f"job {job.name} ahead {ahead // 86400}"] = Finding(alert, "note")
    if job.paused is not None:
        count = len(job.queue.stored_waiting)
        waiting = f", with {plural(count, 'start')} in its queue" if count else ""
        alert = alerts.about(job.name, None, "job_paused", f"job {job.name} is paused by {job.paused}{waiting}")
        found[f"job {job.name} paused"] = Finding(alert, "note", [["resume"]], is_event=False)
    elif job.expressions and job.cursor(now + CLOCK_SLACK) is None:
        why = f"it was added in the future ({job.added}); check the clocks, and add it again"
        alert = alerts.about(job.name, None, "job_blocked", f"job {job.name} starts nothing: {why}")
        found[f"job {job.name} added {job.added}"] = Finding(replace(alert, reason=why), "problem")
    return found


def of_broken(broken: Mapping[str, str]) -> Findings:
    """Return a problem for each job that cannot be read."""
    return {
        f"job {name} {why}": Finding(alerts.about(name, None, "job_broken", why), "problem")
        for name, why in broken.items()
    }


def blocked(
    job: Job, last: Chain | None, last_id: str | None, refusals: Mapping[str, Decline], now: float, confirm_after: float
) -> Findings:
    """Return the finding for a job whose due time cannot start, if there is one.

    `last` is its last chain unless that is folded, and `refusals` is what machines say of the job, by their names.
    """
    due, passed = job.due_since(now), job.last_passed(now)
    if (since := due or (passed and passed.first)) is None:
        return {}
    holder, is_late = holder_of(last), now - since > CLOCK_SLACK

    def finding(key: str, why: str, kind: AlertKind | ListedKind = "job_blocked") -> tuple[str, Finding]:
        message = f"job {job.name} cannot start its time of {job.schedule.local(since)}: {why}"
        alert = replace(alerts.about(job.name, None, kind, message), reason=why, since=stamps.stamp(since))
        if holder:
            alert = replace(alert, step=holder.step.id, host=holder.host)
        return f"job {job.name} blocked {last_id} {key}", Finding(alert, "problem")  # It lasts until a chain starts.

    if holder and holder.step.state == "failed":
        key, found = finding("lost", f"{holder.words}; see whether it has ended, and then retry or skip it")
        return {key: found._replace(fix=[["status"]])}
    if not due:
        return {}
    if holder and job.waiting and (job.blocked or is_late):
        is_blocked = bool(job.blocked) or now - due > job.catch_up
        why = f"it waits for its last chain, where {holder.words}"
        key, found = finding("waits", why, "job_blocked" if is_blocked else "job_waiting")
        return {key: found._replace(fix=[["status"]], is_event=is_blocked)}
    for machine, decline in refusals.items():
        key, found = finding("refused", decline.why)
        return {key: found._replace(alert=replace(found.alert, host=machine), confirm_after=confirm_after)}
    if job.blocked and not job.waiting:
        return dict([finding("cannot", job.blocked)])
    if is_late and is_settled(job, due, math.inf):
        why = "later times are already recorded as passed over, so a clock is or was wrong; check the clocks"
        key, found = finding("clock", f"{why}, and if this one is right, add the job again")
        return {key: found._replace(confirm_after=confirm_after)}
    if is_late:
        key, found = finding("late", "no machine has started it; see that a worker or cron is running")
        return {key: found._replace(fix=[["machine", "list"]], confirm_after=confirm_after)}
    return {}


def _passed_alert(job: Job, row: Passed) -> alerts.Alert:
    when = job.schedule.local(row.first)
    if row.times > 1:
        when += f" and {row.times - 1:,} more, until {job.schedule.local(row.last)}"
    if row.why == "skipped":
        why = "its last chain was still going" + (f": {row.cause}" if row.cause else "")
    else:
        why = row.cause or "no machine started it in time"
    event: AlertKind = "job_skipped" if row.why == "skipped" else "job_missed"
    alert = alerts.about(job.name, None, event, f"job {job.name} {row.why} {when}: {why}")
    return replace(alert, reason=why, since=stamps.stamp(row.first))
