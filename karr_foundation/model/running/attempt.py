"""The life of one attempt at a step: it is claimed, renewed, and settled by an outcome."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .. import attempt_records
from ..record import replace
from ..stamps import span, stamp
from ..step import Claim, Result, Step
from ..words import storable
from ..work import AgentRun, Work

MAX_RERUNS = 3
MAX_UNFINISHED = 5
MAX_COMMON_ERRORS = 5
OUT_OF_TIME = "cancel_after"
"""Stands in for the person in a step's `cancel`, when its chain has run out of time."""

Ending = Literal[
    "done",
    "failed",  # It failed for good, and retries do not apply.
    "errored",  # The command failed, or the agent stalled; retries apply.
    "requeued",  # The agent itself had trouble, so the step is pending again and uses up no retry.
    "refused",  # The agent's provider has turned the run down at no cost, so that counts against nothing.
    "unfinished",  # The agent worked on the card but did not finish it.
    "continued",  # The step has a further phase, such as its verify. That uses up no retry.
    "interrupted",  # Its own tick stopped the command.
    "cancelled",  # It became ready after its chain had run out of time.
    "lost",  # Its tick died or went silent.
    "unstarted",  # The claim landed, but the command never began.
]


class Outcome(NamedTuple):
    """Says how an attempt ended. `settled` turns it into the step's next state."""

    ending: Ending
    detail: str
    result: Result = Result()
    claim_name: str | None = None
    """A further name under which the agent claimed the card."""
    work: Work | None = None
    """The work that the next attempt starts from, or None if it is unchanged."""
    run: AgentRun | None = None


def claimed(step: Step, claim: Claim, now: float, claim_name: str | None = None, work: Work | None = None) -> Step:
    """Return the step as it is while a new attempt runs under `claim`."""
    if step.token:
        claim = replace(claim, first=step.claim.first or step.token, earlier=step.claim.earlier + 1)
    return replace(
        step,
        state="running",
        started=stamp(now),
        attempts=step.attempts + 1,
        claim=claim,
        work=step.work if work is None else work,
        past_attempts=attempt_records.with_the_last(step),
        claim_names=_with_claim_name(step, claim_name),
        finished=None,
        not_before=None,
        cancel=None,
    )


def renewed(claim: Claim, stuck: str | None = None) -> Claim:
    """Return the claim with its renewal count raised, which shows other machines that its holder is alive."""
    return replace(claim, beat=(claim.beat or 0) + 1, stuck=stuck or claim.stuck)


def gone_stale(step: Step, reason: str, now: float) -> Step:
    """Return the step as it is once its plan is found not to fit the facts."""
    return replace(step, state="stale", stale_at=stamp(now), stale_reason=storable(reason))


def awaits(step: Step | None, token: str | None) -> bool:
    """Say whether the step still accepts that claim's outcome. A lost step does, since its result may arrive late."""
    if step is None or token is None or step.token != token:
        return False
    return step.state == "running" or (step.state in ("failed", "pending") and step.result.lost)


def settled(step: Step, outcome: Outcome, run: str, now: float) -> Step:
    """Return the step as it is after an attempt has ended: done, failed, or pending for another."""
    counted, detail = _counted(step, outcome, now)
    result = replace(
        outcome.result,
        at=stamp(now),
        run=run,
        detail=storable(detail),
        lost=outcome.ending == "lost",
        interrupted=outcome.ending == "interrupted",
        owed=step.result.owed and counted.state == "pending",
    )
    after = replace(
        counted,
        result=result,
        claim=replace(step.claim, stuck=None),
        claim_names=_with_claim_name(step, outcome.claim_name),
        work=step.work if outcome.work is None else outcome.work,
        runs=_with_run(step, outcome, now),
    )
    return _closed(after, step)


def known_to_have_ended(step: Step, outcome: Outcome) -> Step | None:
    """Return a step that others had called lost, now that its own machine has found the command gone.

    It then holds its job and its window no longer. None means that this tells nothing new.
    """
    if not step.may_be_running or outcome.result.silent:
        return None
    return replace(step, result=replace(step.result, silent=False, detail=storable(outcome.detail)))


def settled_unclaimed(step: Step, outcome: Outcome, run: str, now: float) -> Step:
    """Return a pending step as it is once it has ended with no attempt, such as by a false `if` or a late push."""
    claim = step.claim if step.work else Claim()
    # An earlier claim showed that the item has begun and needs its clean-up. `holds_place` keeps that fact.
    holds_place = step.holds_place or bool(step.member.group and step.token)
    step = replace(step, past_attempts=attempt_records.with_the_last(step))
    return settled(replace(step, claim=claim, not_before=None, holds_place=holds_place), outcome, run, now)


def same_ending(ours: Step, theirs: Step) -> bool:
    """Say whether both sides hold one attempt's outcome, as when a clone and its copy have each recorded it."""
    one, other = ((s.token, s.state, replace(s.result, at=None, run=None, late=False)) for s in (ours, theirs))
    return ours.token is not None and one == other


def merged(ours: Step, theirs: Step) -> Step | None:
    """Put our unpublished result on top of a step that was meanwhile renewed, cancelled or called lost.

    Returns None if their step no longer waits for that result. A loss by silence is no result, but an outdated view.
    """
    if ours.state == "running" or ours.result.silent or not awaits(theirs, ours.token):
        return None
    return _closed(replace(ours, revision=theirs.revision, cancel=theirs.cancel), theirs)


def _counted(step: Step, outcome: Outcome, now: float) -> tuple[Step, str]:
    """Count the ending against the step's retry limits. Returns the step in its next state, and the detail text."""
    ending, detail = outcome.ending, outcome.detail
    step = replace(step, errors=step.errors + 1 if ending == "requeued" else 0 if outcome.run else step.errors)
    if ending == "errored":
        failures = step.failures + 1
        if failures > step.retries:
            return replace(step, state="failed", failures=failures), detail
        step = replace(step, state="pending", failures=failures)
        detail = f"{detail}; retry {failures} of {step.retries}"
        longest = 10**9 if step.retry_max_delay is None else step.retry_max_delay
        if delay := min(step.retry_delay * 2 ** min(failures - 1, 40), longest):
            return replace(step, not_before=stamp(math.ceil(now + delay))), f"{detail} in {span(delay)}"
        return step, detail
    if ending == "cancelled":
        return replace(step, state="failed", cancel=OUT_OF_TIME), detail
    if ending == "unfinished":
        runs = step.unfinished + 1
        step = replace(step, state="pending" if runs < MAX_UNFINISHED else "failed", unfinished=runs)
        return step, f"{detail} (run {runs} of {MAX_UNFINISHED})"
    if ending in ("interrupted", "lost") and step.rerun_if_lost:
        losses = step.losses + 1 if step.state == "running" else step.losses
        return replace(step, state="pending" if losses <= MAX_RERUNS else "failed", losses=losses), detail
    if ending == "requeued" and step.errors >= MAX_COMMON_ERRORS:
        return replace(step, state="failed"), f"{detail} ({step.errors} runs in a row)"
    if ending in ("requeued", "refused", "continued"):
        return replace(step, state="pending"), detail
    if ending == "unstarted":
        return replace(step, state="pending", attempts=max(0, step.attempts - 1)), detail
    return replace(step, state="done" if ending == "done" else "failed"), detail


def _closed(step: Step, before: Step) -> Step:
    """Finish the bookkeeping of an attempt, given the step as the fleet last saw it."""
    # A step that was cancelled, or reported as failed, is never requeued: its clean-up may already have run.
    if step.state == "pending" and (before.cancel or before.state == "failed"):
        why = f"cancelled by {before.cancel}" if before.cancel else "already reported as lost"
        result = replace(step.result, detail=f"{step.detail}; not repeated: {why}")
        step = replace(step, state="failed", not_before=None, result=result)
    if step.state == "done" and before.state == "failed":
        step = replace(step, result=replace(step.result, late=True))
        if handler := before.result.held_by:
            why = f"it has succeeded after all, but the handler {handler} was started while it was lost"
            step = replace(step, state="stale", stale_at=step.result.at, stale_reason=why)
    if before.is_held:  # It was waiting to be repeated after a loss, and must release nothing now.
        why = f"held: {before.result.held_by} went on without it, and its earlier attempt has ended since"
        result = replace(step.result, held_by=before.result.held_by)
        step = replace(step, state="stale", stale_at=result.at, stale_reason=why, not_before=None, result=result)
    if step.state == "pending":
        return replace(step, started=None, finished=None)
    return replace(step, finished=step.result.at)


def _with_run(step: Step, outcome: Outcome, now: float) -> tuple[Mapping[str, Any], ...]:
    """Add the agent's run, if there was one. A lost run is recorded too, and its late result replaces that record."""
    claim, run = step.claim, outcome.run
    if run is None and claim.agent and outcome.ending == "lost":
        run = AgentRun(verdict="lost")
    if run is None:
        return step.runs
    run = replace(run, at=stamp(now), token=claim.token, agent=claim.agent, machine=claim.holder)
    outdated = run.fields.keys() & {"note", "message"}  # These are long, and only the newest is shown.
    earlier = (AgentRun.of(other) for other in step.runs if other.get("token") != claim.token)
    return (*(other.fields_without(outdated) for other in earlier), run.fields)


def _with_claim_name(step: Step, name: str | None) -> tuple[str, ...]:
    """Add a name to the step's claim names. Only the newest ten are kept, since older names cannot hold the card."""
    if not name:
        return step.claim_names
    return (*(known for known in step.claim_names if known != name), name)[-10:]
