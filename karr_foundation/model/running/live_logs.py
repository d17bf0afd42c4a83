"""Decides when the output of running attempts is uploaded, and which of it the remote keeps meanwhile.

Each upload adds the new pieces to a *strand*. Strand 0 has the start of the output, and each further one has the next
TAIL bytes. Dropping whole strands bounds what an endless command stores, and uploads no byte again.
"""

from collections.abc import Iterable, Iterator, Mapping

from ..output_pieces import HEAD, TAIL, Piece, after
from ..record import Record, mapping, record

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5, 60


@record
class LiveLog(Record):
    """Says how much a running attempt has uploaded. `schemas/output.json` describes each key."""

    name: str = ""
    generation: int = 0
    updated: int = 0
    size: int = 0
    strands: Mapping[str, str] = mapping()

    def tips_from(self, position: int) -> list[str]:
        """Return the last commits of the strands that hold output from that position on."""
        return [tip for strand, tip in self.strands.items() if _end_of(int(strand)) > position < self.size]


def pause(running_for: float, fixed: float | None) -> float:
    """Return the seconds between two uploads for an attempt of that age. `fixed` is the config's `share_every`."""
    return fixed or min(max(running_for / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def due_at(started: float, last_upload: float, now: float, fixed: float | None) -> float:
    """Return when an attempt's new output goes up. All attempts count from the machine's last upload, and share one."""
    return max(started, last_upload if last_upload <= now else 0) + pause(now - started, fixed)


def to_upload(new: list[Piece]) -> Iterator[tuple[int, Piece]]:
    """Yield those parts of new pieces that a log keeps, each with its strand."""
    head = [Piece(piece.start, piece.content[: HEAD - piece.start]) for piece in new if piece.start < HEAD]
    for piece in [*head, *after(new, max(HEAD, new[-1].end - TAIL))]:
        while piece.content:
            strand = 0 if piece.start < HEAD else 1 + (piece.start - HEAD) // TAIL
            size = _end_of(strand) - piece.start
            yield strand, Piece(piece.start, piece.content[:size])
            piece = Piece(piece.start + size, piece.content[size:])


def still_needed(strands: Iterable[str], size: int) -> list[str]:
    """Return the strands that hold the start of the output, or some of its last TAIL bytes."""
    return [strand for strand in strands if strand == "0" or _end_of(int(strand)) > size - TAIL]


def _end_of(strand: int) -> int:
    return HEAD + strand * TAIL
