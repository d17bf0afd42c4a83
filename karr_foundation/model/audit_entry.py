"""One entry of the audit, which says who has done what."""

from typing import Any

from .record import Record, record


@record
class AuditEntry(Record):
    """Records one change by a person or a program. `schemas/audit.json` describes each key.

    Here `before` and `after` hold the documents themselves. Only the refs have their hashes.
    """

    action: str
    id: str = ""
    time: str = ""
    by: str | None = None
    host: str | None = None
    name: str = ""
    detail: str = ""
    input: str = ""
    before: str = ""
    after: str = ""

    def plain(self) -> dict[str, Any]:
        """Return the entry as `--json` and the library give it."""
        about = {"time": self.time, "by": self.by, "host": self.host, "action": self.action}
        return {**about, "name": self.name or None, "detail": "; ".join(filter(None, (self.detail, self.input)))}
