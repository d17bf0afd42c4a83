"""Chooses the lines of a log that one page shows. Only those are decoded, so a large log costs little more."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from . import ansi
from .ansi import Span, Style

MOST_LINES, MOST_MATCHES = 1000, 200
LONGEST_LINE = 2**14
_MOST_BYTES = 2**18
_CHUNK = 2**16
_STYLE_WITHIN = 2**12  # A colour that was set this many bytes before a window still counts within it.
_AROUND_A_MATCH = 300
_ERROR = re.compile(
    r"^\W*(?i:error|fatal|panic)\b|\b(ERROR|FATAL|FAILED)\b|^E: |\b(?:error|[A-Z]\w+(Error|Exception)): "
)


class Line(NamedTuple):
    number: int
    spans: Sequence[Span]

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def marking(self, wanted: str) -> "Line":
        """Return the line with each occurrence of a text in a span of the class `match`."""
        spans = [
            Span(text, "match" if index % 2 else span.classes)
            for span in self.spans
            for index, text in enumerate(re.split(f"({re.escape(wanted)})", span.text, flags=re.IGNORECASE))
        ]
        return self._replace(spans=[span for span in spans if span.text])


class Window(NamedTuple):
    """Holds lines that follow one another."""

    lines: Sequence[Line] = ()
    has_later: bool = False
    cursor: str = ""
    """Names the last line, which may still grow, and all that comes before it. See `resumed`."""

    @property
    def last_error(self) -> int | None:
        """The number of the last line that looks like an error message."""
        return next((line.number for line in reversed(self.lines) if _ERROR.search(line.text[:500])), None)


def count(log: bytes) -> int:
    return log.count(b"\n") + (log[-1:] not in (b"", b"\n"))


def until(log: bytes, last: int | None = None) -> Window:
    """Return the window that ends with a line, or with the log."""
    end = len(log) if last is None else _start_of(log, last + 1)
    return _window(log, _back_from(log, end, MOST_LINES, _MOST_BYTES), end)


def around(log: bytes, number: int) -> Window:
    """Return a window that has a line, with some of what comes before it."""
    start = _back_from(log, _start_of(log, number), MOST_LINES // 4, _MOST_BYTES // 4)
    return _window(log, start, len(log))


def starting(log: bytes, first: int) -> Window:
    return _window(log, _start_of(log, first), len(log))


def resumed(log: bytes, cursor: str) -> Window | None:
    """Return the window that begins with another's last line, or None if the log no longer begins as it then did."""
    if not re.fullmatch("[1-9][0-9]{0,8}", number := cursor.partition("-")[0]):
        return None
    start = _start_of(log, int(number))
    return _window(log, start, len(log)) if start < len(log) and cursor == _cursor(log, int(number), start) else None


def matching(log: bytes, wanted: str, first: int = 1) -> Window:
    """Return the lines from `first` on that contain a text, in upper or lower case and whatever their colours."""
    text = ansi.plain(log[_start_of(log, first) :].decode(errors="replace"))
    folded, needle, lines = _folded(text), _folded(wanted), list[Line]()
    number, start, end = first, 0, 0
    while (found := folded.find(needle, end)) >= 0:
        if len(lines) == MOST_MATCHES:
            return Window(lines, has_later=True)
        number, start = number + text.count("\n", start, found), text.rfind("\n", 0, found) + 1
        end = text.find("\n", found) + 1 or len(text)
        left, right = max(start, found - _AROUND_A_MATCH), min(end, found + len(needle) + _AROUND_A_MATCH)
        shown = "…" * (left > start) + text[left:right].rstrip("\n") + "…" * (right < end - 1)
        lines.append(Line(number, [Span(ansi.visible(shown))]))
    return Window(lines)


def _folded(text: str) -> str:
    """Return the text in lower case, with each character in its place."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _start_of(log: bytes, number: int) -> int:
    """Return the offset of a line, or the log's size if it has no such line."""
    offset, to_pass = 0, number - 1
    while offset < len(log) and (inside := log.count(b"\n", offset, offset + _CHUNK)) < to_pass:
        offset, to_pass = offset + _CHUNK, to_pass - inside
    for _ in range(to_pass if offset < len(log) else 0):
        offset = log.index(b"\n", offset) + 1
    return min(offset, len(log))


def _back_from(log: bytes, offset: int, most_lines: int, most_bytes: int) -> int:
    """Return the start of the earliest line before an offset that keeps within both limits."""
    for _ in range(most_lines):
        start = log.rfind(b"\n", 0, max(0, offset - 1)) + 1
        if (most_bytes := most_bytes - min(offset - start, LONGEST_LINE)) < 0:
            break
        offset = start
    return offset


def _window(log: bytes, start: int, limit: int) -> Window:
    first, room, lines, last = log.count(b"\n", 0, start) + 1, _MOST_BYTES, list[Line](), start
    _, style = ansi.spans(log[max(0, start - _STYLE_WITHIN) : start].decode(errors="replace"), Style())
    while start < limit and len(lines) < MOST_LINES and room > 0:
        last, start = start, log.find(b"\n", start) + 1 or len(log)
        spans, style = _spans(log[last:start].rstrip(b"\r\n"), style)
        lines.append(Line(first + len(lines), spans))
        room -= min(start - last, LONGEST_LINE)
    return Window(lines, start < len(log), _cursor(log, lines[-1].number, last) if lines else "")


def _spans(line: bytes, style: Style) -> tuple[list[Span], Style]:
    """Read a line. Of one that is too long, even without a progress bar's earlier states, the middle is left out."""
    if len(line) > LONGEST_LINE:
        line = line[line.rfind(b"\r", 0, -LONGEST_LINE // 2) + 1 :]
    if len(line) <= LONGEST_LINE:
        return ansi.spans(line.decode(errors="replace"), style)
    head, style = ansi.spans(line[: LONGEST_LINE // 2].decode(errors="replace"), style)
    tail, style = ansi.spans(line[-LONGEST_LINE // 2 :].decode(errors="replace"), style)
    return [*head, Span(f" {len(line) - LONGEST_LINE:,} more bytes, which the download has ", "cut"), *tail], style


def _cursor(log: bytes, number: int, start: int) -> str:
    return f"{number}-{zlib.crc32(memoryview(log)[:start]):x}"
