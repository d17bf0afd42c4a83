"""Standard output and error. Whatever passes through here is text, and can move no cursor."""

import contextlib
import errno
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Sequence
from typing import Any, TextIO

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_STYLING = re.compile("\x1b\\[[0-9;]*[mK]")
_COLOURS = {"green": "32", "red": "31", "yellow": "33", "cyan": "36", "dim": "2", "bold": "1"}
_STYLES = {
    **dict.fromkeys(("done", "ok", "answered"), "green"),
    **dict.fromkeys(("failed", "fail"), "red"),
    **dict.fromkeys(("stale", "requeued", "paused", "warn", "overdue", "declined"), "yellow"),
    "running": "cyan",
    **{colour: colour for colour in _COLOURS},
}

Part = str | tuple[str, str]
"""Text, or text with a colour or state to show it in."""


def clean(text: str) -> str:
    """One line, with control characters spelled out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printed(line: str) -> str:
    """A line of a command's output, less the colours and redrawing that were meant for a terminal of its own."""
    return _STYLING.sub("", line).rstrip("\r").rpartition("\r")[2]


def _text(part: Part) -> str:
    return clean(part if isinstance(part, str) else part[0])


class Terminal:
    """A reader that has gone away is no error: a tick must finish its work regardless."""

    def __init__(self) -> None:
        self.closed = False
        self.failure: OSError | None = None
        capable = os.environ.get("TERM") != "dumb"
        self.is_tty = _is_tty(sys.stdout)
        self.live = capable and self.is_tty and _is_tty(sys.stderr)
        self._colour = capable and self.is_tty and not os.environ.get("NO_COLOR")
        self._progress = ""
        self._lock = threading.RLock()
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="replace")

    def line(self, *parts: Part) -> None:
        self._write(sys.stdout, "".join(map(self._painted, parts)).rstrip(" ") + "\n")

    def block(self, text: str, indent: str = "") -> None:
        for line in text.rstrip("\n").split("\n"):
            self.line(indent + line.removesuffix("\r"))

    def table(self, rows: Sequence[Sequence[Part]], indent: str = "") -> None:
        """The last cell of a row is not padded, and does not widen its column."""
        columns = max(map(len, rows), default=0)
        widths = [max((len(_text(r[n])) for r in rows if n < len(r) - 1), default=0) for n in range(columns)]
        for row in rows:
            gaps = [
                " " * (max(0, min(width, 40) - len(_text(cell))) + 2) if width else ""
                for cell, width in zip(row, widths, strict=False)
            ]
            self.line(indent, *(part for cell, gap in zip(row, gaps, strict=True) for part in (cell, gap)))

    def json(self, value: Any) -> None:
        self._write(sys.stdout, json.dumps(value, indent=2 if self.is_tty else None) + "\n")

    def raw(self, content: bytes) -> None:
        """A command's output, byte for byte; not for a terminal."""
        with self._lock:
            self._attempt(sys.stdout, sys.stdout.buffer, content)

    def message(self, text: str) -> None:
        self._write(sys.stderr, clean(text) + "\n")

    def progress(self, text: str) -> None:
        """One line that is redrawn in place, below everything else."""
        with self._lock:
            text = clean(text)[: shutil.get_terminal_size().columns - 1]
            if self.live and text != self._progress:
                self._progress = text
                self._attempt(sys.stderr, sys.stderr, f"\r\x1b[K{text}")

    def _painted(self, part: Part) -> str:
        if isinstance(part, str) or not (self._colour and part[0] and part[1] in _STYLES):
            return _text(part)
        return f"\x1b[{_COLOURS[_STYLES[part[1]]]}m{_text(part)}\x1b[0m"

    def _write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self.progress("")
            self._attempt(stream, stream, text)

    def _attempt(self, stream: TextIO | None, sink: Any, content: str | bytes) -> None:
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
