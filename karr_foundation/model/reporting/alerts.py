"""The events that a machine reports to people, through `notify` and what `--quiet` prints."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from ..chain import Chain
from ..job import Job
from ..machines import MachineRecord
from ..question import Question
from ..record import Record, record, replace, stored_as
from ..running.spending import limit_reached
from ..stamps import span
from ..step import Step
from ..words import listed
from ..work import COMMON_ERROR, LIMIT
from .replanning import occurrence

AlertKind = Literal[
    "step_failed",
    "step_stale",
    "question_waiting",
    "chain_overdue",
    "chain_done",
    "cleanup_dropped",
    "job_missed",
    "job_skipped",
    "job_broken",
    "clock_ahead",
    "machine_silent",
    "agent_failing",
    "limit_reached",
]

_LATELY = 14 * 86400

# The keys that each kind has in its JSON even where they have no value, so that a script can rely on them.
_ALWAYS: dict[AlertKind, dict[str, object]] = {
    "step_failed": {"step": None, "host": None},
    "step_stale": {"step": None, "host": None},
    "question_waiting": {"step": None, "options": []},
}


@record
class Alert(Record):
    """One thing that a person should hear of. Its fields are the JSON that the `notify` command reads."""

    event: AlertKind
    message: str
    chain: str | None = None
    name: str | None = None
    step: str | None = None
    host: str | None = None
    reason: str | None = None
    number: int | None = stored_as("id", None)
    question: str | None = None
    options: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    output: str | None = None


Alerts = dict[str, Alert]
"""Alerts, each under a key that stays the same wherever and whenever its cause is seen."""


def chain_alerts(chain: Chain, now: float, last_lines: Callable[[Step], Sequence[str]] = lambda step: ()) -> Alerts:
    """Return a chain's current alerts: for its faults, its failed and stale steps, and its end.

    `last_lines` gives the end of a step's output, as far as this machine has it.
    """
    found: Alerts = {}
    if chain.is_exec:  # Whoever started it is watching.
        return found
    if chain.fault:
        alert = _alert(chain, "step_failed", f"{chain.label}: {chain.fault}")
        found[f"fault {chain.name} {chain.id}"] = replace(alert, reason=chain.fault)
    for step in (step for step in chain.ready() if step.result.outcome == COMMON_ERROR):
        host, message = step.claim.holder, f"{chain.label}: step {step.id} on {step.claim.holder}: {step.detail}"
        alert = replace(_alert(chain, "agent_failing", message), step=step.id, host=host, reason=step.detail)
        found[f"agent {chain.id} {host} {step.claim.agent} {step.id}"] = alert
    for step in chain.having("failed", "stale"):
        if step.result.outcome == LIMIT:
            why = limit_reached(chain) or step.detail
            alert = replace(_alert(chain, "limit_reached", f"{chain.label} starts no further agent: {why}"), reason=why)
            found.setdefault(f"limit {chain.id} {sorted(chain.header.written_limits.items())}", alert)
            continue
        host = step.claim.holder if step.state == "failed" else None
        what = "is stale" if step.state == "stale" else f"failed on {host}" if host else "failed"
        kind: AlertKind = "step_stale" if step.state == "stale" else "step_failed"
        excuse = " (it may fail, so the chain goes on)" if step.is_excused else ""
        lines = last_lines(step) if step.state == "failed" and step.ran_command else ()
        alert = _alert(chain, kind, f"{chain.label}: step {step.id} {what}: {step.detail}{excuse}")
        alert = replace(alert, output="\n".join(lines) or None)
        found[occurrence(chain, step)] = replace(alert, step=step.id, host=host, reason=step.detail)
    for step_id, reason in chain.broken.items() if chain.id else ():
        alert = _alert(chain, "step_failed", f"{chain.label}: {reason}")
        found[f"broken {chain.id} {step_id}"] = replace(alert, step=step_id, reason=reason)
    if chain.header.deadline and chain.overdue(now):
        message = f"{chain.label} is not done {span(chain.header.deadline)} after it was planned"
        found[f"overdue {chain.id}"] = _alert(chain, "chain_overdue", message)
    if chain.state() == "done":
        attempts = sum(step.attempts for step in chain.steps.values())
        found[f"done {chain.id} {attempts}"] = _alert(chain, "chain_done", f"{chain.label} is done")
    return found


def question_alerts(name: str, chain_id: str | None, questions: Iterable[Question], now: float) -> Alerts:
    """Return an alert for each of a chain's questions that waits for an answer."""
    return {
        f"question {question.id} {question.ask.token or question.ask.asked}": replace(
            _alert_about(
                name, chain_id, "question_waiting", f"question #{question.id} waits for an answer: {question.text}"
            ),
            step=question.ask.step,
            number=question.id,
            question=question.text,
            options=question.ask.options,
        )
        for question in questions
        if question.chain_name == name and question.counts_for(chain_id) and question.answer(now) is None
    }


def job_alerts(job: Job, now: float) -> Alerts:
    """Return alerts for the times that a job has recently missed or skipped, and for a machine with a fast clock."""
    found: Alerts = {}
    for why, first, last, times in (passed for passed in job.passed(now) if passed.last > now - _LATELY):
        when = job.schedule.local(first) + (
            f" and {times - 1:,} more, until {job.schedule.local(last)}" if times > 1 else ""
        )
        cause = "its last chain was still going" if why == "skipped" else "no machine started it in time"
        event: AlertKind = "job_skipped" if why == "skipped" else "job_missed"
        found[f"job {job.name} {why} {first}"] = _job_alert(job.name, event, f"job {job.name} {why} {when}: {cause}")
    if ahead := job.claimed_ahead(now):
        message = f"job {job.name}: a machine whose clock is ahead has already dealt with {job.schedule.local(ahead)}"
        found[f"job {job.name} ahead {ahead // 86400}"] = _job_alert(job.name, "clock_ahead", message)
    return found


def broken_job_alerts(broken: Mapping[str, str]) -> Alerts:
    return {f"job {name} {why}": _job_alert(name, "job_broken", why) for name, why in broken.items()}


def _job_alert(name: str, event: AlertKind, message: str) -> Alert:
    return Alert(event=event, message=message, name=name, extra={"chain": None})


def silent_machine_alert(record: MachineRecord) -> Alerts:
    message = f"machine {record.name} is silent: its worker was last seen at {record.seen}"
    alert = Alert(event="machine_silent", message=message, host=record.name, extra={"chain": None, "name": None})
    return {f"machine {record.name} silent {record.seen}": alert}


def dropped_cleanups_alert(chain: Chain, ids: Sequence[str], how: str) -> Alert:
    """Return the alert for a chain that was replaced or cleared, as `how` says, while it owed these clean-ups."""
    message = f"{chain.label} was {how}, so the clean-up that it owed will not run: {listed(ids, 20)}"
    return replace(_alert(chain, "cleanup_dropped", message), steps=tuple(ids))


def _alert(chain: Chain, event: AlertKind, message: str) -> Alert:
    return _alert_about(chain.name, chain.id, event, message)


def _alert_about(name: str, chain_id: str | None, event: AlertKind, message: str) -> Alert:
    always = {"chain": None, "name": None, **_ALWAYS.get(event, {})}
    return Alert(event=event, message=message, chain=chain_id, name=name or None, extra=always)
