"""Expands a plan's shorthand and defaults, so that each stored step is complete by itself."""

import functools
from collections.abc import Mapping
from typing import Any

from ...documents import schema
from ..kinds import KINDS, kind_named

STEP_SCHEMA = "chain#/$defs/step"


def with_kind(step: Mapping[str, Any]) -> dict[str, Any]:
    """Give a step without `kind` the first kind that one of its keys implies."""
    implied = [name for name, kind in KINDS.items() if any(key in step for key in kind.implied_by)]
    if "kind" in step or not implied:
        return dict(step)
    return {**step, "kind": min(implied, key=lambda name: KINDS[name].works_card)}  # `ticket` ranks last.


def with_defaults(step: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Give a step each default that it lacks, and that its kind can take. `env` is merged."""
    refused = _keys_refused_on(str(step.get("kind")))
    if step.get("when"):
        refused |= {"start_within"}  # A clean-up must run however late it starts.
    if kind_named(str(step.get("kind"))).awaits_answer:
        refused |= {"may_fail"}  # Or a "no" would release the steps after an approval.
    taken = {key: value for key, value in defaults.items() if key not in refused}
    if "env" in taken and isinstance(step.get("env"), dict):
        return {**taken, **step, "env": taken["env"] | step["env"]}
    return {**taken, **step}


def spelled_out(step: Mapping[str, Any]) -> dict[str, Any]:
    """Return a checked step as it is stored, with all that Perl karr and later ticks must find in it."""
    fields = {"needs": [], **({} if "repo" in step else kind_named(step["kind"]).without_repo), **step}
    if fields.get("command", "").lstrip().startswith("#!"):
        fields["script"] = fields.pop("command")
    if fields.get("script", "").lstrip().startswith("#!"):
        fields["script"] = fields["script"].lstrip()
    if isinstance(fields.get("ask"), str):
        fields = {"expect": ["yes"], **fields, "ask": {"question": fields["ask"], "options": ["yes", "no"]}}
    elif "approvers" in fields.get("ask", ()):
        # Release 0.2 could not read a step with a further key inside `ask`.
        ask = {"options": ["yes", "no"], **fields["ask"]}
        fields = {"expect": ["yes"], **fields, "approvers": ask.pop("approvers"), "ask": ask}
    if "pool" in fields:
        pool = {"name": fields["pool"]} if isinstance(fields["pool"], str) else fields["pool"]
        fields["pool"] = {"name": pool["name"].lower(), "size": pool.get("size", 1)}
    if outputs := fields.pop("outputs", None):
        fields["result"] = {"outputs": outputs}
    return fields


@functools.cache
def _keys_refused_on(kind: str) -> frozenset[str]:
    """Read from the schema which keys belong only on other kinds."""
    rules = (rule for rule in schema.load(STEP_SCHEMA)["allOf"] if kind in rule["if"]["properties"]["kind"]["enum"])
    return frozenset(key for rule in rules for key in rule["then"].get("properties", ()))
