"""An attempt's output as pieces with gaps between them, and the lines that stand for those gaps.

A log keeps the start and the end of what a command has printed. A reader may have even less, such as what has been
uploaded so far. Each piece therefore says where it stood in the whole output.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

HEAD, TAIL = 2**20, 15 * 2**20
"""A log keeps at least this many bytes at the start and at the end of the output."""

LONGEST_LINE = 2**16
"""A log is cut within a line only if that line is longer than this."""

NOTICE_WITHIN = HEAD + LONGEST_LINE + 200
"""The line that marks a log's gap ends within this many bytes of its start."""

_CONTINUATIONS = bytes(range(0x80, 0xC0))  # In UTF-8, no character begins with one of these.
_GAP_AT_START = re.compile(rb"\[karr-chain: the first ([0-9]{1,18}) bytes of output are left out\]\n")
_GAP_WITHIN = re.compile(
    rb"\n\[karr-chain: ([0-9]{1,18}) bytes of output are left out here, after the first ([0-9]{1,18})\]\n"
)


class Piece(NamedTuple):
    """Holds a stretch of output, and how many bytes were printed before it."""

    start: int
    content: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.content)


class Gap(NamedTuple):
    """Says where a log has been cut: after `head` bytes, `size` bytes are missing. The file goes on at `resumes_at`."""

    head: int = 0
    size: int = 0
    resumes_at: int = 0

    def position_of(self, file_offset: int) -> int:
        """Return the place in the whole output of a place in the file that lies after the gap."""
        return file_offset - self.resumes_at + self.head + self.size


def gap_in(beginning: bytes) -> Gap:
    """Find the gap of a log, given its first NOTICE_WITHIN bytes. A whole log has an empty gap at its start."""
    for match in _GAP_WITHIN.finditer(beginning, HEAD - 1, NOTICE_WITHIN):
        if 0 <= int(match[2]) - match.start() <= 1:  # The line says where it stands, so a quoted one does not count.
            return Gap(int(match[2]), int(match[1]), match.end())
    return Gap()


def of_log(log: bytes) -> list[Piece]:
    """Take a log apart at its gap."""
    gap = gap_in(log)
    return after([Piece(0, log[: gap.head]), Piece(gap.head + gap.size, log[gap.resumes_at :])], 0)


def of_excerpt(text: str) -> Piece:
    """Undo `excerpt`."""
    match = _GAP_AT_START.match(content := text.encode(errors="replace"))
    return Piece(int(match[1]), content[match.end() :]) if match else Piece(0, content)


def after(pieces: Iterable[Piece], position: int) -> list[Piece]:
    """Return what the pieces hold from a position on, in order and with each byte once."""
    found = []
    for piece in sorted(pieces, key=lambda piece: piece.start):
        if piece.end > (start := max(position, piece.start)):
            found.append(Piece(start, piece.content[start - piece.start :]))
            position = piece.end
    return found


def notice(size: int, position: int, *, in_mid_line: bool = False) -> bytes:
    """Return the line that stands for so many bytes that are missing at a position."""
    if not position:
        return b"[karr-chain: the first %d bytes of output are left out]\n" % size
    line = b"[karr-chain: %d bytes of output are left out here, after the first %d]\n" % (size, position)
    return b"\n" * in_mid_line + line


def joined(pieces: Sequence[Piece], position: int = 0, *, in_mid_line: bool = False) -> Iterator[bytes]:
    """Yield pieces that lie after a position, with a `notice` for each gap."""
    for piece in pieces:
        if piece.start > position:
            yield notice(piece.start - position, position, in_mid_line=in_mid_line)
        yield piece.content
        position, in_mid_line = piece.end, not piece.content.endswith(b"\n")


def start_of_last_lines(pieces: Sequence[Piece], count: int) -> int | None:
    """Return the position at which the last so many lines begin, or None if the pieces hold no more than that."""
    if not count:
        return pieces[-1].end if pieces else None
    for piece in reversed(pieces):
        index = len(piece.content) - (piece is pieces[-1])
        while (index := piece.content.rfind(b"\n", 0, index)) >= 0:
            if not (count := count - 1):
                return piece.start + index + 1
    return None


def excerpt(end: bytes, earlier: int, size: int) -> str:
    """Return the whole lines in the last `size` bytes of some output, under a line that says how much is left out.

    `end` is the output less its first `earlier` bytes. Of a last line that is too long by itself, the end is given.
    """
    kept = end
    if len(end) > size:
        lines = end[-size - 1 :].partition(b"\n")[2]
        kept = lines if lines.strip() else end[-size:][:3].lstrip(_CONTINUATIONS) + end[-size:][3:]
    left_out = earlier + len(end) - len(kept)
    return ((notice(left_out, 0) if left_out else b"") + kept).decode(errors="replace")
