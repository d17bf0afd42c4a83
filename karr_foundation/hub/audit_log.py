"""Stores the audit in two refs under `refs/karr-extra/audit/`.

Each commit adds entries to `new`. When that is full it becomes `old`, and the previous `old` is dropped. A job's
document is a file of the commit, named by its hash.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument, Warn
from ..git.namespace import Commit
from ..git.repository import Git
from ..model.audit_entry import AuditEntry
from ..model.record import replace
from .extra import ExtraRefs

KEPT = 10_000
"""The audit holds at least this many of the last entries."""

_NEW, _OLD = "new", "old"
_DOCUMENTS = ("before", "after")
_BATCH = 1000  # A commit holds at most this many entries, which keeps its `data` below the limit on a document.


class AuditLog:
    """Reads and adds to the audit, as `refs` last saw it."""

    def __init__(self, git: Git, warn: Warn) -> None:
        self.refs = ExtraRefs(git, "audit", warn)
        self._git = git

    def entries(self, *, with_documents: bool) -> Iterator[AuditEntry]:
        """Yield the entries in the order in which they were stored."""
        for ref in (_OLD, _NEW):
            yield from self._entries_of(ref, with_documents)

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
            entries = list(self._entries_of(ref, with_documents=True))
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

    def _entries_of(self, ref: str, with_documents: bool) -> Iterator[AuditEntry]:
        commits = self._git.ancestry(self.refs.refs[ref]) if ref in self.refs.refs else []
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
