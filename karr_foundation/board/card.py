"""A card of a board, and its stored form: YAML front matter followed by a body."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..documents import reader
from ..documents.scalars import is_scalar, spelling
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError
from ..model import stamps
from ..model.record import updated
from .config import BoardConfig
from .legacy import repaired

_FRONT_MATTER_AND_BODY = re.compile(rb"(---\n.*?)^---[ \t]*(?:\n|\Z)(.*)", re.DOTALL | re.MULTILINE)
_YEAR_10000 = 253402300800  # A stamp has four digits for the year.
_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


class Card(NamedTuple):
    """One version of a card. `Board` reads and stores cards, and the functions in `edits` return changed copies."""

    id: int
    fields: Mapping[str, Any]
    """The front matter as stored, so that a rewrite keeps the fields that it does not touch. Read it with `text`."""
    body: str = ""
    legacy: bool = False
    """Whether the card comes from a board whose strings may have been encoded twice."""

    def text(self, key: str) -> str:
        """Return a field as text, or an empty string if it is missing or is not a scalar."""
        value = self.fields.get(key)
        return self._readable(value) if is_scalar(value) else ""

    @property
    def status(self) -> str:
        """The column that the card is in."""
        return self.text("status") or "backlog"

    @property
    def claimed_by(self) -> str:
        """The name on the card's claim, expired or not; empty if it has no claim."""
        return self.text("claimed_by")

    @property
    def tags(self) -> list[str]:
        """The card's tags as text, including those that link to other boards."""
        return [self._readable(tag) for tag in self.fields.get("tags") or ()]

    @property
    def depends_on(self) -> list[str]:
        """The ids of the cards on this board that must be finished first, as they are written."""
        return [spelling(other).removeprefix("#") for other in self.fields.get("depends_on") or ()]

    @property
    def blocked(self) -> bool:
        """Whether the card is blocked. Any text in `blocked` counts, except "", 0, false, no and off."""
        return self.text("blocked").strip().lower() not in _NO

    @property
    def block_reason(self) -> str:
        """Why the card is blocked, or an empty string. Old versions of karr kept this in `blocked` itself."""
        is_flag = self.text("blocked").strip().lower() in (*_YES, *_NO)
        return self.text("block_reason") or ("" if is_flag else self.text("blocked"))

    def actionable(self, config: BoardConfig) -> bool:
        """Tell whether the card can be worked on: it is not blocked, finished or in the backlog."""
        return not (self.blocked or self.status in config.terminal or config.holds_back(self.status))

    def claim_end(self, config: BoardConfig) -> float:
        """Return the time at which the claim expires. A claim without a readable `claimed_at` never expires."""
        since = stamps.seconds(self.text("claimed_at"))
        return since + config.claim_timeout if since is not None and config.claim_timeout else math.inf

    def live_claim(self, config: BoardConfig, now: float) -> str:
        """Return who holds the card, or an empty string if it is unclaimed or the claim has expired."""
        return "" if now > self.claim_end(config) else self.claimed_by

    def held(self, config: BoardConfig) -> str:
        """Return a message that says who has claimed the card, and until when."""
        end = self.claim_end(config)
        until = f"until {stamps.stamp(end)}" if end < _YEAR_10000 else "with no expiry"
        return f"card {self.id} is claimed by {self.claimed_by} {until}"

    def changed(self, **changes: Any) -> "Card":
        """Return a copy with these fields set. A value of None removes its field."""
        return self._replace(fields=updated(self.fields, changes))

    def described(self) -> dict[str, Any]:
        """Return the card's fields and body as `--json` shows them."""
        fields = dict(repaired(self.fields) if self.legacy else self.fields)
        fields |= {"id": self.id, "title": self.text("title"), "status": self.status, "tags": self.tags}
        body = self.body.encode(errors="surrogateescape").decode(errors="replace")
        return updated(fields, {"blocked": self.blocked, "block_reason": self.block_reason or None, "body": body})

    def encoded(self) -> bytes:
        """Return the bytes that are stored in the card's ref."""
        body = f"\n{self.body}\n" if self.body else ""
        return dump(self.fields) + b"---\n" + body.encode(errors="surrogateescape")

    def _readable(self, value: Any) -> str:
        return spelling(repaired(value) if self.legacy else value)


def number_of(text: str) -> int:
    """Read a card's number as a person gives it."""
    if match := re.fullmatch("[#kK]?([1-9][0-9]{0,17})", text):
        return int(match[1])
    raise KarrError(f"{text!r} is not the id of a card")


def parse(payload: bytes, ref: str, number: int, *, legacy: bool) -> Card:
    """Parse the payload of card `number`, or raise InvalidDocument with messages that name `ref`."""
    parts = _FRONT_MATTER_AND_BODY.match(payload)
    if not parts:
        raise InvalidDocument([f"{ref}: it does not start with front matter between two --- lines"])
    document = reader.parse(parts[1], ref, stored=True)
    fields = document.value if isinstance(document.value, dict) else {}
    faults = []
    for key in ("id", "title"):
        if not is_scalar(fields.get(key)):
            faults.append((key, f"'{key}' is missing"))
    for key in ("tags", "depends_on"):
        if fields.get(key) and type(fields[key]) is not list:
            faults.append((key, f"'{key}' is not a list"))
    if not faults and spelling(fields["id"]) != str(number):
        faults = [("id", f"'id' is not {number}")]
    if faults:
        raise InvalidDocument(document.message([key], cause) for key, cause in faults)
    body = parts[2].decode(errors="surrogateescape").removeprefix("\n").rstrip("\n")
    return Card(number, fields, body, legacy)
