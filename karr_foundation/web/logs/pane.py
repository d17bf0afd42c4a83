"""Decides from a request what the log pane of a step's page shows."""

from typing import NamedTuple

from flask import request

from . import lines
from .lines import Window
from .loading import Log

CURSOR_HEADER = "X-Karr-Log"
"""With this header, a page that refreshes itself sends `ATTEMPT:CURSOR`, and gets only the lines from there on."""

_SETTLED = "settled"
_LONGEST_SEARCH = 200


class Pane(NamedTuple):
    """The lines to show, and how they relate to those that the browser has."""

    window: Window
    total: int
    cursor: str
    is_continued: bool = False
    """Whether the lines are to be added to the browser's, and not put in their place."""
    target: int | None = None
    """The line to scroll to. Without one, the pane opens at its end."""
    search: str = ""
    lists_matches: bool = False


def of_request(log: Log, *, has_failed: bool) -> Pane:
    """Read the query: `q` to search, `line` to show one, `from` and `until` to page, and `mark` to highlight a text."""
    attempt, _, sent = request.headers.get(CURSOR_HEADER, "").partition(":")
    sent = sent if attempt == str(log.wanted.record.attempt) else ""
    search, marked = (request.args.get(key, "").replace("\n", " ")[:_LONGEST_SEARCH] for key in ("q", "mark"))
    pane = Pane(Window(), lines.count(log.content), _SETTLED, search=search or marked, lists_matches=bool(search))
    if sent == _SETTLED:
        return pane._replace(is_continued=True)
    pane = _with_matches(pane, log, sent) if search else _with_lines(pane, log.content, sent, has_failed)
    shown = [line.marking(pane.search) if pane.search else line for line in pane.window.lines]
    return pane._replace(window=pane.window._replace(lines=shown))


def _with_matches(pane: Pane, log: Log, sent: str) -> Pane:
    """Search the log, unless it is as long as at the last search."""
    first, size = _line_number("from"), f"{len(log.content)}b"
    if sent == size:
        return pane._replace(cursor=size, is_continued=True)
    window = lines.matching(log.content, pane.search, first or 1)
    return pane._replace(window=window, cursor=_SETTLED if first or (window.has_later and not log.is_coming) else size)


def _with_lines(pane: Pane, content: bytes, sent: str, has_failed: bool) -> Pane:
    line, first = _line_number("line"), _line_number("from")
    if window := lines.resumed(content, sent):
        pane = pane._replace(is_continued=True)
    elif line:
        window, pane = lines.around(content, line), pane._replace(target=line)
    elif first and first <= pane.total:
        window, pane = lines.starting(content, first), pane._replace(target=first)
    else:
        window = lines.until(content, _line_number("until"))
        pane = pane._replace(target=window.last_error if has_failed and "until" not in request.args else None)
    return pane._replace(window=window, cursor=_SETTLED if window.has_later else window.cursor)


def _line_number(key: str) -> int | None:
    number = request.args.get(key, type=int)
    return number if number and 0 < number < 10**9 else None
