"""Reads a list of things to do as people type it in Markdown."""

import dataclasses
import os
import re

from ...errors import InvalidDocument
from ...model.words import listed
from .entries import MOST_ENTRIES, Entry, Listing

_BOX = r"\[(?P<mark>[ xX]?)\](?![(\[:])"
_ITEM = re.compile(
    rf"(?P<indent> *)(?:(?:[-*+•–]|(?P<number>[0-9]{{1,9}})[.)])(?: +|$|(?=\[))|(?=\[[ xX]?\] ))(?:{_BOX})?"
)
_HEADING = re.compile(r" {0,3}(?P<level>#{1,6}) +(?P<text>.*)")
_RULE = re.compile(r" {0,3}([-*_=]) *(?:\1 *){2,}")
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,})")
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n){0,100}?---\n")


@dataclasses.dataclass
class _Block:
    """A list item or a heading, with the lines that belong to it."""

    line: int
    title: str
    depth: int
    """An item's indentation, or a heading's level."""
    number: str = ""
    is_done: bool = False
    section: str = ""
    lines: list[str] = dataclasses.field(default_factory=list)

    def entry(self) -> Entry:
        indents = [line[: len(line) - len(line.lstrip(" \t"))] for line in self.lines if line[:1] in (" ", "\t")]
        margin = os.path.commonprefix(indents)
        body = "\n".join(line.removeprefix(margin) for line in self.lines).strip("\n")
        return Entry(
            self.line, " ".join(self.title.split()), body, self.number, is_done=self.is_done, section=self.section
        )


def read(text: str, source: str) -> Listing:
    """Return the outermost items of the text's lists; or if it has no list, its sections."""
    text = text.replace("\u00a0", " ")  # Text that was pasted from a web page has these.
    items, headings, loose = _blocks(_FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text), source)
    if not items:
        if not (sections := _sections(headings)):
            raise InvalidDocument([f"{source}: there is no list; start a line with `- ` for each card"])
        return Listing(source, [section.entry() for section in sections])
    unused = (
        [f"{source}:{loose[0]}: text outside the list is on no card (line {listed(map(str, loose))})"] if loose else []
    )
    return Listing(source, [item.entry() for item in items if item.title.strip()], unused)


def _blocks(text: str, source: str) -> tuple[list[_Block], list[_Block], list[int]]:
    """Return the items, the headings, and the numbers of the lines that are neither and belong to no item."""
    items: list[_Block] = []
    headings: list[_Block] = []
    loose: list[int] = []
    item, closer, opened_at, previous = None, "", 0, ""
    for number, line in enumerate(map(str.rstrip, text.split("\n")), 1):
        plain = line.expandtabs(4)
        indent = len(plain) - len(plain.lstrip(" "))
        is_inside = item is not None and (indent > item.depth + 1 or not plain)
        if len(items) > MOST_ENTRIES:
            return items, headings, loose
        if closer == "-->" or (not (closer or is_inside) and plain.lstrip().startswith("<!--")):
            closer, opened_at = ("", 0) if "-->" in plain else ("-->", opened_at or number)
            continue
        if closer or (fence := _FENCE.match(plain)):
            is_end = closer and plain.strip().startswith(closer) and not plain.strip().strip(closer[0])
            closer, opened_at = ("", 0) if is_end else (closer or (fence[1] if fence else ""), opened_at or number)
        elif is_inside:
            pass
        elif _RULE.fullmatch(plain):
            if not item and previous and loose[-1:] == [number - 1] and plain.strip()[0] in "=-":
                headings.append(_Block(loose.pop(), previous, 1 if "=" in plain else 2))
                for earlier in headings[-2:-1]:
                    earlier.lines.pop()
            item, previous = None, ""
            continue
        elif heading := _HEADING.fullmatch(plain):
            headings.append(_Block(number, heading["text"].rstrip("# "), len(heading["level"])))
            item, previous = None, ""
            continue
        elif start := _ITEM.match(plain):
            section, is_done = headings[-1].title if headings else "", start["mark"] in ("x", "X")
            items.append(item := _Block(number, plain[start.end() :], indent, start["number"] or "", is_done, section))
            previous = plain
            continue
        elif not previous and not indent:
            item = None
        if item or headings:
            (item or headings[-1]).lines.append(line)
        if plain and not item:
            loose.append(number)
        previous = plain
    if closer:
        raise InvalidDocument([f"{source}:{opened_at}: this block has no closing {closer}, so it would hide the rest"])
    return items, headings, loose


def _sections(headings: list[_Block]) -> list[_Block]:
    """Return the outermost headings, less one title above them all, each with the deeper ones in its text."""
    if len(headings) > 1 and all(other.depth > headings[0].depth for other in headings[1:]):
        headings = headings[1:]
    elif len(headings) == 1 and not any(headings[0].lines):
        return []
    sections: list[_Block] = []
    for heading in headings:
        if sections and heading.depth > sections[-1].depth:
            sections[-1].lines += [f"{'#' * heading.depth} {heading.title}", *heading.lines]
        else:
            sections.append(heading)
    return sections
