"""Keeps the output of each attempt in a file of limited size, on the machine that ran it."""

import contextlib
import io
import os
import re
import stat
from pathlib import Path
from typing import IO

from ..errors import KarrError
from ..local import files
from ..model import outputs
from ..model.step import Step
from ..model.words import last_printed
from .masking import Masker

KEPT = 2**20
"""How many bytes at the end of the output are always kept. A file grows to twice that before it is cut."""

FOLDER = "output"

_END_BYTES = 2**15
_LONGEST_LINE = 2**16  # The file is cut within a line only if that line is longer than this.
_CONTINUATIONS = bytes(range(0x80, 0xC0))  # In UTF-8, no character begins with one of these.


def folder(state: Path, chain_id: str) -> Path:
    """Return the directory that holds a chain's output."""
    return state / FOLDER / re.sub(r"[^A-Za-z0-9_-]", "_", chain_id)[:200]


def path_of(state: Path, chain_id: str, step_id: str, attempt: int) -> Path:
    """Return the path of the file that holds one attempt's output."""
    return folder(state, chain_id) / f"{step_id}.{attempt}.log"


def dropped_before(stream: IO[bytes]) -> int:
    """Return how many bytes were cut from the start of this file, and seek to the first byte that was kept."""
    match = re.fullmatch(rb"\[karr-chain: the first ([0-9]+) bytes of output were dropped\]\n", stream.readline(100))
    if not match:
        stream.seek(0)
        return 0
    return int(match[1])


def last_lines(state: Path, step: Step, count: int) -> list[str]:
    """Return the end of the output of a step's last attempt: from this clone, or else what the step has shared."""
    own = end_of(path_of(state, str(step.chain), step.id, step.attempts), _END_BYTES)
    return last_printed(own or step.result.output or "", count)


def end_of(path: Path, size: int) -> str | None:
    """Return the `excerpt` of an output file, or None if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as stream:
        dropped, start = dropped_before(stream), stream.tell()
        position = stream.seek(max(start, stream.seek(0, os.SEEK_END) - size - 1))
        return excerpt(stream.read(), dropped + position - start, size)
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
    notice = f"[karr-chain: the first {left_out} bytes of output are left out]\n" if left_out else ""
    return notice + kept.decode(errors="replace")


class OutputFile:
    """The file into which a running step's output is written.

    Once it is open, a failed write loses output but never fails the step.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stream: IO[bytes] = io.BytesIO()
        self._recent = bytearray()
        self._dropped = 0

    def open(self) -> None:
        """Make the file. Its directory must exist."""
        self._stream = open(self._path, "wb", buffering=0, opener=files.open_file)  # noqa: SIM115

    def write(self, chunk: bytes) -> None:
        """Append a chunk, and drop the oldest output if the file has grown too large."""
        self._recent += chunk
        with contextlib.suppress(OSError):
            if len(self._recent) > 2 * KEPT:
                self._cut()
            elif chunk:
                self._stream.write(chunk)

    def excerpt(self, size: int) -> str:
        """Return the `excerpt` of the output, even if that could not be written."""
        return excerpt(bytes(self._recent), self._dropped, size)

    def close(self) -> None:
        """Close the file. `excerpt` still works afterwards."""
        with contextlib.suppress(OSError):
            self._stream.close()

    def _cut(self) -> None:
        """Replace the file with the lines of its last KEPT bytes, under a line that says how much was dropped."""
        latest = len(self._recent) - KEPT
        start = self._recent.rfind(b"\n", latest - _LONGEST_LINE, latest) + 1 or latest
        self._dropped += start
        del self._recent[:start]
        draft = self._path.with_suffix(".new")
        with open(draft, "wb", opener=files.open_file) as file:
            file.write(
                b"[karr-chain: the first %d bytes of output were dropped]\n%b" % (self._dropped, bytes(self._recent))
            )
        draft.replace(self._path)
        stream = self._path.open("ab", buffering=0)
        self._stream.close()
        self._stream = stream


def take_values(path: Path, secrets: Masker) -> dict[str, str]:
    """Return the values that a command wrote to $KARR_OUTPUT, and remove that file."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise KarrError("$KARR_OUTPUT is not a plain file")
        with path.open("rb") as stream:
            content = stream.read(outputs.MAX_OUTPUT_FILE + 1)
        path.unlink()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise KarrError(f"$KARR_OUTPUT cannot be read: {error.strerror}") from None
    if secrets.finds(content) or secrets.finds(content.replace(b"\r\n", b"\n")):
        raise KarrError("$KARR_OUTPUT holds the value of a secret, and outputs are stored in the hub; none was kept")
    return outputs.parse(content)
