"""Finds what a person should know of one chain: its failures, its questions, and steps that nothing takes."""

from collections.abc import Callable, Mapping, Sequence

from .. import approvals, stamps
from ..chain import Chain, label
from ..job import CLOCK_SLACK
from ..question import Question, on_step
from ..record import replace
from ..step import Step
from ..words import listed
from . import alerts, reasons
from .findings import Finding, Findings, Severity, command_line
from .reasons import Reason

_MOST_EXPLAINED = 50  # A stuck chain is judged by this many of its ready steps.
_SEVERITIES: Mapping[str, Severity | None] = {"chain_done": None, "agent_failing": "note"}


def of_chain(
    chain: Chain,
    questions: Sequence[Question],
    now: float,
    last_lines: Callable[[Step], Sequence[str]],
    *,
    is_followed: bool = False,
) -> Findings:
    """Return a chain's alerts with their mends. Those of an `exec` are no events, since somebody is watching it.

    `is_followed` says that a start waits behind the chain. By the time that it is read, a mend might hit that start.
    """
    found, effects = {}, None
    for key, alert in alerts.chain_alerts(chain, now, last_lines).items():
        severity, step, fix = _SEVERITIES.get(alert.event, "problem"), chain.steps.get(alert.step or ""), None
        if step and step.is_excused:
            severity = "note"
        elif chain.is_exec:
            fix = Reason("", ("clear",))
        elif step and (is_followed or (step.traits.calls_job and step.has_worked)):
            fix = Reason("", ("status", "--chain", str(chain.id)))
        elif step and step.state != "pending":
            fix = reasons.reason(chain, step, questions, now, effects := effects or reasons.failure_effects(chain))
        found[key] = Finding(alert, severity, _commands(fix), is_event=not chain.is_exec)
    if chain.paused and chain.is_still_going():
        alert = alerts.about(chain.name, chain.id, "chain_paused", f"{chain.label} is paused by {chain.header.paused}")
        found[f"paused {chain.id}"] = Finding(alert, "note", [["resume"]], is_event=False)
    return found


def of_questions(
    name: str, chain_id: str | None, live: Chain | None, questions: Sequence[Question], now: float
) -> Findings:
    """Return a note for each of a chain's questions that waits for an answer, unless its step has ended without one."""
    ended = (
        {step.id for step in live.having("failed", "done") if step.traits.awaits_answer}
        if live and questions
        else set()
    )
    return {
        key: Finding(alert, "note", [["answer", str(alert.number), *["--sign"] * bool(alert.approvers), "ANSWER"]])
        for key, alert in alerts.question_alerts(name, chain_id, questions, now).items()
        if alert.step not in ended
    }


def of_left_files(name: str, chain_id: str | None, left: Mapping[str, Sequence[str]]) -> Findings:
    """Return a note for each machine on which a done chain has left files in its copy of the source."""
    found = {}
    for machine, paths in left.items():
        message = (
            f"{label(name, chain_id)} has left {listed(paths)} in its copy of the source on {machine}. They go when "
            f"the job next starts; until then they are in that clone, under .git/karr-chain/sources/{name}/"
        )
        alert = replace(alerts.about(name, chain_id, "files_left", message), host=machine)
        found[f"left {chain_id} {machine}"] = Finding(alert, "note", is_event=False)
    return found


def idle_steps(chain: Chain, questions: Sequence[Question], now: float) -> list[Step]:
    """Return the ready steps that wait for no delay and no answer, if the chain is not paused and runs nothing."""
    if chain.paused or chain.is_exec or not chain.progress.ready or chain.having("running"):
        return []
    ready = (step for step in chain.ready() if not _awaits_approval(chain, step))
    return [step for step in ready if not (reasons.retry_wait(step, now) or _is_asking(chain, step, questions, now))]


def last_change(chain: Chain, idle: Sequence[Step], questions: Sequence[Question], now: float) -> int:
    """Return the latest time that a chain's steps and answers show. The end of a retry's delay counts as one."""
    times = [chain.header.created, *(step.not_before for step in idle)]
    times += [time for step in chain.steps.values() for time in (step.finished, step.stale_at, step.result.at)]
    for question in (q for step in idle if step.may_await_answer for q in on_step(questions, chain, step.id)):
        times.append(question.reply.answered if question.reply else question.ask.deadline)
    latest = stamps.stamp(now + CLOCK_SLACK)  # A stamp from a fast clock must not hide the chain until that time.
    return stamps.seconds(max((time for time in times if time and time <= latest), default=None)) or 0


def stuck(
    chain: Chain, idle: Sequence[Step], since: int, explain: Callable[[Step], Reason], confirm_after: float
) -> Findings:
    """Return the finding for a chain whose `idle` steps have waited since that time. Waiting in line is only a note.

    `since` is 0 if all of the chain's times lie in the future.
    """
    explained = [(step, explain(step)) for step in idle[:_MOST_EXPLAINED]]
    step, reason = min(explained, key=lambda pair: (pair[1].in_line, not pair[1].obstructed))
    how = "has waited" if reason.in_line else "has been stuck"
    stamp = stamps.stamp(since) if since else None
    what = f"{how} since {stamp}" if stamp else f"was planned in the future ({chain.header.created}; check the clocks)"
    message = f"{chain.label} {what}: step {step.id} is {reason.text}"
    fix = _commands(reason)
    if fix and reason.heading != reasons.USUAL_HEADING:
        # Such a command may give work up, so nobody should just paste it.
        message += f". {reason.heading}: {' && '.join(command_line(one, chain.name) for one in fix)}"
        fix = [["status"]]
    alert = alerts.about(chain.name, chain.id, "chain_stuck", message)
    alert = replace(alert, step=step.id, host=step.machine or None, reason=reason.text, since=stamp)
    severity: Severity = "note" if reason.in_line else "problem"
    return {f"stuck {chain.id} {since}": Finding(alert, severity, fix, not reason.in_line, confirm_after)}


def unrenewed(chain: Chain, step: Step, since: int, confirm_after: float) -> Findings:
    """Return the finding for a running step whose claim has long run out, and that no machine has declared lost."""
    why = f"{step.claim.holder} has not renewed its claim, and no machine has been able to declare it lost"
    message = f"{chain.label} has been stuck since {stamps.stamp(since)}: step {step.id} shows as running, but {why}"
    alert = alerts.about(chain.name, chain.id, "chain_stuck", message)
    alert = replace(alert, step=step.id, host=step.claim.holder, reason=why, since=stamps.stamp(since))
    return {f"stuck {chain.id} {step.token}": Finding(alert, "problem", [["chain"]], confirm_after=confirm_after)}


def _awaits_approval(chain: Chain, step: Step) -> bool:
    """Say whether a ready step lies behind an approval that has been opened again, and is reported by itself."""
    return any(approval.state != "done" for approval in approvals.before(chain, step))


def _is_asking(chain: Chain, step: Step, questions: Sequence[Question], now: float) -> bool:
    return step.may_await_answer and any(one.answer(now) is None for one in on_step(questions, chain, step.id))


def _commands(reason: Reason | None) -> list[Sequence[str]]:
    return [command for command in (reason.fix, reason.then) if command] if reason else []
