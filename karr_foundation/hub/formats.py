"""Stores chains and jobs in forms that the releases which would misread them refuse.

Release 0.1 ignores keys that it does not know, `format` among them, and so would run a step past a false `if`. A
header in a later format therefore breaks 0.1's schema on purpose, while release 0.2 goes by the number. Steps must
stay readable to both, or their `plan` would miss a running step. Release 0.2 reads no number in a job, so a job that
needs format 3 breaks its schema likewise. These disguises exist only in the refs: above `hub/`, documents are plain.
"""

import json
from collections.abc import Mapping
from typing import Any

_UPGRADE = "upgrade git karr-chain to run a chain in format {}"
_NO_COMMAND = f"echo '{_UPGRADE.format(2)}' >&2; exit 1"
_UPGRADE_FOR_JOB = "upgrade git karr-chain to use this job"
_HIDDEN = "format2"
_HIDDEN_FROM_0_2 = "format3"
# Ticks write these keys in every format. They are stored in `result`, or 0.1 would count them in the signed plan.
_IN_THE_RESULT = ("errors", "runs", "work", "past_attempts")


def header_as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Put a message where 0.1 expects the step count, so that 0.1 refuses the header and quotes the message."""
    if "folded" in fields:  # A folded chain has no step refs, which 0.1 would take for a partly fetched push.
        fields = {**fields, "format": max(2, fields.get("format", 1)), "unfolded_format": fields.get("format", 1)}
    if fields.get("format", 1) < 2:
        return fields
    return {**fields, "steps": _UPGRADE.format(fields["format"]), "step_count": fields.get("steps")}


def header_as_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `header_as_stored`."""
    if "step_count" not in stored or stored.get("format") in (None, 1):
        return stored
    plain = {key: value for key, value in stored.items() if key not in ("step_count", "unfolded_format")}
    return plain | {"steps": stored["step_count"], "format": stored.get("unfolded_format", stored["format"])}


def step_as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Move the values that 0.1's schema refuses under a key that it ignores, and give a script's step a command."""
    fields = step_for_0_2(fields)
    hidden = _unreadable(fields)
    stored = {key: value for key, value in fields.items() if key not in hidden} | ({_HIDDEN: hidden} if hidden else {})
    if kept := {key: stored.pop(key) for key in _IN_THE_RESULT if key in stored}:
        stored["result"] = {**stored.get("result", {}), "kept": kept}
    return {"command": _NO_COMMAND, **stored} if "script" in fields else stored


def step_as_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `step_as_stored`."""
    fields = step_from_0_2(stored)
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


def step_for_0_2(fields: dict[str, Any]) -> dict[str, Any]:
    """Move the value that 0.2's schema refuses under a key that it ignores. A step in the history needs only this."""
    if fields.get("share_output") != "full":
        return fields
    return {**fields, "share_output": True, _HIDDEN_FROM_0_2: {"share_output": "full"}}


def step_from_0_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `step_for_0_2`, and return a new mapping."""
    if stored.get(_HIDDEN_FROM_0_2) != {"share_output": "full"}:
        return dict(stored)
    return {key: value for key, value in stored.items() if key != _HIDDEN_FROM_0_2} | {"share_output": "full"}


def job_as_refused(fields: dict[str, Any]) -> dict[str, Any]:
    """Put a message where 0.2 expects the job's `overlap`, so that 0.2 refuses the job and quotes the message."""
    hidden = {"overlap": fields["overlap"]} if "overlap" in fields else {}
    return {**fields, "overlap": _UPGRADE_FOR_JOB, _HIDDEN_FROM_0_2: hidden}


def is_refused_job(payload: bytes) -> bool:
    """Say whether the payload of a readable job is in the form of `job_as_refused`."""
    return _HIDDEN_FROM_0_2.encode() in payload and isinstance(json.loads(payload).get(_HIDDEN_FROM_0_2), dict)


def job_as_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Undo `job_as_refused`. A job in the plain form is returned as it is."""
    if not isinstance(hidden := stored.get(_HIDDEN_FROM_0_2), dict):
        return stored
    plain = {key: value for key, value in stored.items() if key not in ("overlap", _HIDDEN_FROM_0_2)}
    return plain | ({"overlap": hidden["overlap"]} if "overlap" in hidden else {})


def _unreadable(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a step's keys that 0.1 knows, but with a value that it would refuse."""
    found = {"when": fields["when"]} if fields.get("when") == "failed" else {}
    if isinstance(env := fields.get("env"), Mapping) and any(isinstance(value, Mapping) for value in env.values()):
        found["env"] = env
    return found
