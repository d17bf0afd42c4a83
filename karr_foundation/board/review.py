"""What a review leaves on a card, and what the card's place on the board means for its branch."""

import re

from ..model.stamps import stamp
from . import edits, links
from .card import Card
from .config import BoardConfig
from .edits import Editor

NO_CODE = "no-code"
"""The tag of a card that may be finished without a change to any file."""
SENT_BACK = "sent_back"
"""The field that holds the commit which a reviewer has sent back."""
REJECTED = "rejected"
"""The field that says when, and at which commit, the card's work was last rejected."""
RUNS = "agent_runs"
"""The field that counts the runs of agents on the card's branch."""


def runs_on(card: Card) -> int:
    return int(count) if re.fullmatch("[0-9]{1,9}", count := card.text(RUNS)) else 0


def dependencies(card: Card, board_name: str) -> list[str]:
    """Return the cards of its own board that a card comes after, by its `depends_on` or by a link."""
    linked = (str(link.card) for link in links.links(card) if link.board == board_name)
    return list(dict.fromkeys([*card.depends_on, *linked]))


def is_handed_off(card: Card, config: BoardConfig) -> bool:
    """Say whether the card stands where an agent leaves finished work."""
    return card.status in (config.handoff, config.final)


def awaits_review(card: Card, config: BoardConfig, *, has_branch: bool, is_merged: bool) -> bool:
    """Say whether a person has yet to look at the card's work. Finishing a card does not merge its branch."""
    if has_branch:
        return is_handed_off(card, config) and not is_merged
    return card.status == config.handoff != config.working_status


def accepted(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Finish the card, whoever holds it."""
    if card.status not in config.terminal:
        card = _taken_to(card, config, editor, config.final)
    return card.changed(**{SENT_BACK: None})


def sent_back(card: Card, config: BoardConfig, editor: Editor, note: str, commit: str | None) -> Card:
    """Put the note on the card, and the card where agents pick it."""
    card = _taken_to(card, config, editor, _where_picked(config)).changed(**{SENT_BACK: commit})
    return edits.noted(card, f"Sent back: {note}", editor.now)


def rejected(card: Card, config: BoardConfig, editor: Editor, note: str, commit: str | None, *, again: bool) -> Card:
    """Note that the card's work is dropped, and move the card out of the agents' way, or `again` into it."""
    rests = not again and config.holds_back("backlog")
    card = _taken_to(card, config, editor, "backlog" if rests else _where_picked(config))
    if not (again or rests):
        card = edits.blocked(card, "rejected")  # This board has no column that agents leave alone.
    card = card.changed(**{SENT_BACK: None, RUNS: None, REJECTED: " ".join(filter(None, [stamp(editor.now), commit]))})
    words = "Rejected" + (f" the commit {commit}" if commit else "") + (f": {note}" if note.strip() else "")
    return edits.noted(card, words, editor.now)


def _where_picked(config: BoardConfig) -> str:
    """Return the first column that agents pick cards from."""
    return next(status for status in config.statuses if not config.holds_back(status))


def _taken_to(card: Card, config: BoardConfig, editor: Editor, status: str) -> Card:
    """Move a card, and leave it neither claimed nor blocked."""
    free = edits.unblocked(edits.released(card))
    return edits.released(edits.move(free, config._replace(needs_claim=frozenset()), editor, status))
