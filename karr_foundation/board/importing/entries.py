"""The entries of a list, whatever its format, and the cards that they become."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...documents.checking import shown
from ...errors import InvalidDocument
from ..card import Card

MOST_ENTRIES = 1000
IMPORTED = "imported"
"""The field by which a second import knows a card, even under a new title."""

_LONGEST_TITLE, _LONGEST_BODY = 1000, 200_000
_WORDS = "(?:depends on|blocked by)"
_IN_BODY = re.compile(rf"(?im)^[-*+ \t]{{0,12}}{_WORDS}[:* ]{{1,6}}(\S.{{0,2000}})$")
_IN_TITLE = re.compile(rf"(?i)\((?:{_WORDS}|after(?= #?[0-9]+[,) ])):? ([^()]+)\)$")


class Entry(NamedTuple):
    """One thing to do."""

    line: int
    title: str
    body: str = ""
    number: str = ""
    """Its number in the list or in the issue tracker, by which other entries may name it."""
    origin: str = ""
    """What identifies it in the issue tracker. Without that, its title does."""
    tags: Sequence[str] = ()
    is_done: bool = False

    @property
    def key(self) -> str:
        return self.origin or _folded(self.title)


class Listing(NamedTuple):
    """What a file holds."""

    source: str
    entries: Sequence[Entry]
    warnings: Sequence[str] = ()

    def checked(self) -> "Listing":
        """Return the listing, or raise if it is past a limit."""
        if len(self.entries) > MOST_ENTRIES:
            raise InvalidDocument([f"{self.source}: more than the limit of {MOST_ENTRIES:,} entries"])
        for entry in (e for e in self.entries if len(e.title) > _LONGEST_TITLE or len(e.body) > _LONGEST_BODY):
            limits = f"a title may have {_LONGEST_TITLE:,} characters, and a body {_LONGEST_BODY:,}"
            raise InvalidDocument([f"{self.source}:{entry.line}: {limits}"])
        return self


class Import(NamedTuple):
    """What importing a listing does to a board."""

    new: Sequence[Card]
    known: int
    """How many open entries have a card already."""
    warnings: Sequence[str]


def planned(listing: Listing, cards: Sequence[Card], first: int, fields: Mapping[str, Any]) -> Import:
    """Return cards for the open entries that the board lacks, numbered from `first` and with these `fields`."""
    by_title = {_folded(card.text("title")): card.id for card in cards}
    by_hand = {_folded(card.text("title")): card.id for card in cards if not card.text(IMPORTED)}
    ids = by_title | {card.text(IMPORTED): card.id for card in cards}
    fresh: list[Entry] = []
    for entry in listing.entries:
        if entry.key not in ids and _folded(entry.title) in by_hand:
            ids[entry.key] = by_hand[_folded(entry.title)]
        elif entry.key not in ids and not entry.is_done:
            ids[entry.key] = first + len(fresh)
            fresh.append(entry)
    new, warnings = [], list(listing.warnings)
    for entry in fresh:
        after = []
        for name in _names_of_dependencies(entry):
            if len(named := _entries_named(name, listing.entries)) == 1:
                after += [] if named[0].is_done else [ids[named[0].key]]
            elif not named and _folded(name) in by_title:
                after.append(by_title[_folded(name)])
            else:
                why = "fits several entries" if named else "is not in the list"
                unset = f"{shown(name)} {why}, so card {ids[entry.key]} does not wait for it; see `board edit`"
                warnings.append(f"{listing.source}:{entry.line}: {unset}")
        lists = {
            "tags": [*entry.tags, *fields.get("tags", ())],
            "depends_on": [n for n in after if n != ids[entry.key]],
        }
        own = {"title": entry.title, IMPORTED: entry.key} | {k: list(dict.fromkeys(v)) for k, v in lists.items() if v}
        new.append(Card(ids[entry.key], {**fields, **own}, entry.body))
    return Import(new, sum(not entry.is_done for entry in listing.entries) - len(new), warnings)


def _names_of_dependencies(entry: Entry) -> list[str]:
    """Return what follows each "depends on": several numbers, or one title."""
    names = []
    for text in (*_IN_TITLE.findall(entry.title), *_IN_BODY.findall(entry.body)):
        are_numbers = not re.sub(r"[0-9#,&.\s]|and", "", text)
        names += re.findall("[0-9]+", text) if are_numbers else re.findall("#([0-9]+)", text) or [text.strip()]
    return names


def _entries_named(name: str, entries: Sequence[Entry]) -> list[Entry]:
    if name.isdigit():
        return [entry for entry in entries if entry.number == name]
    wanted = _folded(name).strip("\"'`.")
    return [entry for entry in entries if _folded(_IN_TITLE.sub("", entry.title)).strip("\"'`.") == wanted]


def _folded(title: str) -> str:
    return " ".join(unicodedata.normalize("NFC", title).casefold().split())
