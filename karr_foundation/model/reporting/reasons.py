"""Says why a step is not done, as far as the hub alone can tell, and which command would move it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import approvals, graph, stamps
from ..chain import Chain
from ..question import Question, on_step, outlook
from ..running import cleanups, conditions, holds
from ..running.group_outcome import Tally
from ..step import Step
from ..words import listed
from ..work import LIMIT

USUAL_HEADING = "To move on"

_MOST_NAMED = 12  # A longer retry within a fan-out names the group instead.
_CAUSES = 3  # At most this many failures are named for one blocked step.


class Reason(NamedTuple):
    """Says why a step is not done, and what a person can do about it."""

    text: str
    fix: tuple[str, ...] = ()
    """The arguments of the command that moves the step, less `--name`."""
    then: tuple[str, ...] = ()
    """The arguments of a second command, which must follow the first."""
    heading: str = USUAL_HEADING
    """The heading above the fix, which says when to apply it."""
    obstructed: bool = False
    """Whether the step is ready, but something is in its way that will not go by itself."""
    in_line: bool = False
    """Whether the step is ready, and waits behind running work for a pool, a lock or a free job."""


class FailureEffects(NamedTuple):
    """What a chain's failed and stale steps have done to the steps after them."""

    causes: Mapping[str, Sequence[str]]
    """For each step downstream of a failure, the ids of the first few failed or stale steps that block it."""
    set_ups: Mapping[str, Sequence[str]]
    cleanups: Mapping[str, Sequence[str]]
    """For each failed or stale step, the clean-ups begun after it. A retry must repeat them and the `set_ups`."""


def retry_wait(step: Step, now: float) -> float:
    """Return the seconds until the step's next retry is due."""
    return max(0.0, (stamps.seconds(step.not_before) or 0) - now)


def failure_effects(chain: Chain) -> FailureEffects:
    """Follow each failure through the chain, once for all the steps that are to be explained."""
    causes = {step.id: [step.id] for step in chain.failures()}
    set_ups: dict[str, list[str]] = {}
    begun: dict[str, list[str]] = {}
    for step in graph.in_running_order(chain.steps) if causes else ():
        if step.id not in causes:
            behind = (cause for need in chain.progress.dead_needs(step) for cause in causes.get(need, ()))
            causes[step.id] = list(dict.fromkeys(behind))[: _CAUSES + 1]
            if step.when == "always" and (step.state == "running" or (step.state == "done" and step.has_worked)):
                undone = cleanups.undone_by(chain, step)
                for cause in causes[step.id]:
                    set_ups.setdefault(cause, []).extend(undone)
                    begun.setdefault(cause, []).append(step.id)
    for found in holds.undone_work(chain) if causes else ():
        for waiting in found.waiting:
            set_ups.setdefault(waiting, []).extend(found.work)
    return FailureEffects(causes, set_ups, begun)


def reason(
    chain: Chain, step: Step, questions: Sequence[Question], now: float, effects: FailureEffects
) -> Reason | None:
    """Explain a step. Returns None if it is done, or is ready and only waits for a machine."""
    if step.state == "done":
        return None
    if step.state == "running":
        return _why_running(step)
    if step.is_excused:
        return Reason(f"may fail, so the chain goes on: {step.detail}")
    if step.state != "pending":
        return _with_mend(chain, step, questions, effects, step.detail or step.state)
    if chain.fault:
        return Reason(chain.fault, ("plan", "FILE"))
    window = chain.progress.windows.get(step.member.group)
    if window and window.is_halted and step.member.position not in window.begun:
        failed = listed(window.names(window.failed))
        is_held = all(any(chain.steps[id].is_held for id in window.items[position]) for position in window.failed)
        cause = "an item ahead is held" if is_held else "more items have failed than max_failures allows"
        return Reason(f"not begun: {cause}: {failed}", ("retry", *_to_retry(step.member.group, effects)))
    if chain.progress.can_never_run(step):
        ended = [chain.steps[cause] for cause in effects.causes[step.id] or chain.progress.dead_needs(step)]
        names = ", ".join(f"{cause.id} ({cause.state})" for cause in ended[:_CAUSES])
        more = " and more" if len(ended) > _CAUSES else ""
        return _with_mend(chain, ended[0], questions, effects, f"blocked by {names}{more}")
    if step.is_group and any(chain.progress.group_of.get(id) == step.id for id in chain.progress.awaited(step)):
        outer = [id for id in chain.progress.awaited(step) if chain.progress.group_of.get(id) != step.id]
        cancelled = f"cancelled by {step.cancel}; " if step.cancel else ""
        return Reason(cancelled + (f"waits for {listed(outer)}" if outer else str(Tally.of(chain, step))))
    if window and step.id not in chain.progress.ready and not chain.progress.awaited(step):
        ahead = window.under_way or {position for position in window.unfinished if position < step.member.position}
        size = window.group.max_parallel
        return Reason(f"waits its turn: {size} at a time, and ahead are {listed(window.names(ahead))}")
    if step.id not in chain.progress.ready:
        only = ", and runs only after a failure" if step.when == "failed" else ""
        only += f", and runs only if {step.condition}" if step.condition else ""
        return Reason(f"waits for {listed(chain.progress.awaited(step))}{only}")
    if why := holds.why_held(step):
        return Reason(f"ready, but will go stale, since it is {why}", ("resume" if chain.paused else "chain",))
    if chain.paused:
        return Reason(f"paused by {chain.header.paused}", ("resume",))
    if wait := retry_wait(step, now):
        return Reason(f"{step.detail}; due in {stamps.span(int(wait) + 1)}", ("retry", step.id))
    if outcome := conditions.outcome_without_running(chain, step):
        what = "will fail:" if outcome.ending != "done" else "will end with" if step.is_group else "will be"
        return Reason(f"ready; {what} {outcome.detail}", ("chain",))
    if missing := approvals.first_missing(chain, step):
        return _why_unapproved(chain, missing)
    if step.has_yet_to_ask:
        return Reason(f"ready; the next tick asks: {step.ask.question}", ("chain",))
    if step.traits.awaits_answer:
        asked = on_step(questions, chain, step.id)
        if not asked:
            fix = ("retry", step.id) if step.ask else ask_again(chain, step, questions)
            return Reason(outlook(step, asked, now).detail, fix)
        return _why_unanswered(step, asked, now)
    asked = on_step(questions, chain, step.id) if step.work.suspended else []
    if any(question.answer(now) is None for question in asked):
        return _why_unanswered(step, asked, now)
    if step.traits.awaits_plan:
        return Reason("waits for a new plan", ("plan", "FILE"))
    return None


def _why_unapproved(chain: Chain, approval: Step) -> Reason:
    if approval.state == "done":
        return Reason(
            f"the approval {approval.id} is asked for again: {approvals.why_void(chain, approval)}", ("chain",)
        )
    fix = ("retry", approval.id) if approval.state in ("failed", "stale") else ()
    return Reason(f"waits for the approval {approval.id}, which is {approval.state}", fix)


def _why_running(step: Step) -> Reason:
    if step.is_calling:
        return Reason(f"waiting for start {step.call.number} of the job {step.job}")
    if not step.claim.lease:
        return Reason("running without a lease, as Perl karr does", ("retry", step.id, "--force"))
    if step.claim.stuck:
        return Reason(f"still running on {step.claim.holder}: {step.claim.stuck}")
    if step.cancel:
        return Reason(f"cancelled by {step.cancel}; waits for {step.claim.holder} to stop it")
    return Reason(f"running on {step.claim.holder}, pid {step.claim.pid}")


def _why_unanswered(step: Step, questions: Sequence[Question], now: float) -> Reason:
    seen = outlook(step, questions, now)
    if waiting := [question for question in questions if question.answer(now) is None]:
        options = waiting[0].ask.options
        releasing = step.expect or options or ("ANSWER",)
        offered = [answer for answer in releasing if answer in options or not options]
        answer = _literal(offered[0]) if offered else ("--force", *_literal(releasing[0]))
        fix = (*waiting[0].answer_command, *answer)
        return Reason(seen.detail + (f" [{'/'.join(options)}]" if options and len(waiting) == 1 else ""), fix)
    tick = "a tick on a machine with `trust.approvers`" if step.approvers else "the next tick"
    return Reason(f"{seen.detail}; {tick} settles it", ("chain",))


def ask_again(chain: Chain, step: Step, questions: Sequence[Question]) -> tuple[str, ...]:
    """Return the `ask` command that repeats the step's last question in this chain, or else asks a generic one."""
    for ask in (question.ask for question in reversed(questions) if question.chain_name == chain.name):
        ours = ask.chain == chain.id if ask.chain else (ask.spent or "") >= (chain.header.created or "")
        if ours and ask.step == step.id:
            options = ask.options
            # An option with a comma cannot be spelled on the command line; any answer is then allowed.
            terms = ["--options", ",".join(options)] if options and "," not in "".join(options) else []
            terms += ["--context", ask.context] if ask.context else []
            return ("ask", "--step", step.id, *terms, *_literal(ask.question))
    return ("ask", "--step", step.id, f"Go on with {step.id}?")


def _with_mend(chain: Chain, step: Step, questions: Sequence[Question], effects: FailureEffects, text: str) -> Reason:
    """Join `text` to the commands that get a failed or stale step going again."""
    group = chain.steps.get(step.member.group)
    # Retry the whole group if this member would otherwise run ahead of its item's other steps or the group's set-up.
    goes_with_group = group and (group.cancel or step.is_held or group.id in effects.set_ups)
    again = _to_retry(step.member.group if goes_with_group else step.id, effects)
    retry = ("retry", *again)
    if step.result.outcome == LIMIT:
        heading = "To go on, raise the limit in what `export` prints"
        return Reason(text, ("plan", "--amend", "FILE"), ("retry", step.outer_id), heading)
    if step.traits.calls_job and step.has_worked:
        return Reason(text, retry, heading="To start the job anew, or to rejoin its chain once you have mended that")
    if step.member.group and not goes_with_group and len(again) > _MOST_NAMED:
        retry = ("retry", step.member.group)
    if not step.traits.awaits_answer or step.ask or on_step(questions, chain, step.id):
        return Reason(text, retry)
    own = [question for question in questions if question.ask.step and question.ask.chain == chain.id]
    if any(question.ask.step == step.id and question.ask.asked_in in again for question in own):
        return Reason(text, retry)
    for stray in (question for question in own if step.state == "stale" and question.ask.step not in chain.steps):
        text += f"; question #{stray.id} names {stray.ask.step}, which is not in this chain"
    # Its question is spent or was never asked, so a bare retry would only go stale.
    return Reason(text, ask_again(chain, step, questions), retry)


def _to_retry(step_id: str, effects: FailureEffects) -> list[str]:
    """Return the ids to retry: the set-up steps that a clean-up has undone, the failed step, and those clean-ups."""
    return list(dict.fromkeys([*effects.set_ups.get(step_id, ()), step_id, *effects.cleanups.get(step_id, ())]))


def _literal(text: str) -> tuple[str, ...]:
    """Return the arguments that pass `text` even if it looks like an option."""
    return ("--", text) if text.startswith("-") else (text,)
