"""Keeps the output of each attempt in a file of limited size, on the machine that ran it."""

import contextlib
import io
import os
import re
import shutil
import stat
from pathlib import Path
from typing import IO

from ..errors import KarrError
from ..local import files
from ..model import output_pieces, outputs
from ..model.attempt_records import EXCERPT
from ..model.output_pieces import HEAD, LONGEST_LINE, TAIL, Gap, Piece
from ..model.step import Step
from ..model.words import last_printed
from .masking import Masker

FOLDER = "output"

_END_BYTES = 2**15


def folder(state: Path, chain_id: str) -> Path:
    """Return the directory that holds a chain's output."""
    return state / FOLDER / re.sub(r"[^A-Za-z0-9_-]", "_", chain_id)[:200]


def path_of(state: Path, chain_id: str, step_id: str, attempt: int) -> Path:
    """Return the path of the file that holds one attempt's output."""
    return folder(state, chain_id) / f"{step_id}.{attempt}.log"


def pieces_of(path: Path, position: int = 0) -> list[Piece]:
    """Return what an output file has from a position in the whole output on. The file may be growing."""
    with path.open("rb") as stream:
        gap = _gap_in(stream)
        stream.seek(position)
        head = Piece(position, stream.read(max(0, gap.head - position)))
        start = stream.seek(gap.resumes_at + max(0, position - gap.head - gap.size))
        return output_pieces.after([head, Piece(gap.position_of(start), stream.read())], position)


def has_more(path: Path, position: int) -> bool:
    """Say whether an output file goes on after a position in the whole output."""
    with path.open("rb") as stream:
        return _gap_in(stream).position_of(stream.seek(0, os.SEEK_END)) > position


def last_lines(state: Path, step: Step, count: int) -> list[str]:
    """Return the end of the output of a step's last attempt: from this clone, or else what the step has shared."""
    own = end_of(path_of(state, str(step.chain), step.id, step.attempts), _END_BYTES)
    return last_printed(own or step.result.output or "", count)


def end_of(path: Path, size: int) -> str | None:
    """Return the `excerpt` of an output file, or None if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as stream:
        gap = _gap_in(stream)
        start = stream.seek(max(gap.resumes_at, stream.seek(0, os.SEEK_END) - size - 1))
        return output_pieces.excerpt(stream.read(), gap.position_of(start), size)
    return None


def cut(path: Path) -> bool:
    """Take the middle out of an output file that holds more than a log keeps, and say whether it did."""
    draft = path.with_suffix(".new")
    with path.open("rb") as stream:
        gap, latest = _gap_in(stream), stream.seek(0, os.SEEK_END) - TAIL
        if latest < HEAD + 3 * LONGEST_LINE:
            return False
        stream.seek(0)
        head = stream.read(gap.head) if gap.size else stream.read(HEAD - 1) + _to_line_end(stream)
        earliest = stream.seek(latest - LONGEST_LINE)
        start = stream.seek(earliest + (stream.read(LONGEST_LINE).rfind(b"\n") + 1 or LONGEST_LINE))
        notice = output_pieces.notice(gap.position_of(start) - len(head), len(head), in_mid_line=head[-1:] != b"\n")
        try:
            with open(draft, "wb", opener=files.open_file) as file:
                file.write(head + notice)
                shutil.copyfileobj(stream, file)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return True


def _to_line_end(stream: IO[bytes]) -> bytes:
    """Read the rest of a line, or only one byte if the line is too long."""
    line = stream.readline(LONGEST_LINE)
    return line if line.endswith(b"\n") else line[:1]


def _gap_in(stream: IO[bytes]) -> Gap:
    is_long = os.fstat(stream.fileno()).st_size > TAIL
    return output_pieces.gap_in(stream.read(output_pieces.NOTICE_WITHIN)) if is_long else Gap()


class OutputFile:
    """The file into which a running step's output is written. It is `cut` whenever it has grown by another TAIL.

    Once it is open, a failed write loses output but never fails the step. A line in the file says how much was lost.
    """

    def __init__(self, path: Path) -> None:
        self.printed = 0
        """How many bytes the command has printed."""
        self._path = path
        self._stream: IO[bytes] = io.BytesIO()
        self._end = b""
        self._lost = 0
        self._cut_at = HEAD + 2 * TAIL

    def open(self) -> None:
        """Make the file. Its directory must exist."""
        self._stream = open(self._path, "wb", buffering=0, opener=files.open_file)  # noqa: SIM115

    def write(self, chunk: bytes) -> None:
        """Append a chunk."""
        self.printed += len(chunk)
        self._end = (self._end + chunk)[-EXCERPT - 1 :]
        written = 0
        with contextlib.suppress(OSError):
            self._tell_of_loss()
            written = self._stream.write(chunk) if chunk else 0
        self._lost += len(chunk) - written
        if self.printed > self._cut_at:
            self._cut_at = self.printed + TAIL
            with contextlib.suppress(OSError):
                if cut(self._path):
                    self._stream.close()
                    self._stream = self._path.open("ab", buffering=0)

    def excerpt(self) -> str:
        """Return the `excerpt` that a step shares, even if the output could not be written."""
        return output_pieces.excerpt(self._end, self.printed - len(self._end), EXCERPT)

    def fits(self, room: int) -> bool:
        """Say whether the excerpt is all of the output, byte for byte, and takes no more than that room."""
        return self.printed <= room and self.excerpt().encode() == self._end

    def close(self) -> None:
        """Close the file, and cut it to what a log keeps. `excerpt` still works afterwards."""
        if not self._stream.closed:
            self.write(b"")
            with contextlib.suppress(OSError):
                self._stream.close()
                if self.printed > HEAD + TAIL:
                    cut(self._path)

    def _tell_of_loss(self) -> None:
        if self._stream.closed:
            raise OSError("the file could not be opened again")
        if self._lost:
            self._stream.write(b"\n[karr-chain: %d bytes of output could not be written to the disk]\n" % self._lost)
            self._lost = 0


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
