"""What a tick has claimed, started and finished, noted before it matters so that a crash leaves a trail.

Each tick holds a flock on its own file. A file that can be locked therefore belongs to a tick that is gone.
"""

import contextlib
import fcntl
import json
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

from ..model import stamps
from ..model.attempt import Outcome
from . import groups

_ROOM = 2**14  # Blank lines written ahead for each claim, so that its outcome fits even if the disk fills up.


class Note(NamedTuple):
    token: str
    name: str
    step: str
    """Empty for the coordinator's turn."""
    base: str | None
    """The commit that the claim was leased against. While the ref is still there, the push may yet land."""
    boot: str | None = None
    group: int | None = None
    born: str | None = None
    outcome: Outcome | None = None

    @property
    def may_have_started(self) -> bool:
        # Notes are not synced to disk, so a power cut may have taken the one about the start.
        return self.group is not None or self.boot != groups.boot()


class Journal:
    def __init__(self, path: Path, descriptor: int | None = None) -> None:
        self.notes: dict[str, Note] = {}
        """The claims that are not yet accounted for in the refs."""
        self._path = path
        self._descriptor = descriptor
        self._end = 0
        self._writing = threading.Lock()

    @classmethod
    def new(cls, state: Path) -> "Journal":
        return cls(state / "journal" / f"{stamps.token()}.jsonl")

    @classmethod
    def abandoned(cls, state: Path) -> list["Journal"]:
        """The journals of dead ticks, now locked by us."""
        found = []
        for path in sorted((state / "journal").glob("*.jsonl")):
            with contextlib.suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDWR)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    journal = cls(path, descriptor)
                    journal._replay(path.read_bytes())
                    found.append(journal)
                except (BlockingIOError, FileNotFoundError):
                    os.close(descriptor)
        return found

    def claiming(self, token: str, name: str, step: str, base: str | None) -> None:
        self._append(token, _ROOM * (len(self.notes) + 1), name=name, step=step, base=base, boot=groups.boot())

    def starting(self, token: str, group: int) -> None:
        self._append(token, 0, group=group, born=groups.birth(group))

    def ended(self, token: str, outcome: Outcome) -> None:
        self._append_anyway(token, outcome=outcome)

    def accounted_for(self, token: str) -> None:
        self._append_anyway(token, closed=True)

    def close(self) -> None:
        """The file stays, for a later tick, while any note is open."""
        if self._descriptor is not None:
            if not self.notes:
                self._path.unlink(missing_ok=True)
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None

    def _append_anyway(self, token: str, **fields: Any) -> None:
        """For what has already happened: with a full disk it is still remembered by this process."""
        try:
            self._append(token, 0, **fields)
        except OSError:
            self._apply({"token": token, **fields})

    def _append(self, token: str, room: int, **fields: Any) -> None:
        record = {"token": token, **fields}
        line = f"\n{json.dumps(record)}".encode()  # Leading, so that a torn line spoils only itself.
        with self._writing:
            if self._descriptor is None:
                self._descriptor = self._create()
            size = os.fstat(self._descriptor).st_size
            self._write(self._descriptor, b"\n" * (self._end + len(line) + room - size), size)
            self._write(self._descriptor, line, self._end)
            self._end += len(line)
        self._apply(record)

    def _write(self, descriptor: int, content: bytes, position: int) -> None:
        written = 0
        try:
            while written < len(content):
                written += os.pwrite(descriptor, content[written:], position + written)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def _create(self) -> int:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._path.with_suffix(".new")
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        draft.rename(self._path)  # Only now, or another tick could take it for abandoned.
        return descriptor

    def _replay(self, content: bytes) -> None:
        content = content.rstrip(b"\n")
        self._end = len(content)
        for line in content.split(b"\n"):
            with contextlib.suppress(ValueError, TypeError, KeyError):
                self._apply(json.loads(line))

    def _apply(self, record: dict[str, Any]) -> None:
        token = record["token"]
        if "outcome" in record:
            record["outcome"] = Outcome(*record["outcome"])
        if record.get("closed"):
            self.notes.pop(token, None)
        else:
            self.notes[token] = self.notes[token]._replace(**record) if token in self.notes else Note(**record)
