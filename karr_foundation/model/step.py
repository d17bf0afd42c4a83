"""One step of a chain."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

STATES = ("pending", "running", "done", "failed", "stale")
ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
DEFAULT_TIMEOUT = 1800

# Written by ticks and operators. A plan cannot set them, and a signature does not cover them.
RUNTIME_FIELDS = frozenset(
    (
        "chain state started finished attempts stale_at stale_reason result claim claim_names cancel failures "
        "losses unfinished not_before revision"
    ).split()
)


class Step(NamedTuple):
    """`fields` is the whole document, unknown keys included; the rest is read from it."""

    id: str
    kind: str
    state: str
    needs: tuple[str, ...]
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Step":
        needs = tuple(dict.fromkeys(fields.get("needs", ())))
        return cls(fields["id"], fields["kind"], fields.get("state", "pending"), needs, fields)

    def get(self, key: str, default: Any = None) -> Any:
        return self.fields.get(key, default)

    def changed(self, **changes: Any) -> "Step":
        """A copy with new runtime fields; None removes one."""
        fields = updated(self.fields, changes)
        return self._replace(state=fields.get("state", "pending"), fields=fields)

    @property
    def claim(self) -> Mapping[str, Any]:
        return self.fields.get("claim") or {}

    @property
    def result(self) -> Mapping[str, Any]:
        return self.fields.get("result") or {}

    @property
    def token(self) -> str | None:
        return self.claim.get("token")

    @property
    def is_cleanup(self) -> bool:
        return self.fields.get("when") == "always"

    @property
    def has_command(self) -> bool:
        return self.kind in ("shell", "ticket")

    @property
    def wants_a_plan(self) -> bool:
        """A plan step, or one of a kind that we do not know."""
        return not self.has_command and self.kind != "question"

    @property
    def plan(self) -> dict[str, Any]:
        return {key: value for key, value in self.fields.items() if key not in RUNTIME_FIELDS}

    @property
    def detail(self) -> str:
        """What became of the step, in words."""
        return str((self.get("stale_reason") if self.state == "stale" else self.result.get("detail")) or "")


def updated(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**fields, **changes}.items() if value is not None or key not in changes}


def order(step_id: str) -> tuple[int, int, str]:
    """Numbers by value, then names by code point."""
    if step_id.isascii() and step_id.isdigit():
        digits = step_id.lstrip("0")
        return 0, len(digits), f"{digits} {step_id}"
    return 1, 0, step_id
