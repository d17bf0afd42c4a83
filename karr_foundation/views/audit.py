"""Picks the entries of the audit that a person asks for."""

import time
from typing import Any

from ..hub.hub import Hub
from ..model import stamps
from ..model.audit_entry import AuditEntry
from ..model.job_changes import diff


def entries(hub: Hub, name: str | None, since: float | None, *, with_diffs: bool) -> list[AuditEntry]:
    """Return the entries about all names or one, of the last `since` seconds or all, newest first."""
    oldest = "" if since is None else stamps.stamp(max(0, time.time() - since))
    every = hub.audit.entries(with_documents=with_diffs)
    return [entry for entry in every if name in (None, entry.name) and entry.time >= oldest]


def row(entry: AuditEntry, *, with_diff: bool) -> dict[str, Any]:
    return entry.plain() | ({"diff": diff(entry.before, entry.after, f"job {entry.name}") or None} if with_diff else {})


def rows(hub: Hub, name: str | None, since: float | None, *, with_diffs: bool) -> list[dict[str, Any]]:
    """Return the same entries as `--json` and the library give them."""
    return [row(entry, with_diff=with_diffs) for entry in entries(hub, name, since, with_diffs=with_diffs)]
