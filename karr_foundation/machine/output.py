"""Keeps the output of each attempt in a file of limited size, on the machine that ran it."""

import contextlib
import io
import os
import re
import shutil
import stat
import time
from collections.abc import Collection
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

_END_BYTES = 2**15


def folder(state: Path, chain_id: str) -> Path:
    """Return the directory that holds a chain's output."""
    return state / "output" / re.sub(r"[^A-Za-z0-9_-]", "_", chain_id)[:200]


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
    """Return the last `size` bytes of an output file as text, or None if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - size))
        return stream.read().decode(errors="replace")
    return None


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

    def tail(self, size: int = KEPT) -> bytes:
        """Return the last `size` bytes of output, even if they could not be written."""
        return bytes(self._recent[-size:])

    def close(self) -> None:
        """Close the file. `tail` still works afterwards."""
        with contextlib.suppress(OSError):
            self._stream.close()

    def _cut(self) -> None:
        """Replace the file with its last KEPT bytes, under a line that says how much was dropped."""
        self._dropped += len(self._recent) - KEPT
        del self._recent[:-KEPT]
        draft = self._path.with_suffix(".new")
        with open(draft, "wb", opener=files.open_file) as file:
            file.write(b"[karr-chain: the first %d bytes of output were dropped]\n%b" % (self._dropped, self.tail()))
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


def prune(state: Path, current: Collection[str], keep_days: float, keep: int) -> int:
    """Remove old output of chains that are not `current`, and return the number of chains whose output went.

    As with run logs, output goes if it is older than `keep_days` or not among the newest `keep`. A limit of 0 is no
    limit.
    """
    live = {folder(state, chain_id) for chain_id in current}
    with contextlib.suppress(FileNotFoundError):
        replaced = [path for path in (state / "output").iterdir() if path not in live]
        oldest_first = sorted((path.stat().st_mtime, path) for path in replaced)
        surplus = len(oldest_first) - keep if keep else 0
        cutoff = time.time() - keep_days * 86400 if keep_days else 0
        expired = [path for rank, (changed, path) in enumerate(oldest_first) if rank < surplus or changed < cutoff]
        for path in expired:
            shutil.rmtree(path, ignore_errors=True)
        return len(expired)
    return 0
