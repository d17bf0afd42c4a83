"""A card's links to cards on other boards."""

import re
from typing import NamedTuple

from .card import Card

_LINK = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_.-]*)#[kK]?([0-9]{1,18})")


class Link(NamedTuple):
    board: str
    """The last component of that board's directory."""
    card: int

    @classmethod
    def parse(cls, text: str) -> "Link | None":
        match = _LINK.fullmatch(text)
        return cls(match[1], int(match[2])) if match else None

    @classmethod
    def of_tag(cls, tag: str) -> "Link | None":
        return cls.parse(tag[6:]) if tag.startswith("needs:") else None

    @property
    def tag(self) -> str:
        return f"needs:{self}"

    def __str__(self) -> str:
        return f"{self.board}#{self.card}"


def links(card: Card) -> list[Link]:
    return [link for link in map(Link.of_tag, card.tags) if link]


def combined(states: list[str]) -> str | None:
    """One word for all links of a card; None if any of them cannot be measured here."""
    if not set(states) <= {"settled", "open", "missing"}:
        return None
    return next((state for state in states if state != "settled"), "settled")
