"""Asks, answers and withdraws questions."""

import time
from collections.abc import Mapping
from typing import Any

from ..errors import KarrError
from ..model import stamps
from ..model.question import Question
from .actor import Actor


def ask(actor: Actor, text: str, terms: Mapping[str, Any], wait: object = None) -> Question:
    """Store a question. `terms` has keys of `schemas/question.json`, of which the empty ones are left out.

    `wait` gives the deadline, in seconds from now.
    """
    fields = {key: value for key, value in terms.items() if value not in (None, "", [], ())}
    if wait is not None:
        if "deadline" in fields:
            raise KarrError("give either wait or deadline, not both")
        if not (isinstance(wait, (int, float)) and 0 < wait <= 10**9):
            raise KarrError("--wait must be a positive number of seconds, at most 1,000,000,000")
        fields["deadline"] = stamps.stamp(time.time() + wait)
    return actor.begin("ask", recover=False).mailbox.ask({"policy": "block", **fields, "question": text}, actor.person)


def answer(
    actor: Actor, number: int | str, text: str, note: str | None, *, force: bool = False, seen: str | None = None
) -> Question:
    """Store an answer. `force` and `seen` are as for `Mailbox.answer`."""
    mailbox = actor.begin("answer").mailbox
    return mailbox.answer(number, text, note, actor.person, force=force, only_escalated=actor.is_coordinator, seen=seen)


def withdraw(actor: Actor, number: int | str) -> int:
    """Remove a question with its answer, and return how many refs were deleted."""
    return actor.begin("withdraw", recover=False).mailbox.delete(number)
