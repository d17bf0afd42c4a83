"""Carries out a review that turns work down: `send-back` and `reject`."""

import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..board import edits, review
from ..board.card import Card
from ..board.config import BoardConfig
from ..board.edits import Editor
from ..errors import KarrError
from ..git import branches
from ..model.question import on_step
from ..views.reviews import Desk, NamedCard
from . import questions
from .actor import Actor


class Reviewed(NamedTuple):
    """Says what a review has done with one card. `left` means that it has changed nothing."""

    name: NamedCard
    card: Card
    outcome: Literal["accepted", "sent back", "rejected", "left"]
    detail: str
    commit: str | None = None
    """The commit that has landed, or else the one that was reviewed."""

    def plain(self) -> dict[str, Any]:
        """Return the result as `--json` gives it."""
        card = {"card": str(self.card.id), "title": self.card.text("title"), "status": self.card.status}
        return {
            "repo": self.name.project.name,
            **card,
            "outcome": self.outcome,
            "detail": self.detail,
            "commit": self.commit,
        }


def send_back(actor: Actor, desk: Desk, name: str, note: str) -> Reviewed:
    """Put a note on a card, and the card where the next drain picks it. Its agent then goes on from its branch."""
    if not note.strip():
        raise KarrError("a note needs some text")
    named = _begin(actor, desk, name, "send-back")
    tip = named.project.branches.tips.get(branches.of_card(named.number))
    card = edit(named, lambda card, config, editor: review.sent_back(card, config, editor, note, tip, "send-back"))
    _withdraw_questions(actor, desk, named)
    return Reviewed(named, card, "sent back", f"it is in {card.status}, for the next drain", tip)


def reject(actor: Actor, desk: Desk, name: str, note: str, *, again: bool) -> Reviewed:
    """Delete a card's branch, and take the card from the agents; or with `again`, have them begin it afresh."""
    named = _begin(actor, desk, name, "reject")
    project, branch = named.project, branches.of_card(named.number)
    card = project.board.existing_card(named.number)
    if (standing := project.standing(card)).is_merged:
        raise KarrError(f"{branch} is merged already, so deleting it would undo nothing")
    if standing.is_finished and not standing.tip:
        raise KarrError(f"card {card.id} is {card.status} and has no branch, so there is nothing to reject")
    commit = standing.tip or review.Mark.on(card, review.REJECTED).commit or None
    # The branch goes only once the card names its commit, and the card is offered only once the branch has gone.
    card = edit(named, lambda card, config, editor: review.rejected(card, config, editor, note, commit))
    if standing.tip:
        _block_cards_built_on(desk, named, card, standing.tip)
        project.branches.keep(standing.tip, branch)
        project.branches.delete(branch)
    card = edit(named, review.offered_again) if again else card
    _withdraw_questions(actor, desk, named)
    gone = f"{branch} is deleted, and was at {standing.tip[:12]}" if standing.tip else "it has no branch"
    return Reviewed(named, card, "rejected", f"{gone}; the card is in {card.status}", commit)


def check_at_rest(desk: Desk, named: NamedCard) -> None:
    """Refuse a card whose step is still at work, since its branch is not yet what its agent has handed off."""
    if step := desk.step_at_work(named):
        raise KarrError(f"step {step.id} is still at work on card {named.number}; wait for it, or cancel it")


def edit(named: NamedCard, change: Callable[[Card, BoardConfig, Editor], Card]) -> Card:
    """Change a card on the remote, or raise."""
    board, editor = named.project.board, Editor(time.time())
    return board.edit(
        named.number, lambda card, config: change(card, config, editor), editor, "move", "user", allow_offline=False
    )


def _begin(actor: Actor, desk: Desk, name: str, command: str) -> NamedCard:
    actor.check_may_review(command)
    check_at_rest(desk, named := desk.card(name))
    desk.refresh(named.project)
    named.project.board.existing_config()
    return named


def _withdraw_questions(actor: Actor, desk: Desk, named: NamedCard) -> None:
    """Withdraw what the card's agent has asked, since the review settles it. Its step would otherwise go on waiting."""
    runs = desk.last_runs_of(named)
    if not (desk.hub and runs and runs.step.work.suspended and not runs.chain.is_past):
        return
    for question in (q for q in on_step(desk.hub.mailbox.all(), runs.chain, runs.step.id) if not q.reply):
        try:
            questions.withdraw(actor, question.id)
            desk.warn(f"question #{question.id} about card {named.number} is withdrawn")
        except KarrError as error:
            desk.warn(f"card {named.number} still waits for an answer to question #{question.id}: {error}")


def _block_cards_built_on(desk: Desk, named: NamedCard, card: Card, tip: str) -> None:
    """Block each card whose branch holds the rejected work, or accepting that card would land it after all."""
    project, commits = named.project, named.project.branches.commits
    own = set(commits.between(bases := project.bases(card, tip), [tip]))
    reason = f"its branch holds the rejected work of card {card.id}; reject it too"
    for other in list(project.board.cards()):
        theirs = project.branches.tips.get(branches.of_card(other.id))
        if theirs and not commits.contains(tip, theirs) and own.intersection(commits.between(bases, [theirs])):
            edit(built := NamedCard(project, other.id), lambda card, config, editor: edits.blocked(card, reason))
            desk.warn(f"{built} is now blocked: {reason}")
