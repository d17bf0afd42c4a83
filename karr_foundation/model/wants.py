"""When the planner is wanted, and when the coordinator is due for it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from . import stamps
from .chain import Chain
from .question import Question, on_step
from .step import Step

FIRST_BACKOFF = 600


class Want(NamedTuple):
    key: str
    """The same for as long as the same cause stands."""
    name: str
    chain: str
    step: str
    policy: str
    reason: str


def occurrence(chain: Chain, step: Step, *more: object) -> str:
    """Tells one failure of a step from the next."""
    parts = (chain.id, step.id, step.state, step.token, step.get("stale_at"), *more)
    revision = None if step.token or step.state == "pending" else step.get("revision")
    return hashlib.sha256(repr((*parts, revision)).encode()).hexdigest()[:20]


def wants(chain: Chain, questions: Sequence[Question], now: float) -> list[Want]:
    if not chain.id or chain.fault:
        return []

    def want(step: Step, policy: str, reason: str, *cause: object) -> Want:
        return Want(occurrence(chain, step, *cause), chain.name, str(chain.id), step.id, policy, reason)

    found = [
        want(step, step.get("on_stall", "plan") if step.state == "failed" else "plan", f"{step.state}: {step.detail}")
        for step in chain.having("failed", "stale")
        # A new plan would only bring back what a person has stopped.
        if (not chain.name or step.get("on_stall") == "plan") and not step.get("cancel")
    ]
    for step in chain.ready():
        if step.kind == "question":
            for question in on_step(questions, chain, step.id):
                if question.escalated(now):
                    found.append(want(step, "escalate_to_ai", f"question #{question.id} is escalated", question.id))
                elif question.state(now) == "overdue" and question.policy != "block" and question.answer(now) is None:
                    found.append(want(step, "plan", f"question #{question.id} has no default to use", question.id))
        elif step.wants_a_plan:
            found.append(want(step, "plan", "plan step" if step.kind == "plan" else f"unknown kind {step.kind}"))
    return found


def fruitless_replans(chain: Chain) -> int:
    """Coordinator chains in a row, up to this one, in which no step got done."""
    worked = any(step.state == "done" and step.get("finished") for step in chain.steps.values())
    return 0 if worked else int(chain.header.get("replans", 0))


def call_due(turn: Mapping[str, Any], keys: Collection[str], now: float) -> bool:
    """Whether to call the coordinator, given the record of its last finished turn."""
    asked = set(turn.get("wants", ()))
    if not asked.issuperset(keys):
        return True
    if not keys or (asked == set(keys) and not turn.get("fruitless")):
        return False
    return now >= (stamps.seconds(turn.get("not_before")) or 0)


def turn_begun(turn: Mapping[str, Any], keys: Collection[str], claim: Mapping[str, Any]) -> dict[str, Any]:
    again = set(turn.get("wants", ())).issuperset(keys)
    return {"state": "running", "claim": claim, "wants": sorted(keys), "fruitless": turn.get("fruitless", 0) * again}


def turn_ended(turn: Mapping[str, Any], detail: str, *, fruitful: bool, now: float) -> dict[str, Any]:
    fruitless = 0 if fruitful else turn.get("fruitless", 0) + 1
    rest = FIRST_BACKOFF * 2 ** min(max(fruitless - 1, 0), 16)
    return {**turn, "state": "done", "detail": detail, "fruitless": fruitless, "not_before": stamps.stamp(now + rest)}
