"""Asks, answers and withdraws questions."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import KarrError
from ..hub.mailbox import number_of
from ..local import shown_subjects
from ..machine.trust import Signer
from ..model import stamps
from ..model.audit_entry import AuditEntry
from ..model.question import Question, check_answer
from . import approvals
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
    actor: Actor,
    number: int | str,
    text: str,
    note: str | None,
    *,
    force: bool = False,
    seen: str | None = None,
    signer: Signer | None = None,
    subject: str | None = None,
    show: Callable[[approvals.Covered], None] = lambda covered: None,
) -> Question:
    """Store an answer. `force` and `seen` are as for `Mailbox.answer`.

    A `signer` signs only a question with that `subject`, if one is given, and `show` hears first what that covers.
    """
    hub, signature = actor.begin("answer"), None
    if signer and (question := _to_sign(actor, number, subject)):
        if not force:
            check_answer(question, text)
        signature, seen = approvals.signature(actor, question, text, signer, show), question.version
    with actor.audited(lambda: [_entry(actor, "answer", number, f"{text}{', with a signature' * bool(signature)}")]):
        terms = {"force": force, "only_escalated": actor.is_coordinator}
        return hub.mailbox.answer(number, text, note, actor.person, seen=seen, signature=signature, **terms)


def withdraw(actor: Actor, number: int | str) -> int:
    """Remove a question with its answer, and return how many refs were deleted."""
    hub = actor.begin("withdraw", recover=False)
    with actor.audited(lambda: [_entry(actor, "withdraw", number, "withdrawn")]):
        return hub.mailbox.delete(number)


def _to_sign(actor: Actor, number: int | str, subject: str | None) -> Question | None:
    """Pull, and return the question if it has approvers. It must still have the subject that the person has read.

    That is the given `subject`, or else the one that `questions` has shown here, or else the one in the clone.
    """
    hub = actor.hub
    hub.catch_up()
    in_clone = hub.mailbox.find(number)
    hub.pull()
    question = hub.mailbox.existing(number)
    read = subject or shown_subjects.recall(hub.state_directory, question.id) or (in_clone or question).ask.subject
    if read != question.ask.subject:
        raise KarrError(f"question #{question.id} is no longer the one that you have read; see `questions` again")
    if not question.ask.approvers:
        actor.warn(f"question #{question.id} has no approvers, so the answer is not signed")
    return question if question.ask.approvers else None


def _entry(actor: Actor, action: str, number: int | str, outcome: str) -> AuditEntry:
    question = actor.hub.mailbox.find(number)
    about = f"question #{number_of(number)}" + (
        f" of step {question.ask.step}" if question and question.ask.step else ""
    )
    return AuditEntry(action=action, name=question.chain_name if question else "", detail=f"{about}: {outcome}")
