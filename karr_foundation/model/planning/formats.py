"""Says which format a chain needs. Release 0.1 reads format 1, and release 0.2 reads formats 1 and 2."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..step import Step
from . import all_needs

if TYPE_CHECKING:
    from .plan import Plan

NEWEST = 3

# The format that has introduced each key. A key that is not listed is in format 1.
HEADER_KEYS = {"defaults": 2, "params": 2, "keep": 2, "limits.cost_usd": 2, "limits.agent_runs": 2, "cancel_after": 3}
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
    "grace": 3,
    "retry_max_delay": 3,
    "needs_all": 3,
    "in_source": 3,
    "approvers": 3,
    "job": 3,
    "setup": 3,
    "protect": 3,
    "allow_empty": 3,
}
_VARIABLES_OF_3 = re.compile(r"\bKARR_((SCHEDULED|SOURCE|CARD|CARD_TITLE|CHECKOUT|RUN)\b|RAN_)")


def of_plan(plan: "Plan") -> int:
    """Return the oldest format that can hold a plan, or the format that its header asks for if that is newer."""
    if plan.header.source or plan.has_label_parameters:
        return 3
    keys = [*plan.options, *(f"limits.{key}" for key in plan.options.get("limits", ()))]
    by_defaults = _of_keys(plan.options.get("defaults", {}))
    by_header = (HEADER_KEYS.get(key, 1) for key in keys)
    by_groups = (_of_group(step) for step in plan.steps if step.is_group)
    return max([plan.header.format or 1, *by_header, by_defaults, *by_groups, *map(of_step, plan.steps)])


def of_step(step: Step) -> int:
    """Return the oldest format that can hold a step, going by its keys, their values and the variables it names."""
    mappings = [value for value in step.env.values() if not isinstance(value, str)]
    texts = (
        step.command,
        step.script,
        step.verify,
        step.setup,
        step.condition or "",
        *(m.get("expand", "") for m in mappings),
    )
    if any("KARR_" in text and _VARIABLES_OF_3.search(text) for text in texts):
        return 3
    by_values = 2 if step.when == "failed" or mappings or step.reads_inputs_file else 1
    return max(by_values, _of_keys(step.fields))


def _of_group(group: Step) -> int:
    """Return the oldest format that can hold a group as it was written. Not all of that shows in its steps."""
    source = json.loads(group.group.source)
    if any(map(all_needs.is_used_by, [source, *source.get("steps", ())])):
        return 3
    return _of_keys(source)


def _of_keys(keys: Mapping[str, Any]) -> int:
    """Return the oldest format that has these keys of a step, a group or `defaults`."""
    by_value = 3 if keys.get("share_output") == "full" else 1
    return max([by_value, *(STEP_KEYS[key] for key in keys.keys() & STEP_KEYS.keys())])
