"""A board's own settings, over karr's defaults."""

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
_DEFAULTS = {"status": "backlog", "priority": "medium", "class": "standard"}
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})"


class BoardConfig(NamedTuple):
    overrides: Mapping[str, Any]
    statuses: tuple[str, ...]
    needs_claim: frozenset[str]
    terminal: frozenset[str]

    @classmethod
    def of(cls, overrides: Mapping[str, Any]) -> "BoardConfig":
        entries = _entries(overrides.get("statuses", _STATUSES))
        statuses = tuple(entries)
        working = statuses[:-1] if statuses[-1:] == ("archived",) else statuses
        terminal = frozenset((*working[-1:], "archived") if statuses else ())
        claimed = frozenset(name for name, entry in entries.items() if perl_true(entry.get("require_claim")))
        return cls(overrides, statuses, claimed, terminal)

    @property
    def priorities(self) -> tuple[str, ...]:
        return tuple(_entries(self.overrides.get("priorities", _PRIORITIES)))

    @property
    def final(self) -> str:
        """Where a finished card goes."""
        return next((status for status in self.terminal if status != "archived"), "archived")

    @property
    def handoff(self) -> str | None:
        working = [status for status in self.statuses if status not in self.terminal]
        return "review" if "review" in self.statuses else working[-1] if working else None

    @property
    def disabled(self) -> str | None:
        """Why no step may run here, if the board's owner has said so."""
        foundation = self.section("foundation")
        if perl_true(foundation.get("enabled", 1)):
            return None
        return "the board is disabled" + (f": {spelling(foundation['reason'])}" if foundation.get("reason") else "")

    @property
    def claim_timeout(self) -> float:
        """Seconds; 0 means that claims never expire."""
        text = spelling(self.overrides.get("claim_timeout"))
        if not re.fullmatch(rf"\+?(?:{_PART})+", text):
            return 3600
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))

    def holds_back(self, status: str) -> bool:
        return status == "backlog" and status in self.statuses

    def default(self, key: str) -> str:
        return spelling(self.section("defaults").get(key) or _DEFAULTS[key])

    def section(self, key: str) -> Mapping[str, Any]:
        section = self.overrides.get(key)
        return section if isinstance(section, Mapping) else {}


def _entries(listed: Any) -> dict[str, Mapping[str, Any]]:
    entries = (
        [e if isinstance(e, Mapping) else {"name": e} for e in listed] if isinstance(listed, (list, tuple)) else []
    )
    return {spelling(entry["name"]): entry for entry in entries if is_scalar(entry.get("name"))}
