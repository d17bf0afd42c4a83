"""Writes to standard output and error, escaping control characters so that no text can move the cursor."""

import contextlib
import errno
import itertools
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from .outbox import Outbox

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"green": "32", "red": "31", "yellow": "33", "cyan": "36", "dim": "2", "bold": "1"}
_STYLES = {
    **dict.fromkeys(("done", "ok", "answered"), "green"),
    **dict.fromkeys(("failed", "fail"), "red"),
    **dict.fromkeys(("stale", "requeued", "paused", "warn", "overdue", "declined", "partial"), "yellow"),
    "running": "cyan",
    "skipped": "dim",
    **{colour: colour for colour in _COLOURS},
}
_MAX_COLUMN_WIDTH = 40  # A longer cell shifts the rest of its own row only.
_COLUMN_GAP = 2

Part = str | tuple[str, str]
"""A piece of a line: plain text, or a pair of text and the colour or state that styles it."""


def clean(text: str) -> str:
    """Return the text as one line, with its control characters spelled out as escapes."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def titles(*words: str) -> list[Part]:
    """Return the row that heads a table."""
    return [(word, "dim") for word in words]


def _plain_text(part: Part) -> str:
    return clean(part if isinstance(part, str) else part[0])


class Terminal:
    """The program's standard output and error. Every command prints through it, from any thread.

    A failed write never raises, because a tick must finish its work even if its reader has gone away.
    """

    def __init__(self) -> None:
        self.closed = False
        """Whether standard output has stopped taking writes."""
        self.failure: OSError | None = None
        """The error that closed standard output. None if its reader merely went away."""
        capable = os.environ.get("TERM") != "dumb"
        self.is_tty = _is_tty(sys.stdout)
        self.live = capable and self.is_tty and _is_tty(sys.stderr)
        """Whether a progress line can be redrawn in place."""
        self._colour = capable and self.is_tty and not os.environ.get("NO_COLOR")
        self._outbox: Outbox | None = None
        self._progress = ""
        self._lock = threading.RLock()
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="replace")

    @contextlib.contextmanager
    def without_waiting(self, give_up: Callable[[], bool]) -> Iterator[None]:
        """Queue all writes in the block, so that none blocks. On exit, flush the queue until `give_up` is true."""
        self._outbox = outbox = Outbox()
        try:
            yield
        finally:
            if outbox.close(give_up):  # If the reader still stalls, later writes must not wait for it either.
                self._outbox = None

    @property
    def is_behind(self) -> bool:
        """Whether so much output is queued for a stalled reader that callers should drop optional output."""
        return self._outbox is not None and self._outbox.is_full

    def line(self, *parts: Part) -> None:
        """Print the parts as one line."""
        self._write(sys.stdout, "".join(map(self._painted, parts)).rstrip(" ") + "\n")

    def block(self, text: str, indent: str = "") -> None:
        """Print text of several lines, each with `indent` in front."""
        for line in text.rstrip("\n").split("\n"):
            self.line(indent + line.removesuffix("\r"))

    def table(self, rows: Sequence[Sequence[Part]], indent: str = "", remarks: Sequence[Sequence[str]] = ()) -> None:
        """Print rows in aligned columns, each with its `remarks` below it. A row's last cell widens no column."""
        widths = [0] * max(map(len, rows), default=0)
        for row in rows:
            for column, cell in enumerate(row[:-1]):
                widths[column] = max(widths[column], len(_plain_text(cell)))
        for row, below in itertools.zip_longest(rows, remarks, fillvalue=()):
            parts: list[Part] = [indent]
            for cell, width in zip(row, widths, strict=False):
                parts.append(cell)
                if width:  # An empty column gets no gap either.
                    padding = max(0, min(width, _MAX_COLUMN_WIDTH) - len(_plain_text(cell)))
                    parts.append(" " * (padding + _COLUMN_GAP))
            self.line(*parts)
            for remark in below:
                self.line(f"{indent}    {remark}")

    def facts(self, rows: Iterable[tuple[str, Part | None]]) -> None:
        """Print an indented table of labels and values, without the rows whose value is empty."""
        self.table([((label, "dim"), value) for label, value in rows if value and _plain_text(value)], "  ")

    def json(self, value: Any) -> None:
        """Print a value as JSON: indented on a terminal, otherwise on one line."""
        self._write(sys.stdout, json.dumps(value, indent=2 if self.is_tty else None) + "\n")

    def raw(self, content: bytes) -> None:
        """Print a command's output byte for byte. Nothing is escaped, so do not use this on a terminal."""
        with self._lock:
            self._try_write(sys.stdout, sys.stdout.buffer, content)

    def message(self, text: str) -> None:
        """Print one line on standard error."""
        self._write(sys.stderr, clean(text) + "\n")

    def progress(self, text: str) -> None:
        """Redraw the progress line below all other output, if this is a live terminal. Empty text erases it."""
        with self._lock:
            text = clean(text)[: shutil.get_terminal_size().columns - 1] if self.live else ""
            if text != self._progress and not (text and self.is_behind):
                self._progress = text
                self._try_write(sys.stderr, sys.stderr, f"\r\x1b[K{text}")

    def _painted(self, part: Part) -> str:
        if isinstance(part, str):
            return clean(part)
        text, style = part
        if not (self._colour and text and style in _STYLES):
            return clean(text)
        return f"\x1b[{_COLOURS[_STYLES[style]]}m{clean(text)}\x1b[0m"

    def _write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self.progress("")
            self._try_write(stream, stream, text)

    def _try_write(self, stream: TextIO | None, sink: Any, content: str | bytes) -> None:
        if self._outbox:
            self._outbox.post(lambda: self._write_now(stream, sink, content))
        else:
            self._write_now(stream, sink, content)

    def _write_now(self, stream: TextIO | None, sink: Any, content: str | bytes) -> None:
        """Write to `sink`, which is `stream` or its buffer. After a failure, point the stream at /dev/null."""
        if stream is None:
            return
        try:
            sink.write(content)
            sink.flush()
        except OSError as error:
            if stream is sys.stdout:
                self.closed = True
                self.failure = None if error.errno in (errno.EPIPE, errno.EIO) else error
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def _is_tty(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()
