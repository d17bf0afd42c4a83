"""The life of one attempt at a step: claimed, renewed, and settled by an outcome."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .stamps import span, stamp
from .step import Step

MAX_RERUNS = 3
MAX_UNFINISHED = 5

Ending = Literal[
    "done",
    "failed",  # For good: retries do not apply.
    "errored",  # The command failed, or the agent stalled; retries apply.
    "requeued",  # Says nothing about the plan, and counts against nothing.
    "unfinished",  # The agent worked on the card but did not finish it.
    "interrupted",  # Its own tick stopped the command.
    "lost",  # Its tick died or went silent.
    "unstarted",  # The claim landed, but the command never began.
]


class Outcome(NamedTuple):
    verdict: Ending
    detail: str
    result: Mapping[str, Any] = {}
    claim_name: str | None = None
    """A further name under which the agent claimed the card."""


def claimed(step: Step, claim: Mapping[str, Any], now: float, claim_name: str | None = None) -> Step:
    return step.changed(
        state="running",
        started=stamp(now),
        attempts=step.get("attempts", 0) + 1,
        claim=claim,
        claim_names=_names(step, claim_name),
        finished=None,
        not_before=None,
        cancel=None,
    )


def renewed(step: Step) -> Step:
    return step.changed(claim={**step.claim, "beat": step.claim.get("beat", 0) + 1})


def gone_stale(step: Step, reason: str, now: float) -> Step:
    return step.changed(state="stale", stale_at=stamp(now), stale_reason=_storable(reason))


def awaits(step: Step | None, token: str | None) -> bool:
    """Whether the step still wants the outcome of that claim. A lost step does: its result may be late."""
    if step is None or token is None or step.token != token:
        return False
    return step.state == "running" or (step.state in ("failed", "pending") and bool(step.result.get("lost")))


def settled(step: Step, outcome: Outcome, run: str, now: float) -> Step:
    verdict, detail = outcome.verdict, _storable(outcome.detail)
    changes: dict[str, Any] = {}
    state = "done" if verdict == "done" else "failed"
    if verdict == "errored":
        changes["failures"] = failures = step.get("failures", 0) + 1
        if failures <= step.get("retries", 0):
            delay = min(step.get("retry_delay", 0) * 2 ** min(failures - 1, 40), 10**9)
            state, detail = "pending", f"{detail}; retry {failures} of {step.get('retries')}"
            if delay:
                changes["not_before"] = stamp(math.ceil(now + delay))
                detail += f" in {span(delay)}"
    elif verdict == "unfinished":
        changes["unfinished"] = runs = step.get("unfinished", 0) + 1
        state, detail = "pending" if runs < MAX_UNFINISHED else "failed", f"{detail} (run {runs} of {MAX_UNFINISHED})"
    elif verdict in ("interrupted", "lost") and step.get("rerun_if_lost"):
        changes["losses"] = losses = step.get("losses", 0) + (step.state == "running")
        state = "pending" if losses <= MAX_RERUNS else "failed"
    elif verdict in ("requeued", "unstarted"):
        state = "pending"
        if verdict == "unstarted":
            changes["attempts"] = step.get("attempts", 1) - 1 or None
    result = {**outcome.result, "at": stamp(now), "run": run, "detail": detail}
    after = step.changed(
        state=state,
        result=result | {"lost": True} if verdict == "lost" else result,
        claim_names=_names(step, outcome.claim_name),
        **changes,
    )
    return _closed(after, step)


def merged(ours: Step, theirs: Step) -> Step | None:
    """Our unpublished result on top of a step that was meanwhile renewed, cancelled or called lost."""
    if ours.state not in ("done", "failed", "pending") or not awaits(theirs, ours.token):
        return None
    return _closed(ours.changed(revision=theirs.get("revision"), cancel=theirs.get("cancel")), theirs)


def _closed(step: Step, before: Step) -> Step:
    # What was cancelled, or has been seen as failed and perhaps cleaned up after, never runs again by itself.
    if step.state == "pending" and (before.get("cancel") or before.state == "failed"):
        why = f"cancelled by {before.get('cancel')}" if before.get("cancel") else "already reported as lost"
        result = {**step.result, "detail": f"{step.detail}; not repeated: {why}"}
        step = step.changed(state="failed", not_before=None, result=result)
    if step.state == "pending":
        return step.changed(started=None, finished=None)
    return step.changed(finished=step.result.get("at"))


def _storable(text: str) -> str:
    """A reason may quote an agent or a path, and half a character in it could never be written."""
    return text.encode(errors="replace").decode()


def _names(step: Step, name: str | None) -> list[str] | None:
    """The newest names, which are the only ones that can still hold the card."""
    names = [known for known in step.get("claim_names", ()) if known != name]
    return [*names, name][-10:] if name else names or None
