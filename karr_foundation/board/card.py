"""One card: YAML front matter and a body."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..documents import reader
from ..documents.scalars import is_scalar, spelling
from ..documents.writer import dump
from ..errors import InvalidDocument
from ..model import stamps
from ..model.step import updated
from .config import BoardConfig
from .legacy import repaired

_LAYOUT = re.compile(rb"(---\n.*?)^---[ \t]*(?:\n|\Z)(.*)", re.DOTALL | re.MULTILINE)
_LAST_STAMP = 253402300800  # The year 10000.
_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


class Card(NamedTuple):
    id: int
    fields: Mapping[str, Any]
    """As stored, so that a rewrite leaves the others alone. Read them through `text`."""
    body: str = ""
    legacy: bool = False
    """From a board whose strings may have been encoded twice."""

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return self._readable(value) if is_scalar(value) else ""

    @property
    def status(self) -> str:
        return self.text("status") or "backlog"

    @property
    def claimed_by(self) -> str:
        return self.text("claimed_by")

    @property
    def tags(self) -> list[str]:
        return [self._readable(tag) for tag in self.fields.get("tags") or ()]

    @property
    def blocked(self) -> bool:
        return self.text("blocked").strip().lower() not in _NO

    @property
    def block_reason(self) -> str:
        """Old versions of karr kept the reason in `blocked` itself."""
        is_flag = self.text("blocked").strip().lower() in (*_YES, *_NO)
        return self.text("block_reason") or ("" if is_flag else self.text("blocked"))

    def actionable(self, config: BoardConfig) -> bool:
        return not (self.blocked or self.status in config.terminal or config.holds_back(self.status))

    def claim_end(self, config: BoardConfig) -> float:
        """When the claim expires. One without a readable time never does."""
        since = stamps.seconds(self.text("claimed_at"))
        return since + config.claim_timeout if since is not None and config.claim_timeout else math.inf

    def live_claim(self, config: BoardConfig, now: float) -> str:
        """Who holds the card, unless that claim has expired."""
        return "" if now > self.claim_end(config) else self.claimed_by

    def held(self, config: BoardConfig) -> str:
        """Why a live claim keeps others out, and for how long."""
        end = self.claim_end(config)
        until = f"until {stamps.stamp(end)}" if end < _LAST_STAMP else "with no expiry"
        return f"card {self.id} is claimed by {self.claimed_by} {until}"

    def changed(self, **changes: Any) -> "Card":
        return self._replace(fields=updated(self.fields, changes))

    def described(self) -> dict[str, Any]:
        """The card for `--json`."""
        fields = dict(repaired(self.fields) if self.legacy else self.fields)
        fields |= {"id": self.id, "title": self.text("title"), "status": self.status, "tags": self.tags}
        body = self.body.encode(errors="surrogateescape").decode(errors="replace")
        return updated(fields, {"blocked": self.blocked, "block_reason": self.block_reason or None, "body": body})

    def encoded(self) -> bytes:
        body = f"\n{self.body}\n" if self.body else ""
        return dump(self.fields) + b"---\n" + body.encode(errors="surrogateescape")

    def _readable(self, value: Any) -> str:
        return spelling(repaired(value) if self.legacy else value)


def parse(payload: bytes, ref: str, number: int, *, legacy: bool) -> Card:
    parts = _LAYOUT.match(payload)
    if not parts:
        raise InvalidDocument([f"{ref}: it does not start with front matter between two --- lines"])
    document = reader.parse(parts[1], ref, stored=True)
    fields = document.value if isinstance(document.value, dict) else {}
    faults = [(key, f"'{key}' is missing") for key in ("id", "title") if not is_scalar(fields.get(key))]
    faults += [
        (key, f"'{key}' is not a list") for key in ("tags", "depends_on") if type(fields.get(key) or []) is not list
    ]
    if not faults and spelling(fields["id"]) != str(number):
        faults = [("id", f"'id' is not {number}")]
    if faults:
        raise InvalidDocument(document.message([key], cause) for key, cause in faults)
    return Card(number, fields, parts[2].decode(errors="surrogateescape").removeprefix("\n").rstrip("\n"), legacy)
