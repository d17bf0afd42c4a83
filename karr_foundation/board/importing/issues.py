"""Reads issues as `gh issue list --json number,title,body,labels,url` prints them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...errors import InvalidDocument
from ...model.words import storable
from .entries import MOST_ENTRIES, Entry, Listing

_START = re.compile(r'\s*(\[\s*(\{|"|\]\s*\Z|\Z)|\{)')
_GAP = re.compile(r"[\s,]*")
_WRAPPING = re.compile(r"(?m)^(```|//|#).*$")  # No line of JSON starts so, but a code fence or a comment does.
_TYPES: dict[str, tuple[type, str]] = {
    "title": (str, "text"),
    "body": (str, "text"),
    "url": (str, "text"),
    "labels": (list, "a list"),
}


def is_json(text: str) -> bool:
    """Say whether the text starts as JSON does. A list may start with `[ ]` too."""
    return bool(_START.match(_WRAPPING.sub("", text)))


def read(text: str, source: str) -> Listing:
    """Return the issues of one or more arrays, or of one object on each line. They come in order of number."""
    entries = [_entry(issue, source, line) for line, issue in _values(_WRAPPING.sub("", text), source)]
    return Listing(source, sorted(entries, key=lambda entry: int(entry.number or 0)))


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Yield each issue with the line on which it starts."""
    position, line, is_in_array, count = 0, 1, False, 0
    while (gap := _GAP.match(text, position)) and (start := gap.end()) < len(text) and count <= MOST_ENTRIES:
        line += text.count("\n", position, start)
        if text[start] == ("]" if is_in_array else "["):
            position, is_in_array = start + 1, not is_in_array
            continue
        try:
            value, position = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place, cause = getattr(error, "lineno", line), getattr(error, "msg", "a value is too large")
            raise InvalidDocument([f"{source}:{place}: not valid JSON: {cause}"]) from None
        yield line, value
        line, count = line + text.count("\n", start, position), count + 1
    if is_in_array and count <= MOST_ENTRIES:
        raise InvalidDocument([f"{source}:{line}: not valid JSON: the file ends before its closing ]"])


def _entry(issue: Any, source: str, line: int) -> Entry:
    if not (isinstance(issue, dict) and str(issue.get("title") or "").strip()):
        raise InvalidDocument([f"{source}:{line}: an issue must be an object with a 'title'"])
    for key, (kind, words) in _TYPES.items():
        if issue.get(key) is not None and type(issue[key]) is not kind:
            raise InvalidDocument([f"{source}:{line}: '{key}' must be {words}"])
    labels = (label.get("name") if isinstance(label, dict) else label for label in issue.get("labels") or ())
    if not re.fullmatch("[0-9]{0,18}", number := str(issue.get("number") or "").removesuffix(".0")):
        raise InvalidDocument([f"{source}:{line}: 'number' must be a whole number"])
    url = _storable(issue.get("url") or "")
    return Entry(
        line,
        " ".join(_storable(issue["title"]).split()),
        "\n\n".join(filter(None, [_storable(issue.get("body") or "").strip(), url])),
        number,
        url or (number and f"#{number}"),
        tuple(_storable(label) for label in labels if isinstance(label, str) and label),
        is_done=str(issue.get("state")).lower() == "closed",
    )


def _storable(text: str) -> str:
    return storable(re.sub("\r\n?", "\n", text).replace("\0", ""))
