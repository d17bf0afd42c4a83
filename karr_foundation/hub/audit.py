"""Gets each entry of the audit to the remote: in the push of its change, or else as soon as the remote takes it.

An entry that could not go with its change waits in a file of this clone. The audit never holds up a change.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..errors import GitError, KarrError
from ..git.repository import RefUpdate
from ..local import files, state
from ..model import stamps
from ..model.audit_entry import AuditEntry
from .audit_log import KEPT, AuditLog, forgotten
from .refs import HubRefs

_WAITING, _TROUBLE = "audit", "audit.json"
_LONGEST_WAIT = 10  # Seconds for which a change or a tick waits for the audit's refs.
_TICKS_REST = 600  # Seconds after a tick's failure for which ticks leave the waiting entries alone.


class Audit:
    """The audit of one clone. Never call it while the hub's lock is held."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs, self._log = refs, AuditLog(refs.git, refs.warn, self._put_aside)
        self._folder, self._trouble_file = (refs.git.state_directory / name for name in (_WAITING, _TROUBLE))

    def pull(self) -> None:
        self._log.refs.pull()

    def entries(self, *, with_documents: bool = False) -> list[AuditEntry]:
        """Return what this clone has of the audit, newest first. That includes the entries that wait here."""
        self._log.refs.reload()
        waiting = (entry for path in self._waiting() for entry in _read(path))
        once = {entry.id: entry for entry in (*self._log.entries(with_documents=with_documents), *waiting)}
        return sorted(once.values(), key=lambda entry: entry.time)[::-1]

    @contextlib.contextmanager
    def recording(self, entries: Callable[[], Sequence[AuditEntry]]) -> Iterator[None]:
        """Record the first change that the block publishes for a person. `entries` is called just before its push."""
        can_go_along = bool(self._refs.remote) and self._refresh() and not self._log.refs.unpublished
        self._refs.rider = rider = _Rider(self._log if can_go_along else None, entries, self._put_aside)
        try:
            yield
        finally:
            self._refs.rider = None
        if rider.carried:
            with contextlib.suppress(GitError):  # The next pull of the audit does as well.
                self._log.refs.note_pushed(rider.carried)
        if rider.has_landed and (why := self.send_waiting()):
            self._refs.warn(f"the change is made, but its entry in the audit waits in this clone: {why}")

    def send_waiting(self, *, as_tick: bool = False) -> str | None:
        """Publish the entries that wait here. Returns why that has failed, if it has."""
        if not (paths := self._waiting()):
            return None
        if as_tick and state.age(self._trouble_file, "tick") < _TICKS_REST:
            return None
        try:
            if entries := [entry for path in paths for entry in _read(path)]:
                with self._in_a_hurry() if as_tick else contextlib.nullcontext(self._log) as log:
                    log.refs.decide(lambda: log.refs.publish(log.adding(entries)))
        except (KarrError, OSError) as error:
            with contextlib.suppress(OSError), state.editing(self._trouble_file) as content:
                content.update(why=str(error), tick=time.time() if as_tick else 0)
            return str(error)
        for path in (*paths, self._trouble_file):
            path.unlink(missing_ok=True)
        return None

    def trouble(self) -> str | None:
        """Say why entries wait in this clone, if the remote has failed to take them."""
        return str(state.read(self._trouble_file).get("why") or "") or None

    def forget(self, name: str) -> bool:
        """Take one name's documents and inputs out of the audit, and say whether the remote's audit had any."""
        for path in self._waiting():
            files.write_whole(path, json.dumps([forgotten(entry, name).fields for entry in _read(path)]))

        def write() -> bool:
            self._log.refs.publish(writes := self._log.forgetting(name))
            return bool(writes)

        return self._log.refs.decide(write)

    def _refresh(self) -> bool:
        """Pull the audit's refs, and say whether that has worked in time."""
        try:
            with self._in_a_hurry() as log:
                log.refs.pull()
            self._log.refs.catch_up()
        except (GitError, OSError):
            return False
        return True

    @contextlib.contextmanager
    def _in_a_hurry(self) -> Iterator[AuditLog]:
        """Yield the audit with a short limit on all waits, for a caller whose real work must not be held up."""
        with self._refs.git.twin() as git:
            git.hurry(_LONGEST_WAIT)
            git.patience.retry_for(0)
            yield AuditLog(git, self._refs.warn, self._put_aside)

    def _put_aside(self, entries: Sequence[AuditEntry]) -> None:
        try:
            files.make_folder(self._folder)
            path = self._folder / f"{time.time_ns():020}-{stamps.token()}.json"
            files.write_whole(path, json.dumps([entry.fields for entry in entries]))
            for oldest in self._waiting()[:-KEPT]:
                oldest.unlink(missing_ok=True)
        except OSError as error:
            self._refs.warn(f"entries of the audit are lost, since they cannot be stored here: {error}")

    def _waiting(self) -> list[Path]:
        with contextlib.suppress(OSError):
            return [self._folder / name for name in sorted(os.listdir(self._folder)) if name.endswith(".json")]
        return []


class _Rider:
    """Adds the audit's refs to the push of one change, and puts the entries aside if the change lands without them."""

    def __init__(
        self,
        log: AuditLog | None,
        entries: Callable[[], Sequence[AuditEntry]],
        put_aside: Callable[[Sequence[AuditEntry]], None],
    ) -> None:
        self.has_landed = False
        self.carried: Sequence[RefUpdate] = ()
        self._log, self._make_entries, self._put_aside = log, entries, put_aside
        self._entries: Sequence[AuditEntry] = ()

    def updates(self) -> list[RefUpdate]:
        self._entries = self._make_entries()
        if not (self._log and self._entries):
            return []
        refs, writes = self._log.refs, self._log.adding(self._entries)
        return [RefUpdate(refs.layout.shared + name, commit, refs.refs.get(name)) for name, commit in writes.items()]

    def landed(self, carried: Sequence[RefUpdate]) -> None:
        self.has_landed, self.carried = True, carried
        if self._entries and not carried:
            self._put_aside(self._entries)


def _read(path: Path) -> list[AuditEntry]:
    """Return the entries in a waiting file. One that another process has just sent, or that is damaged, has none."""
    try:
        return [AuditEntry.of(fields) for fields in json.loads(path.read_bytes())]
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return []
