"""Finds what an attempt has printed: in this clone, in its step, or among the logs that its machine has shared."""

import contextlib
import os
import time
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import GitError, KarrError
from ..git.remote import Remote
from ..git.repository import Git
from ..hub.hub import Hub
from ..hub.output_reader import OutputReader
from ..machine import output
from ..model import attempt_records, output_pieces, stamps
from ..model.attempt_records import AttemptRecord
from ..model.chain import Chain
from ..model.output_pieces import Piece
from ..model.step import Step

UPLOAD_TIME = 60
"""For this many seconds after a step has ended, a log that the remote lacks is probably on its way."""

USUAL_WAIT = 10

Extent = Literal[
    "all",  # All that was kept; or for a running attempt in this clone, all so far.
    "live",  # The attempt runs elsewhere, and this is what it has uploaded.
    "cut short",  # The attempt has left no result, and this is what it had uploaded.
    "log missing",  # The result names a log that could not be had. This is what the step and the live output have.
    "end",  # The step shares only its end.
    "nothing",
]


class Wanted(NamedTuple):
    """Says which attempt is to be read. It holds no view of the hub, so it can be read without a lock on one."""

    chain: Chain
    step: Step
    record: AttemptRecord
    path: Path
    """Where this clone has the output, if the attempt ran here."""

    @classmethod
    def of(cls, hub: Hub, chain: Chain, step: Step, attempt: int) -> "Wanted":
        path = output.path_of(hub.state_directory, str(step.chain), step.id, attempt)
        return cls(chain, step, attempt_records.find(step, attempt), path)

    @property
    def is_here(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_running(self) -> bool:
        return self.step.state == "running" and self.record.attempt == self.step.attempts and not self.chain.is_past


class Found(NamedTuple):
    """Holds as much of an attempt's output as could be had."""

    pieces: list[Piece]
    extent: Extent
    failure: str | None = None
    """Why the remote could not be asked for more."""
    start: int = 0
    """The position from which on the output was asked for."""

    @property
    def has_some(self) -> bool:
        """Whether the reader has any output, now or from before `start`."""
        return bool(self.pieces or self.start)

    @property
    def left_out(self) -> int:
        """How many bytes are missing before and between the pieces."""
        return self.pieces[-1].end - self.start - sum(len(piece.content) for piece in self.pieces) if self.pieces else 0

    @property
    def is_failure(self) -> bool:
        """Whether nothing was found, although there may be output. A running attempt may have uploaded none yet."""
        return not self.has_some and (bool(self.failure) or self.extent not in ("all", "live"))

    @property
    def content(self) -> bytes:
        """The output, with a line for each gap."""
        return b"".join(output_pieces.joined(self.pieces))


def chosen_attempt(step: Step, attempt: int | None, *, agent: bool) -> int:
    """Return the attempt that a person means: the given one, the agent's latest run, or the latest command."""
    if step.traits.calls_job:
        raise KarrError(f"step {step.id} calls the job {step.job}, whose steps have the output; `show` names its chain")
    if not step.traits.runs_command:
        raise KarrError(f"step {step.id} has run no command")
    if agent and not step.traits.works_card:
        raise KarrError(f"step {step.id} is no ticket step, so it has no agent")
    if attempt is not None:
        return attempt
    if agent:
        return attempt_records.last_by_an_agent(step) or step.attempts + 1
    return attempt_records.last_with_a_command(step) or 1


class OutputFinder:
    """Reads attempts. It downloads a log only if that is asked for, and is neither in this clone nor in its step."""

    def __init__(self, clone: Git, *, may_fetch: bool = True, wait: float = USUAL_WAIT) -> None:
        """`wait` is the longest wait for a log that is probably on its way."""
        self._reader = OutputReader(clone, may_fetch=may_fetch) if Remote.of(clone) else None
        self._patience, self._wait = clone.patience, wait * may_fetch

    def find(self, wanted: Wanted, position: int = 0, *, last_lines: int | None = None) -> Found:
        """Return the output from a position on. With `last_lines`, the step's own end will do if it has that many."""
        return self._find(wanted, position, last_lines)._replace(start=position)

    def _find(self, wanted: Wanted, position: int, last_lines: int | None) -> Found:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return Found(output.pieces_of(wanted.path, position), "all")
        record = wanted.record
        if record.is_whole_in_step:
            return Found(output_pieces.after([Piece(0, str(record.output).encode(errors="replace"))], position), "all")
        excerpt = output_pieces.of_excerpt(record.output or "")
        end = output_pieces.after([excerpt], position)
        has_enough = last_lines is not None and output_pieces.start_of_last_lines(end, last_lines) is not None
        if has_enough and "\ufffd" not in str(record.output):
            return Found(end, "all")
        if not (record.shares_all and self._reader):
            return Found(end, "nothing" if record.output is None else "end" if excerpt.start else "all")
        try:
            pieces, extent = self._download(self._reader, wanted, position)
        except (GitError, OSError) as error:
            return Found(end, "live" if wanted.is_running else "log missing", str(error))
        return Found(output_pieces.after(pieces if extent == "all" else [*pieces, *end], position), extent)

    def _download(self, reader: OutputReader, wanted: Wanted, position: int) -> tuple[list[Piece], Extent]:
        record = wanted.record
        machine, started, token = record.machine_name, int(record.log_at or 0), str(record.token)
        if wanted.is_running:
            return reader.live(machine, token, position) or [], "live"
        if not record.log:
            log = reader.unnamed_log(machine, started, token)
            return (reader.live(machine, token, position) or [], "cut short") if log is None else (log, "all")
        changed = max(stamps.seconds(at) or 0 for at in (wanted.step.result.at, wanted.step.started))
        limit = time.monotonic() + min(self._wait, changed + UPLOAD_TIME - time.time())
        while (log := reader.log(machine, started, record.log.id)) is None:
            if record.log.too_large or time.monotonic() >= limit or not self._patience.sleep(1):
                return reader.live(machine, token, position) or [], "log missing"
        return log, "all"
