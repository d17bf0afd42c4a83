"""A board's settings, with karr's defaults for those that it does not set."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..documents.scalars import is_scalar, perl_true, spelling

_STATUSES = (
    "backlog",
    "todo",
    {"name": "in-progress", "require_claim": 1},
    {"name": "review", "require_claim": 1},
    "done",
    "archived",
)
_PRIORITIES = ("low", "medium", "high", "critical")
_CLASSES = ("expedite", "fixed-date", "standard", "intangible")
_DEFAULTS = {"status": "backlog", "priority": "medium", "class": "standard"}
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_SECONDS)})"


class BoardConfig(NamedTuple):
    """A board's columns and rules. `Board.config` returns it, and cards and edits are judged by it."""

    overrides: Mapping[str, Any]
    """The settings as the board stores them, without the defaults."""
    statuses: tuple[str, ...]
    needs_claim: frozenset[str]
    """The statuses that a card can enter only with a claim."""
    terminal: frozenset[str]
    """The statuses in which a card is finished: `archived`, and the last column before it."""

    @classmethod
    def of(cls, overrides: Mapping[str, Any]) -> "BoardConfig":
        """Build the config from the settings that a board stores."""
        entries = _entries_by_name(overrides.get("statuses", _STATUSES))
        statuses = tuple(entries)
        working = statuses[:-1] if statuses[-1:] == ("archived",) else statuses
        terminal = frozenset((*working[-1:], "archived") if statuses else ())
        needs_claim = frozenset(name for name, entry in entries.items() if perl_true(entry.get("require_claim")))
        return cls(overrides, statuses, needs_claim, terminal)

    @property
    def priorities(self) -> tuple[str, ...]:
        """The priorities that a card may have."""
        return tuple(_entries_by_name(self.overrides.get("priorities", _PRIORITIES)))

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of service, the most urgent first."""
        return tuple(_entries_by_name(self.overrides.get("classes", _CLASSES)))

    @property
    def working_status(self) -> str | None:
        """The status to which a card is sent back: the one before the hand-off, or else the hand-off status itself."""
        before = self.statuses[: self.statuses.index(self.handoff) + 1] if self.handoff else ()
        usable = [status for status in before if not self.holds_back(status)]
        return next(reversed(usable[:-1] or usable), None)

    @property
    def final(self) -> str:
        """The status that a card is moved to when it is finished."""
        return next((status for status in self.terminal if status != "archived"), "archived")

    @property
    def handoff(self) -> str | None:
        """The status that a hand-off moves a card to: `review`, or else the last unfinished one, if there is any."""
        if "review" in self.statuses:
            return "review"
        working = [status for status in self.statuses if status not in self.terminal]
        return working[-1] if working else None

    @property
    def disabled(self) -> str | None:
        """A message that the board is disabled, with the owner's reason; None if it is enabled."""
        foundation = self.section("foundation")
        if perl_true(foundation.get("enabled", 1)):
            return None
        if foundation.get("reason"):
            return f"the board is disabled: {spelling(foundation['reason'])}"
        return "the board is disabled"

    @property
    def claim_timeout(self) -> float:
        """The seconds after which a claim expires, where 0 means never. An unreadable setting counts as an hour."""
        text = spelling(self.overrides.get("claim_timeout"))
        if text in ("0", "+0"):
            return 0
        if not re.fullmatch(rf"\+?(?:{_DURATION_PART})+", text):
            return 3600
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))

    def holds_back(self, status: str) -> bool:
        """Tell whether this status is the board's backlog, where cards are neither claimed nor worked on."""
        return status == "backlog" and status in self.statuses

    def default(self, key: str) -> str:
        """Return the `status`, `priority` or `class` that a new card gets if it names none."""
        return spelling(self.section("defaults").get(key) or _DEFAULTS[key])

    def section(self, key: str) -> Mapping[str, Any]:
        """Return the stored mapping under `key`, or an empty one if there is none."""
        section = self.overrides.get(key)
        return section if isinstance(section, Mapping) else {}


def _entries_by_name(listed: Any) -> dict[str, Mapping[str, Any]]:
    """Index a list of statuses or priorities, each of which is a bare name or a mapping with a `name`."""
    if not isinstance(listed, (list, tuple)):
        return {}
    entries = [entry if isinstance(entry, Mapping) else {"name": entry} for entry in listed]
    return {spelling(entry["name"]): entry for entry in entries if is_scalar(entry.get("name"))}
