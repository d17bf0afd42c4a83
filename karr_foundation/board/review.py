"""What a review leaves on a card, and what the card's place on the board means for its branch."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..model.stamps import stamp
from . import edits, links
from .card import Card
from .config import BoardConfig
from .edits import Editor

NO_CODE = "no-code"
"""The tag of a card that may be finished without a change to any file."""
SENT_BACK, REJECTED = "sent_back", "rejected"
"""The fields that hold a `Mark` of the last time that the card's work was sent back, or rejected."""
RUNS = "agent_runs"
"""The field that counts the runs of agents on the card's branch."""
BUILT_ON = "built_on"
"""The field that lists, as CARD:COMMIT, the unmerged work of other cards that the card's branch has started from."""


class Mark(NamedTuple):
    """Says when a review turned down which commit. A card stores it as words in one field."""

    time: str = ""
    by: str = ""
    """The command that did so."""
    commit: str = ""

    @classmethod
    def on(cls, card: Card, field: str) -> "Mark":
        mark = cls(*card.text(field).split()[:3])
        return mark if re.fullmatch("[0-9a-f]*", mark.commit) else mark._replace(commit="")

    def __str__(self) -> str:
        return " ".join(self).strip()


def runs_on(card: Card) -> int:
    return int(count) if re.fullmatch("[0-9]{1,9}", count := card.text(RUNS)) else 0


def built_on(card: Card) -> dict[str, str]:
    """Return the number of the card that each commit in `BUILT_ON` has come from."""
    return {commit: id for id, commit in re.findall("([0-9]+):([0-9a-f]{40,64})", card.text(BUILT_ON))}


def building_on(card: Card, commits: Mapping[str, str]) -> Card:
    return card.changed(**{BUILT_ON: " ".join(f"{id}:{commit}" for commit, id in commits.items()) or None})


def dependencies(card: Card, board_name: str) -> list[str]:
    """Return the cards of its own board that a card comes after, by its `depends_on` or by a link."""
    linked = (str(link.card) for link in links.links(card) if link.board == board_name)
    return list(dict.fromkeys([*card.depends_on, *linked]))


def is_handed_off(card: Card, config: BoardConfig) -> bool:
    """Say whether the card stands where an agent leaves finished work."""
    return card.status == config.final or card.status == config.handoff != config.working_status


def may_be_accepted(card: Card, config: BoardConfig) -> bool:
    """Say whether the card is handed off, or still lies as `accept` has sent it back, for a person to try again."""
    is_untouched = card.status == _where_picked(config) and not card.claimed_by
    is_ours = is_untouched and Mark.on(card, SENT_BACK).by == "accept"
    return not card.blocked and (is_handed_off(card, config) or card.status == config.handoff or is_ours)


def accepted(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Finish the card, whoever holds it."""
    if card.status not in config.terminal:
        card = _taken_to(card, config, editor, config.final)
    return card.changed(**{SENT_BACK: None, BUILT_ON: None})


def sent_back(card: Card, config: BoardConfig, editor: Editor, note: str, commit: str | None, by: str) -> Card:
    """Put the note on the card, unless it is the last one there, and the card where agents pick it.

    The next agent must change the `commit` only if that was handed off. Otherwise it may be all that the card needs.
    """
    commit = commit if may_be_accepted(card, config) or commit == Mark.on(card, SENT_BACK).commit else None
    mark, words = Mark(stamp(editor.now), by, commit or ""), f"Sent back: {note.rstrip()}"
    card = _taken_to(card, config, editor, _where_picked(config)).changed(**{SENT_BACK: str(mark)})
    return card if card.body.endswith(words) else edits.noted(card, words, editor.now)


def rejected(card: Card, config: BoardConfig, editor: Editor, note: str, commit: str | None) -> Card:
    """Note that the card's work is dropped, and put the card where agents leave it alone."""
    if config.holds_back("backlog"):
        card = _taken_to(card, config, editor, "backlog")
    else:
        card = edits.blocked(_taken_to(card, config, editor, _where_picked(config)), "rejected")
    card = card.changed(**{SENT_BACK: None, RUNS: None, REJECTED: str(Mark(stamp(editor.now), "reject", commit or ""))})
    words = "Rejected" + (f" the commit {commit}" if commit else "") + (f": {note.rstrip()}" if note.strip() else "")
    return card if card.body.endswith(words) else edits.noted(card, words, editor.now)


def offered_again(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Put a rejected card where agents pick it."""
    return _taken_to(card, config, editor, _where_picked(config))


def _where_picked(config: BoardConfig) -> str:
    """Return the first column that agents pick cards from."""
    return next(status for status in config.statuses if not config.holds_back(status))


def _taken_to(card: Card, config: BoardConfig, editor: Editor, status: str) -> Card:
    """Move a card, and leave it neither claimed nor blocked."""
    free = edits.unblocked(edits.released(card))
    return edits.released(edits.move(free, config._replace(needs_claim=frozenset()), editor, status))
