"""Stores the audit in two refs under `refs/karr-extra/audit/`.

Each commit adds entries to `new`. When that is full it becomes `old`, and the previous `old` is dropped. A job's
document is a file of the commit, named by its hash.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument, Warn
from ..git.namespace import Commit
from ..git.reconcile import Reconciliation, Refs
from ..git.repository import Git
from ..model.audit_entry import AuditEntry
from ..model.record import replace
from .extra import ExtraRefs

KEPT = 10_000
"""The audit holds at least this many of the last entries."""

_NEW, _OLD = "new", "old"
_DOCUMENTS = ("before", "after")
_BATCH = 1000  # A commit holds at most this many entries, which keeps its `data` below the limit on a document.


class _AuditRefs(ExtraRefs):
    """Shows each pull that changes the audit to a `watcher` first."""

    def __init__(self, git: Git, warn: Warn, watcher: Callable[[Refs], None]) -> None:
        super().__init__(git, "audit", warn)
        self._watcher = watcher

    def review(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        if _NEW in self.refs and _NEW in (*plan.take, *plan.conflicts):
            self._watcher(remote)
        return plan


class AuditLog:
    """Reads and adds to the audit, as `refs` last saw it."""

    def __init__(self, git: Git, warn: Warn, rescue: Callable[[Sequence[AuditEntry]], None]) -> None:
        """`rescue` gets the entries that this clone has seen and the remote has lost, before a pull drops them here."""
        self.refs = _AuditRefs(git, warn, self._look_for_losses)
        self._git, self._rescue = git, rescue

    def entries(self, *, with_documents: bool) -> Iterator[AuditEntry]:
        """Yield the entries in the order in which they were stored."""
        return self._entries_in(self.refs.refs, with_documents)

    def adding(self, entries: Sequence[AuditEntry]) -> dict[str, Commit]:
        """Return the writes that add entries."""
        tip, position = self.refs.refs.get(_NEW), 0
        if tip and (payload := self._git.read(tip)) is not None:
            position = self._parsed(tip, payload).get("position", 0)
        else:
            tip = None  # Somebody may have pointed the ref at something that is not even a commit.
        if tip and position >= KEPT:
            return {_OLD: Commit(tip), _NEW: self._stored(entries, None, 0)}
        return {_NEW: self._stored(entries, tip, position)}

    def forgetting(self, name: str) -> dict[str, Commit]:
        """Return the writes that rewrite the audit without the documents and inputs of one name."""
        writes = {}
        for ref in (_OLD, _NEW):
            entries = list(self._entries_of(self.refs.refs.get(ref), with_documents=True))
            if (kept := [forgotten(entry, name) for entry in entries]) != entries:
                writes[ref] = self._stored(kept, None, 0)
        return writes

    def _stored(self, entries: Sequence[AuditEntry], tip: str | None, position: int) -> Commit:
        for start in range(0, len(entries), _BATCH):
            rows, files = [entry.fields for entry in entries[start : start + _BATCH]], {}
            for row in rows:
                for key in row.keys() & _DOCUMENTS:
                    document = row[key].encode()
                    row[key] = hashlib.sha256(document).hexdigest()
                    files[row[key]] = document
            data = dump_json({"position": position + start + len(rows), "entries": rows})
            tip = self._git.store_files({**files, "data": data}, tip)
        assert tip
        return Commit(tip)

    def _look_for_losses(self, remote: Refs) -> None:
        """Rescue what a restore or a deletion has taken. Documents stay behind, since somebody may want them gone."""
        if _NEW in remote and self._git.is_ancestor(self.refs.refs[_NEW], remote[_NEW]):
            return
        theirs = {entry.id: entry.time for entry in self._entries_in(remote, with_documents=False)}
        expired_until = min(theirs.values()) if len(theirs) >= KEPT else ""
        ours = self.entries(with_documents=False)
        if lost := [replace(one, input="") for one in ours if one.id not in theirs and one.time > expired_until]:
            self._rescue(lost)
            self.refs.warn(f"the remote has lost {len(lost):,} of the audit's entries; this clone puts them back")

    def _entries_in(self, view: Refs, with_documents: bool) -> Iterator[AuditEntry]:
        for ref in (_OLD, _NEW):
            yield from self._entries_of(view.get(ref), with_documents)

    def _entries_of(self, tip: str | None, with_documents: bool) -> Iterator[AuditEntry]:
        commits = self._git.ancestry(tip) if tip else []
        for commit, payload in zip(commits, self._git.read_many(commits), strict=True):
            for row in self._parsed(commit, payload or b"").get("entries", ()):
                for key in row.keys() & _DOCUMENTS:
                    is_read = with_documents and row[key].isalnum()
                    row[key] = (is_read and self._git.read_file(commit, row[key]) or b"").decode(errors="replace")
                yield AuditEntry.of(
                    {key: value for key, value in row.items() if value != ""} | {"action": row["action"]}
                )

    def _parsed(self, commit: str, payload: bytes) -> dict[str, Any]:
        try:
            return checking.stored_json(payload, f"commit {commit} of {self.refs.layout.shared}", "audit")
        except InvalidDocument as error:
            self.refs.warn(f"unreadable entries of the audit, passed over: {error.problems[0]}")
            return {}


def forgotten(entry: AuditEntry, name: str) -> AuditEntry:
    """Return an entry without its documents and its input, if it is about that name."""
    return replace(entry, before="", after="", input="") if entry.name == name else entry
