"""A write-ahead log of what a tick has claimed, started and finished, for recovery after a crash.

Each tick holds a flock on its own file. A file that can be locked therefore belongs to a tick that is gone.
"""

import contextlib
import fcntl
import json
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ..local import files, identity
from ..model import stamps
from ..model.claims import COORDINATOR_TURN, Claimable
from ..model.running.attempt import Ending, Outcome
from ..model.step import ID, Result, StepAddress
from ..model.work import AgentRun, Work

_ROOM = 2**14  # Bytes preallocated as blank lines for each claim, so that its outcome fits even on a full disk.
_RESTART_FROM = 2**20  # A file larger than this is truncated as soon as no claim is open.


class JournalEntry(NamedTuple):
    """All that is known here about one claim: that it was made, which process ran it, and how that ended."""

    token: str
    subject: Claimable
    base: str | None
    """The commit that the claim's push expected. While the ref still points at it, the push may yet land."""
    boot: str | None = None
    group: int | None = None
    born: str | None = None
    outcome: Outcome | None = None

    @property
    def may_have_started(self) -> bool:
        # The journal is not synced to disk, so after a reboot the line that records the start may be missing.
        return self.group is not None or self.boot != identity.boot()


class Journal:
    """One tick's file of JSON lines. Its attempts write to it from their threads, and `Recovery` reads it."""

    def __init__(self, path: Path, descriptor: int | None = None) -> None:
        self.entries: dict[str, JournalEntry] = {}
        """The claims that are not yet accounted for in the refs."""
        self._unsaved: set[str] = set()
        """The tokens of the claims whose outcome is known only in memory."""
        self._path = path
        self._descriptor = descriptor
        self._end = 0
        self._writing = threading.Lock()

    @classmethod
    def new(cls, state: Path) -> "Journal":
        """Return a journal for this tick. Its file is made with the first claim."""
        return cls(state / "journal" / f"{stamps.token()}.jsonl")

    @classmethod
    def open_tokens(cls, state: Path) -> set[str]:
        """Return the tokens of all claims that this clone's journals hold open, those of living ticks included."""
        tokens: set[str] = set()
        for journal in map(cls, (state / "journal").glob("*.jsonl")):
            with contextlib.suppress(OSError):
                journal._replay(journal._path.read_bytes())
                tokens.update(journal.entries if journal.is_from_this_clone else ())
        return tokens

    @property
    def is_from_this_clone(self) -> bool:
        """Whether the file was written here, and did not come along with a copy of another clone."""
        return self._path.suffixes[:-1] in ([], [f".{identity.clone(self._path.parent.parent)}"])

    @classmethod
    def abandoned(cls, state: Path) -> list["Journal"]:
        """Return the journals of dead ticks, which are now locked by us."""
        found = []
        for path in sorted((state / "journal").glob("*.jsonl")):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                descriptor = os.open(path, os.O_RDWR)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    journal = cls(path, descriptor)
                    journal._replay(path.read_bytes())
                    found.append(journal)
                except (BlockingIOError, FileNotFoundError):
                    os.close(descriptor)
        return found

    def claiming(self, token: str, subject: Claimable, base: str | None) -> None:
        """Note a claim before it is pushed. If that raises, the claim must not be made."""
        name, step = subject if isinstance(subject, StepAddress) else ("", "")  # No step has an empty id.
        self._append(token, _ROOM * (len(self.entries) + 1), name=name, step=step, base=base, boot=identity.boot())

    def starting(self, token: str, group: int) -> None:
        """Note the command's process group. If that raises, the command must not start."""
        self._append(token, 0, group=group, born=identity.birth(group))

    def ended(self, token: str, outcome: Outcome) -> None:
        """Note how an attempt has ended."""
        parts = [outcome.ending, outcome.detail, outcome.result.fields, outcome.claim_name]
        more = [None if record is None else record.fields for record in (outcome.work, outcome.run)]
        is_saved = self._append_anyway(token, outcome=parts if more == [None, None] else [*parts, *more])
        (self._unsaved.discard if is_saved else self._unsaved.add)(token)

    def save_outcomes(self) -> list[JournalEntry]:
        """Try again to write the outcomes that the file lacks, and return the entries whose outcome it still lacks."""
        for entry in [self.entries[token] for token in sorted(self._unsaved)]:
            if entry.outcome:
                self.ended(entry.token, entry.outcome)
        return [self.entries[token] for token in sorted(self._unsaved)]

    def accounted_for(self, token: str) -> None:
        """Close an entry, since the refs now say what became of its claim."""
        self._append_anyway(token, closed=True)
        self._unsaved.discard(token)

    def close(self) -> None:
        """Unlock the file. It stays, for a later tick, while any entry is open."""
        if self._descriptor is not None:
            if not self.entries:
                self._path.unlink(missing_ok=True)
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None

    def _append_anyway(self, token: str, **fields: Any) -> bool:
        """Append a record of what has already happened, and say whether that worked. It is kept in memory anyway."""
        try:
            self._append(token, 0, **fields)
        except OSError:
            self._apply({"token": token, **fields})
            return False
        return True

    def _append(self, token: str, room: int, **fields: Any) -> None:
        record = {"token": token, **fields}
        line = f"\n{json.dumps(record)}".encode()  # The newline comes first, so a torn line spoils only itself.
        with self._writing:
            if self._descriptor is None:
                self._descriptor = self._create()
            if self._end > _RESTART_FROM and not self.entries:
                os.ftruncate(self._descriptor, 0)
                self._end = 0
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
        files.make_folder(self._path.parent, 0o700)
        self._path = self._path.with_suffix(f".{identity.clone(self._path.parent.parent)}.jsonl")
        draft = self._path.with_suffix(".new")
        descriptor = files.open_file(draft, os.O_RDWR, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        draft.rename(self._path)  # Rename only once it is locked, or another tick could take it for abandoned.
        return descriptor

    def _replay(self, content: bytes) -> None:
        content = content.rstrip(b"\n")
        self._end = len(content)
        for line in content.split(b"\n"):
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
                record = json.loads(line)
                group = record.get("group", 2)
                if type(group) is int and group > 1:  # Signalling process group 1 or lower would hit others.
                    self._apply(record)

    def _apply(self, record: dict[str, Any]) -> None:
        token = record["token"]
        if "outcome" in record:
            ending, detail, result, claim_name = record["outcome"][:4]
            work, run = record["outcome"][4:] or (None, None)
            more = None if work is None else Work.of(work), None if run is None else AgentRun.of(run)
            record["outcome"] = Outcome(ending, detail, Result.of(result), claim_name, *more)
            if ending not in get_args(Ending) or not isinstance(detail, str):
                raise ValueError("a damaged outcome")
        if "step" in record:
            address = StepAddress(record.pop("name"), record.pop("step"))
            if not all(ID.fullmatch(part) for part in address if part != ""):
                raise ValueError("a damaged address")
            record["subject"] = address if address.step else COORDINATOR_TURN
        if record.get("closed"):
            self.entries.pop(token, None)
        else:
            self.entries[token] = (
                self.entries[token]._replace(**record) if token in self.entries else JournalEntry(**record)
            )
