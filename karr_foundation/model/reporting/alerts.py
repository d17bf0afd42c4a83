"""The events that a machine reports to people, through `notify` and what `--quiet` prints."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from ..chain import Chain
from ..question import Question
from ..record import Record, record, replace, stored_as
from ..running.spending import limit_reached
from ..stamps import span, stamp
from ..start_queue import Start
from ..step import Step
from ..words import listed
from ..work import COMMON_ERROR, LIMIT
from .replanning import occurrence

if TYPE_CHECKING:
    from ..job_changes import JobChange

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
    "chain_stuck",
    "job_blocked",
    "machine_trouble",
    "machine_recovered",
    "job_changed",
    "start_dropped",
]
ListedKind = Literal[
    "hub_unreachable",
    "job_waiting",
    "job_unheard",
    "request_unmet",
    "machine_problem",
    "record_broken",
    "chain_paused",
    "job_paused",
    "machine_paused",
    "files_left",
]
"""These kinds are listed by `health`, but are no events for `notify`."""


_MOST_TOLD_APART = 10  # An edit of one script changes every job of its set, and that must not flood a chat.
# The keys that each kind has in its JSON even where they have no value, so that a script can rely on them.
_ALWAYS: dict[str, dict[str, object]] = {
    "step_failed": {"step": None, "host": None},
    "step_stale": {"step": None, "host": None},
    "chain_stuck": {"step": None, "host": None},
    "job_blocked": {"step": None, "host": None},
    "question_waiting": {"step": None, "options": []},
}


@record
class Alert(Record):
    """One thing that a person should hear of. Its fields are the JSON that the `notify` command reads."""

    event: AlertKind | ListedKind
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
    jobs: tuple[str, ...] = ()
    starts: tuple[int, ...] = ()
    approvers: tuple[str, ...] = ()
    output: str | None = None
    since: str | None = None
    fix: str | None = None


Alerts = dict[str, Alert]
"""Alerts, each under a key that stays the same wherever and whenever its cause is seen."""


def chain_alerts(chain: Chain, now: float, last_lines: Callable[[Step], Sequence[str]] = lambda step: ()) -> Alerts:
    """Return a chain's current alerts: for its faults, its failed and stale steps, and its end.

    `last_lines` gives the end of a step's output, as far as this machine has it.
    """
    found: Alerts = {}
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
        said = f"; its last line was: {lines[-1].strip()}" if lines else ""
        alert = _alert(chain, kind, f"{chain.label}: step {step.id} {what}: {step.detail}{excuse}{said}")
        alert = replace(alert, output="\n".join(lines) or None, since=step.stale_at or step.finished)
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
        f"question {question.id} {_asking(question)}": replace(
            about(name, chain_id, "question_waiting", _waits(question)),
            approvers=question.ask.approvers,
            step=question.ask.step,
            number=question.id,
            question=question.text,
            options=question.ask.options,
            since=question.ask.asked,
        )
        for question in questions
        if question.chain_name == name and question.counts_for(chain_id) and question.answer(now) is None
    }


def _asking(question: Question) -> str | None:
    """Tell one asking from another. An unsigned answer from release 0.2 renews an approval's token, and no more."""
    return question.ask.asked if question.ask.approvers else question.ask.token or question.ask.asked


def _waits(question: Question) -> str:
    ask = question.ask
    what = f"a signed answer from {' or '.join(ask.approvers)}" if ask.approvers else "an answer"
    again = f" (asked again: {ask.asked_again})" if ask.asked_again else ""
    return f"question #{question.id} waits for {what}: {question.text}{again}"


def job_changed_alerts(changes: Iterable["JobChange"], who: str) -> list[Alert]:
    """Return an alert for each job that is changed or removed. If they are many, one alert stands for all."""
    told = [change for change in changes if change.kind in ("changed", "removed")]
    commits = {change.after.source.commit for change in told if change.after and change.after.source}
    how = f"by {who}" + "".join(f", at commit {commit[:12]}" for commit in commits)
    if len(told) > _MOST_TOLD_APART:
        names = tuple(change.name for change in told)
        by_words: dict[str, list[str]] = {}
        for change in told:
            by_words.setdefault(change.words, []).append(change.name)
        rarest_first = sorted(by_words.items(), key=lambda item: len(item[1]))
        parts = "; ".join(f"{words}: {listed(alike, _MOST_TOLD_APART)}" for words, alike in rarest_first)
        message = f"{len(told)} jobs were changed or removed {how}; {parts}"
        return [replace(about(None, None, "job_changed", message), jobs=names)]
    return [
        replace(about(one.name, None, "job_changed", f"job {one.name} was {one.words} {how}"), jobs=(one.name,))
        for one in told
    ]


def dropped_starts_alert(job: str, last_chain: str | None, starts: Sequence[Start], why: str) -> Alert:
    """Return the alert for waiting starts that will never begin."""
    named = (f"start {s.number}" + (f" (queued by {s.caller or s.by})" if s.caller or s.by else "") for s in starts)
    alert = about(job, last_chain, "start_dropped", f"job {job} has dropped {listed(named)}: {why}")
    return replace(alert, reason=why, starts=tuple(start.number for start in starts))


def trouble_alert(machine: str, why: str, since: float) -> Alert:
    """Return the alert for a machine that cannot pull or claim."""
    message = f"machine {machine} has been unable to pull or claim since {stamp(since)}"
    message += f", so it starts none of the fleet's work: {why}"
    return replace(about(None, None, "machine_trouble", message), host=machine, reason=why, since=stamp(since))


def recovered_alert(machine: str, since: float, now: float) -> Alert:
    """Return the alert for a machine that was in trouble or silent, once that has passed."""
    message = f"machine {machine} works again, after {span(int(now - since))}"
    return replace(about(None, None, "machine_recovered", message), host=machine, since=stamp(since))


def dropped_cleanups_alert(chain: Chain, ids: Sequence[str], how: str) -> Alert:
    """Return the alert for a chain that was replaced or cleared, as `how` says, while it owed these clean-ups."""
    message = f"{chain.label} was {how}, so the clean-up that it owed will not run: {listed(ids, 20)}"
    return replace(_alert(chain, "cleanup_dropped", message), steps=tuple(ids))


def _alert(chain: Chain, event: AlertKind, message: str) -> Alert:
    return about(chain.name, chain.id, event, message)


def about(name: str | None, chain_id: str | None, event: AlertKind | ListedKind, message: str) -> Alert:
    """Return an alert about a chain, a job or neither, with the keys that scripts may rely on."""
    always = {"chain": None, "name": None, **_ALWAYS.get(event, {})}
    return Alert(event=event, message=message, chain=chain_id, name=name or None, extra=always)
