"""The entries of a list, whatever its format, and the cards that they become."""

import collections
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
_PLACE = " (list: "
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
    tags: tuple[str, ...] = ()
    is_done: bool = False
    section: str = ""
    """The heading that it stands under."""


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
    keys = _keys(listing.entries)
    ids = _cards_of(keys, cards)
    fresh = {key: entry for entry, key in keys.items() if key not in ids and not entry.is_done}
    ids |= {key: number for number, key in enumerate(fresh, first)}
    by_title = {_folded(card.text("title")): card.id for card in cards}
    titles, new, warnings = set(by_title), [], list(listing.warnings)
    for key, entry in fresh.items():
        after = []
        for name in _names_of_dependencies(entry):
            earlier_issue = re.sub("[0-9]+$", name, entry.origin) if name.isdigit() else ""
            if len(named := _entries_named(name, listing.entries)) == 1:
                after += [] if named[0].is_done else [ids[keys[named[0]]]]
            elif not named and (other := ids.get(earlier_issue) or by_title.get(_folded(name))):
                after.append(other)
            else:
                why = "fits several entries" if named else "is not in the list"
                unset = f"{shown(name)} {why}, so card {ids[key]} does not wait for it; see `board edit`"
                warnings.append(f"{listing.source}:{entry.line}: {unset}")
        title = f"{entry.section}: {entry.title}" if entry.section and _folded(entry.title) in titles else entry.title
        titles.add(_folded(entry.title))
        lists = {"tags": [*entry.tags, *fields.get("tags", ())], "depends_on": [n for n in after if n != ids[key]]}
        own = {"title": title, IMPORTED: key} | {k: list(dict.fromkeys(v)) for k, v in lists.items() if v}
        new.append(Card(ids[key], {**fields, **own}, entry.body))
    return Import(new, sum(not entry.is_done for entry in listing.entries) - len(new), warnings)


def _keys(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Return what identifies each entry. Only items that are alike in title, heading and body share a key."""
    keys: dict[Entry, str] = {}
    bodies: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        title, section = _folded(entry.title), _folded(entry.section)
        seen = bodies.setdefault((title, section), [])
        seen += [entry.body] * (entry.body not in seen)
        place = f"{section} {seen.index(entry.body) + 1}".strip() if seen[0] != entry.body else section
        keys[entry] = entry.origin or (f"{title}{_PLACE}{place})" if place else title)
    return keys


def _cards_of(keys: Mapping[Entry, str], cards: Sequence[Card]) -> dict[str, int]:
    """Return the card of each key that has one. Failing that, an entry takes a spare card of its title."""
    ids = {card.text(IMPORTED): card.id for card in cards if card.text(IMPORTED)}
    in_the_list, spare = set(keys.values()), collections.defaultdict(list)
    for card in (card for card in cards if card.text(IMPORTED) not in in_the_list):
        spare[card.text(IMPORTED).partition(_PLACE)[0] or _folded(card.text("title"))].append(card.id)
    for entry, key in keys.items():
        if key not in ids and spare[_folded(entry.title)]:
            ids[key] = spare[_folded(entry.title)].pop(0)
    return ids


def _names_of_dependencies(entry: Entry) -> list[str]:
    """Return what follows each "depends on": several numbers, or one title. `other/repo#3` is no number of ours."""
    names = []
    for text in (*_IN_TITLE.findall(entry.title), *_IN_BODY.findall(entry.body)):
        are_numbers = not re.sub(r"[0-9#,&.\s]|and", "", text)
        references = [word.removeprefix("#") for word in re.findall(r"(?<![\w./-])[\w./-]*#[0-9]+", text)]
        names += re.findall("[0-9]+", text) if are_numbers else references or [text.strip()]
    return names


def _entries_named(name: str, entries: Sequence[Entry]) -> list[Entry]:
    if name.isdigit():
        return [entry for entry in entries if entry.number == name]
    wanted = _folded(name).strip("\"'`.")
    return [entry for entry in entries if _folded(_IN_TITLE.sub("", entry.title)).strip("\"'`.") == wanted]


def _folded(title: str) -> str:
    return " ".join(unicodedata.normalize("NFC", title).casefold().split())
