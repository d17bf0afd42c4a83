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
    """Read the query: `line` to show one, `from` and `until` to page, and `q` to search or with `line` to mark."""
    content, (attempt, _, sent) = log.content, request.headers.get(CURSOR_HEADER, "").partition(":")
    sent = sent if attempt == str(log.wanted.record.attempt) else ""
    search = request.args.get("q", "").replace("\n", " ")[:_LONGEST_SEARCH]
    line, first, last = (_line_number(key) for key in ("line", "from", "until"))
    pane = Pane(Window(), lines.count(content), _SETTLED, search=search, lists_matches=bool(search and not line))
    if sent == _SETTLED:
        return pane._replace(is_continued=True)
    if pane.lists_matches:
        window = lines.matching(content, search, first or 1)
    elif resumed := lines.resumed(content, sent):
        window, pane = resumed, pane._replace(is_continued=True)
    elif line:
        window, pane = lines.around(content, line), pane._replace(target=line)
    elif first and first <= pane.total:
        window, pane = lines.starting(content, first), pane._replace(target=first)
    else:
        window = lines.until(content, last)
        pane = pane._replace(target=window.last_error if has_failed and not last else None)
    if pane.lists_matches:
        pane = pane._replace(cursor="" if log.is_coming else _SETTLED)
    elif not window.has_later:
        pane = pane._replace(cursor=window.cursor)
    return pane._replace(window=window._replace(lines=[one.marking(search) if search else one for one in window.lines]))


def _line_number(key: str) -> int | None:
    number = request.args.get(key, type=int)
    return number if number and 0 < number < 10**9 else None
