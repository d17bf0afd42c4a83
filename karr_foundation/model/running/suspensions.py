"""Carries the cards whose agents wait for an answer from one chain into the next of the same name."""

from collections.abc import Iterable

from ..chain import Chain
from ..question import Question, on_step
from ..record import replace
from ..step import Step


def taken_over(step: Step, before: Chain) -> Step:
    """Return a new step as suspended, with the work so far, if its card was suspended in the chain `before`."""
    old = before.steps.get(step.id)
    is_same = old and (old.member.item, old.kind, old.worktree) == (step.member.item, step.kind, step.worktree)
    if not (old and is_same and old.is_suspended_card and step.state == "pending"):
        return step
    return replace(step, work=old.work, claim_names=old.claim_names, holds_place=True)


def questions_of(steps: Iterable[Step], before: Chain, mailbox: list[Question]) -> list[Question]:
    """Return the questions of the steps that were taken over, bound to the new chain."""
    return [
        question._replace(ask=replace(question.ask, chain=step.chain))
        for step in steps
        for question in on_step(mailbox, before, step.id)
    ]
