"""Decides when a chain needs a new plan, and when the coordinator is due to be called for that."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from .. import stamps
from ..chain import Chain
from ..question import Question, on_step
from ..record import Record, part, record, replace, stored_as
from ..running import conditions
from ..step import Claim, Step
from ..work import LIMIT

FIRST_BACKOFF = 600


class ReplanRequest(NamedTuple):
    """One cause for which a chain cannot go on as it was planned."""

    key: str
    """The key stays the same for as long as the same cause stands."""
    name: str
    chain: str
    step: str
    policy: str
    reason: str


@record
class Turn(Record):
    """The fleet's record of the last call to the coordinator. `schemas/planner.json` describes each key."""

    state: Literal["running", "done"] | None = None
    claim: Claim = part(Claim)
    request_keys: tuple[str, ...] = stored_as("wants", ())
    fruitless: int | None = None
    not_before: str | None = None
    detail: str | None = None

    def is_held_by(self, token: str) -> bool:
        return self.state == "running" and self.claim.token == token


def occurrence(chain: Chain, step: Step, *more: object) -> str:
    """Return a key that tells this failure of a step from its next one. Local state holds these keys."""
    parts = (chain.id, step.id, step.state, step.token, step.stale_at, *more)
    revision = None if step.token or step.state == "pending" else step.revision
    return hashlib.sha256(repr((*parts, revision)).encode()).hexdigest()[:20]


def requests(chain: Chain, questions: Sequence[Question], now: float) -> list[ReplanRequest]:
    """Return every cause for which the chain needs the planner now."""
    if not chain.id or chain.fault:
        return []

    def request(step: Step, policy: str, reason: str, *cause: object) -> ReplanRequest:
        return ReplanRequest(occurrence(chain, step, *cause), chain.name, str(chain.id), step.id, policy, reason)

    found = []
    for step in chain.failures():
        # A new plan would only bring back what a person has cancelled or must decide on, or go past their limit.
        is_for_a_person = step.cancel or step.is_held or step.result.outcome == LIMIT
        if (not chain.name or step.on_stall == "plan") and not is_for_a_person:
            policy = step.on_stall if step.state == "failed" and step.on_stall is not None else "plan"
            found.append(request(step, policy, f"{step.state}: {step.detail}"))
    for step in (
        step for step in chain.ready() if not (step.is_held or conditions.outcome_without_running(chain, step))
    ):
        if step.traits.awaits_answer:
            for question in on_step(questions, chain, step.id):
                if question.escalated(now):
                    found.append(request(step, "escalate_to_ai", f"question #{question.id} is escalated", question.id))
                elif question.state(now) == "overdue" and question.policy != "block" and question.answer(now) is None:
                    found.append(request(step, "plan", f"question #{question.id} has no default to use", question.id))
        elif step.traits.awaits_plan:
            found.append(request(step, "plan", "plan step" if step.traits.known else f"unknown kind {step.kind}"))
    return found


def fruitless_replans(chain: Chain) -> int:
    """Count the coordinator's consecutive plans and amendments, up to now, that led to no finished step."""
    latest = (step for step in chain.steps.values() if (step.revision or 0) == chain.header.revision)
    worked = any(step.state == "done" and step.finished for step in latest)
    return 0 if worked else chain.header.replans or 0


def call_due(last: Turn, keys: Collection[str], now: float) -> bool:
    """Say whether to call the coordinator for the requests with these keys, given its last finished turn."""
    asked = set(last.request_keys)
    if not asked.issuperset(keys):
        return True
    if not keys or (asked == set(keys) and not last.fruitless):
        return False
    return now >= (stamps.seconds(last.not_before) or 0)


def turn_begun(last: Turn, keys: Collection[str], claim: Claim) -> Turn:
    """Return the record of a new call. The count of fruitless calls is reset if any request is new."""
    fruitless = (last.fruitless or 0) if set(last.request_keys).issuperset(keys) else 0
    return Turn(state="running", claim=claim, request_keys=tuple(sorted(keys)), fruitless=fruitless)


def turn_ended(turn: Turn, detail: str, *, fruitful: bool, now: float) -> Turn:
    """Return the record of a finished call. The backoff before the next call doubles with each fruitless call."""
    fruitless = 0 if fruitful else (turn.fruitless or 0) + 1
    rest = FIRST_BACKOFF * 2 ** min(max(fruitless - 1, 0), 16)
    return replace(turn, state="done", detail=detail, fruitless=fruitless, not_before=stamps.stamp(now + rest))
