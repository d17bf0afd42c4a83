"""Adds the entries of a list to a board as cards."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..board.board import Board
from ..board.card import Card
from ..board.edits import Editor, new
from ..board.importing import entries, issues, markdown


class Imported(NamedTuple):
    """Says what an import has done."""

    cards: Sequence[Card]
    known: int
    """How many entries had a card already."""
    done: int
    """How many entries were ticked off or closed."""


def import_cards(
    board: Board, text: str, source: str, fields: Mapping[str, Any], editor: Editor, role: str, *, dry_run: bool = False
) -> Imported:
    """Add a card with these `fields` for each new entry of a Markdown list or of JSON issues: all of them, or none."""
    listing = (issues if issues.is_json(text) else markdown).read(text, source).checked()
    plans: list[entries.Import] = []

    def drafts(first: int) -> Sequence[Card]:
        plans.append(entries.planned(listing, list(board.cards()), first, fields))
        return () if dry_run else plans[-1].new

    cards = board.add_all(drafts, editor, role)
    for warning in plans[-1].warnings:
        board.warn(warning)
    cards = [new(card, board.existing_config(), editor) for card in plans[-1].new] if dry_run else cards
    return Imported(cards, plans[-1].known, sum(entry.is_done for entry in listing.entries))
