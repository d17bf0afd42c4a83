"""Picks the entries of the audit that a person asks for."""

import time
from typing import Any

from ..hub.hub import Hub
from ..model import stamps
from ..model.job_changes import diff


def rows(hub: Hub, name: str | None, since: float | None, *, with_diffs: bool) -> list[dict[str, Any]]:
    """Return the entries about all names or one, of the last `since` seconds or all, newest first."""
    oldest = "" if since is None else stamps.stamp(max(0, time.time() - since))
    return [
        entry.plain() | ({"diff": diff(entry.before, entry.after, f"job {entry.name}") or None} if with_diffs else {})
        for entry in hub.audit.entries(with_documents=with_diffs)
        if name in (None, entry.name) and entry.time >= oldest
    ]
