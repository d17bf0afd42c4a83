"""The events that a machine reports to people."""

from collections.abc import Iterable
from typing import Any

from .chain import Chain
from .question import Question
from .stamps import span
from .wants import occurrence

Alerts = dict[str, dict[str, Any]]
"""Events, each under a key that stays the same wherever and whenever it is seen."""


def chain_alerts(chain: Chain, now: float) -> Alerts:
    about = {"chain": chain.id, "name": chain.name or None}
    found: Alerts = {}
    if chain.fault:
        event = {"event": "step_failed", **about, "step": None, "host": None, "reason": chain.fault}
        found[f"fault {chain.name} {chain.id}"] = event | {"message": f"{chain.label}: {chain.fault}"}
    for step in chain.having("failed", "stale"):
        host = step.claim.get("host") if step.state == "failed" else None
        found[occurrence(chain, step)] = {
            "event": f"step_{step.state}",
            **about,
            "step": step.id,
            "host": host,
            "reason": step.detail,
            "message": f"{chain.label}: step {step.id} {'is stale' if step.state == 'stale' else 'failed'}"
            + (f" on {host}" if host else "")
            + f": {step.detail}",
        }
    for step_id, reason in chain.broken.items() if chain.id else ():
        event = {"event": "step_failed", **about, "step": step_id, "host": None, "reason": reason}
        found[f"broken {chain.id} {step_id}"] = event | {"message": f"{chain.label}: {reason}"}
    if chain.overdue(now):
        message = f"{chain.label} is not done {span(chain.header['deadline'])} after it was planned"
        found[f"overdue {chain.id}"] = {"event": "chain_overdue", **about, "message": message}
    if chain.state() == "done":
        attempts = sum(step.get("attempts", 0) for step in chain.steps.values())
        found[f"done {chain.id} {attempts}"] = {"event": "chain_done", **about, "message": f"{chain.label} is done"}
    return found


def question_alerts(chain: Chain, questions: Iterable[Question], now: float) -> Alerts:
    return {
        f"question {question.id} {question.ask.get('token') or question.ask.get('asked')}": {
            "event": "question_waiting",
            "chain": chain.id,
            "name": chain.name or None,
            "step": question.ask.get("step"),
            "id": question.id,
            "question": question.text,
            "options": question.ask.get("options", []),
            "message": f"question #{question.id} waits for an answer: {question.text}",
        }
        for question in questions
        if question.chain_name == chain.name and question.counts_for(chain.id) and question.answer(now) is None
    }
