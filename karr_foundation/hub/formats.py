"""The formats of a stored chain, and how one in format 2 is kept from the machines that would misread it.

Release 0.1 ignores keys that it does not know, `format` among them, and so would run a step past a false `if`. A
header in format 2 therefore breaks 0.1's schema on purpose. Its steps must not, or 0.1's `plan` would miss a running
one. This disguise exists only in the refs: everything above `hub/layout.py` sees plain documents.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ..model.step import Step

NEWEST = 2

_UPGRADE = "upgrade git karr-chain to run a chain in format 2"
_NO_COMMAND = f"echo '{_UPGRADE}' >&2; exit 1"
_HIDDEN = "format2"
_NEW_STEP_KEYS = (
    "script",
    "if",
    "may_fail",
    "ask",
    "start_within",
    "pool",
    "member",
    "group",
    "machine",
    "expires",
    "worktree",
    "verify",
)
_NEW_LIMITS = ("cost_usd", "agent_runs")
# Ticks write these in chains of either format. To 0.1 they would be part of the plan, and so break a signature.
_IN_THE_RESULT = ("errors", "runs", "work")
_NEW_HEADER_KEYS = ("defaults", "params", "keep")


def needed(options: Mapping[str, Any], steps: Iterable[Step]) -> int:
    """Return the oldest format that can hold a plan, given the keys of its header."""

    def is_new(step: Step) -> bool:
        fields = step.fields
        return any(key in fields for key in _NEW_STEP_KEYS) or bool(_unreadable(fields)) or step.reads_inputs_file

    has_new_limit = any(key in options.get("limits", ()) for key in _NEW_LIMITS)
    return 2 if has_new_limit or any(key in options for key in _NEW_HEADER_KEYS) or any(map(is_new, steps)) else 1


def header_as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Put a message where 0.1 expects the number of steps. It refuses the header, and quotes the message."""
    if "folded" in fields:  # Its steps are gone, which 0.1 would take for half a push.
        fields = {**fields, "format": 2, "unfolded_format": fields.get("format", 1)}
    if fields.get("format", 1) < 2:
        return fields
    return {**fields, "steps": _UPGRADE, "step_count": fields.get("steps")}


def header_as_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `header_as_stored`."""
    if "step_count" not in stored or stored.get("format") in (None, 1):
        return stored
    plain = {key: value for key, value in stored.items() if key not in ("step_count", "unfolded_format")}
    return plain | {"steps": stored["step_count"], "format": stored.get("unfolded_format", stored["format"])}


def step_as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Move the values that 0.1's schema refuses under a key that it ignores, and give a script's step a command."""
    hidden = _unreadable(fields)
    stored = {key: value for key, value in fields.items() if key not in hidden} | ({_HIDDEN: hidden} if hidden else {})
    if kept := {key: stored.pop(key) for key in _IN_THE_RESULT if key in stored}:
        stored["result"] = {**stored.get("result", {}), "kept": kept}
    return {"command": _NO_COMMAND, **stored} if "script" in fields else stored


def step_as_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `step_as_stored`."""
    fields = dict(stored)
    if isinstance(fields.get(_HIDDEN), dict):
        fields |= fields.pop(_HIDDEN)
    if isinstance(result := fields.get("result"), dict) and isinstance(result.get("kept"), dict):
        fields |= {key: value for key, value in result["kept"].items() if key in _IN_THE_RESULT}
        fields["result"] = {key: value for key, value in result.items() if key != "kept"}
        if not fields["result"]:
            del fields["result"]
    if "script" in fields and fields.get("command") == _NO_COMMAND:
        del fields["command"]
    return fields


def _unreadable(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a step's keys that 0.1 knows, but with a value that it would refuse."""
    found = {"when": fields["when"]} if fields.get("when") == "failed" else {}
    env = fields.get("env")
    return (
        found | {"env": env}
        if isinstance(env, Mapping) and any(isinstance(v, Mapping) for v in env.values())
        else found
    )
