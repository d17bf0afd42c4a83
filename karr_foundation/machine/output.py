"""The output of each attempt, kept in a capped file on the machine that ran it."""

import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Collection
from pathlib import Path
from typing import IO

from ..errors import KarrError
from ..model import outputs

KEPT = 2**20
"""The end of the output that is always kept. A file grows to twice that before it is cut."""


def folder(state: Path, chain_id: str) -> Path:
    return state / "output" / re.sub(r"[^A-Za-z0-9_-]", "_", chain_id)[:200]


def path_of(state: Path, chain_id: str, step_id: str, attempt: int) -> Path:
    return folder(state, chain_id) / f"{step_id}.{attempt}.log"


def dropped_before(stream: IO[bytes]) -> int:
    """How much of the output precedes this file. The stream is left at the first byte that was kept."""
    match = re.fullmatch(rb"\[karr-chain: the first ([0-9]+) bytes of output were dropped\]\n", stream.readline(100))
    if not match:
        stream.seek(0)
    return int(match[1]) if match else 0


def last_lines(path: Path, count: int) -> list[str]:
    with contextlib.suppress(OSError), path.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 200 * count))
        return stream.read().decode(errors="replace").splitlines()[-count:]
    return []


class OutputFile:
    """Once it is open, a failed write costs output but never the step."""

    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            path.parent.parent.mkdir(mode=0o700, exist_ok=True)  # Output may hold secrets.
            path.parent.mkdir(exist_ok=True)
        self._path = path
        self._stream = path.open("wb", buffering=0)
        self._recent = bytearray()
        self._dropped = 0

    def write(self, chunk: bytes) -> None:
        self._recent += chunk
        with contextlib.suppress(OSError):
            if len(self._recent) > 2 * KEPT:
                self._cut()
            elif chunk:
                self._stream.write(chunk)

    def tail(self, size: int = KEPT) -> bytes:
        return bytes(self._recent[-size:])

    def close(self) -> None:
        self._stream.close()

    def _cut(self) -> None:
        self._dropped += len(self._recent) - KEPT
        del self._recent[:-KEPT]
        draft = self._path.with_suffix(".new")
        draft.write_bytes(b"[karr-chain: the first %d bytes of output were dropped]\n%b" % (self._dropped, self.tail()))
        draft.replace(self._path)
        stream = self._path.open("ab", buffering=0)
        self._stream.close()
        self._stream = stream


def take_values(path: Path) -> dict[str, str]:
    """Read and remove the file that a command knew as $KARR_OUTPUT."""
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
    return outputs.parse(content)


def prune(state: Path, current: Collection[str], keep_days: float, keep: int) -> int:
    """Remove the output of replaced chains by the rules for run logs, and return how many chains' went."""
    live = {folder(state, chain_id) for chain_id in current}
    with contextlib.suppress(FileNotFoundError):
        aged = sorted((path.stat().st_mtime, path) for path in (state / "output").iterdir() if path not in live)
        surplus = len(aged) - keep if keep else 0
        oldest = time.time() - keep_days * 86400 if keep_days else 0
        gone = [path for number, (changed, path) in enumerate(aged) if number < surplus or changed < oldest]
        for path in gone:
            shutil.rmtree(path, ignore_errors=True)
        return len(gone)
    return 0
