"""Keeps the output of the attempts that people are reading, and fetches what is new of it in the background."""

import math
from typing import NamedTuple

from ...hub.hub import Hub
from ...model import output_pieces
from ...views.output import Found, OutputFinder, Wanted
from ..fetcher import BRIEFLY, Fetcher
from ..viewer import viewer

_LIVE_EVERY, _MISSING_EVERY = 2, 5
_MOST_KEPT = 2 * (output_pieces.HEAD + output_pieces.TAIL)  # A running attempt is read afresh once it has added this.


class Log(NamedTuple):
    """Holds as much of one attempt's output as the server has."""

    wanted: Wanted
    found: Found
    content: bytes
    is_coming: bool = False
    """Whether this is only what the step itself holds, while the rest is being fetched."""

    def is_of(self, wanted: Wanted) -> bool:
        """Say whether it was read for the attempt as that is now."""
        return (self.wanted.record, self.wanted.is_running) == (wanted.record, wanted.is_running)


def load(wanted: Wanted, wait: float = BRIEFLY) -> Log:
    """Return an attempt's output. If it is not here after the `wait`, return the end that its step has."""
    fetcher: Fetcher[Log] = viewer().log_fetchers.of(wanted.path)
    known = fetcher.last.value
    last = fetcher.ask(lambda hub: _read(hub, wanted, known), every=_keeps_for(known, wanted), wait=wait)
    if last.value:
        return last.value._replace(is_coming=not last.value.is_of(wanted))
    end = output_pieces.after([output_pieces.of_excerpt(wanted.record.output or "")], 0)
    found = Found(end, "log missing", last.trouble)
    return Log(wanted, found, found.content, is_coming=not last.trouble)


def _keeps_for(known: Log | None, wanted: Wanted) -> float:
    """Return the seconds for which what is known will do."""
    if not (known and known.is_of(wanted)):
        return 0
    if wanted.is_running:
        return 0 if wanted.is_here else _LIVE_EVERY
    return math.inf if known.found.extent == "all" else _MISSING_EVERY


def _read(hub: Hub, wanted: Wanted, known: Log | None) -> Log:
    goes_on = known and known.is_of(wanted) and wanted.is_running and len(known.content) < _MOST_KEPT
    pieces = known.found.pieces if known and goes_on else []
    new = OutputFinder(hub.repository, wait=0).find(wanted, pieces[-1].end if pieces else 0)
    found = new._replace(pieces=[*pieces, *new.pieces], start=0)
    return Log(wanted, found, found.content)
