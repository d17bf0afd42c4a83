"""The formats of a stored chain, and how a chain in format 2 is kept from the machines that would misread it.

Release 0.1 ignores keys that it does not know, `format` among them, and so would run a step past a false `if`. A
header in format 2 therefore breaks 0.1's schema on purpose. Its steps must not, or 0.1's `plan` would miss a running
step. This disguise exists only in the refs: everything above `hub/layout.py` sees plain documents.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..model.step import Step

if TYPE_CHECKING:
    from ..model.planning.plan import Plan

NEWEST = 2

_UPGRADE = "upgrade git karr-chain to run a chain in format 2"
_NO_COMMAND = f"echo '{_UPGRADE}' >&2; exit 1"
_HIDDEN = "format2"
# Ticks write these keys in either format. They are stored in `result`, or 0.1 would count them in the signed plan.
_IN_THE_RESULT = ("errors", "runs", "work")

# The format that has introduced each key. A key that is not listed is in format 1.
HEADER_KEYS = {"defaults": 2, "params": 2, "keep": 2, "limits.cost_usd": 2, "limits.agent_runs": 2}
STEP_KEYS = {
    "script": 2,
    "if": 2,
    "may_fail": 2,
    "ask": 2,
    "start_within": 2,
    "pool": 2,
    "member": 2,
    "group": 2,
    "machine": 2,
    "expires": 2,
    "worktree": 2,
    "verify": 2,
}


def of_plan(plan: "Plan") -> int:
    """Return the oldest format that can hold a plan, or the format that its header asks for if that is newer."""
    keys = [*plan.options, *(f"limits.{key}" for key in plan.options.get("limits", ()))]
    return max([plan.header.format or 1, *(HEADER_KEYS.get(key, 1) for key in keys), *map(of_step, plan.steps)])


def of_step(step: Step) -> int:
    """Return the oldest format that can hold a step. Format 2 has also brought new values for old keys."""
    fields = step.fields
    by_values = 2 if _unreadable(fields) or step.reads_inputs_file else 1
    return max([by_values, *(STEP_KEYS[key] for key in fields.keys() & STEP_KEYS.keys())])


def header_as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Put a message where 0.1 expects the step count, so that 0.1 refuses the header and quotes the message."""
    if "folded" in fields:  # A folded chain has no step refs, which 0.1 would take for a partly fetched push.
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
