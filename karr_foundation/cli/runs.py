"""The commands `runs` and `log`."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..views.runs import RunLog, RunSummary, find, newest_first
from .context import Context
from .terminal import Part

_NEWEST = 20


def runs(context: Context) -> int:
    context.hub.logs.may_fetch = context.refresh() and not context["--no-sync"]
    logs = itertools.islice(
        newest_first(context.hub, context.name), None if context["--all"] or context.json else _NEWEST
    )
    found = [RunSummary.of(log) for log in logs][::-1]
    if context.json:
        return context.result([run._asdict() for run in found])
    if not found:
        context.say("No runs.")
    context.terminal.table(
        [(run.run, str(run.host or run.by or ""), ", ".join(run.names), run.summary) for run in found]
    )
    return 0


def log(context: Context) -> int:
    context.hub.logs.may_fetch = context.refresh() and not context["--no-sync"]
    if given := context["RUN"]:
        run, entries = find(context.hub, given)
    else:
        run, entries = next(newest_first(context.hub, context.name), RunLog("", []))
    if context.json:
        return context.result(entries)
    context.say((f"run {run}", "bold") if run else "No runs.")
    context.terminal.table([_row(entry) for entry in entries], "  ")
    return 0


def _row(entry: Mapping[str, Any]) -> Sequence[Part]:
    """Lay a log entry out in columns, whatever keys it has."""
    fields = {key: value if isinstance(value, str) else json.dumps(value) for key, value in entry.items()}
    time, event, state = (fields.pop(key, "") for key in ("ts", "event", "state"))
    step = "/".join(fields.pop(key) for key in ("name", "step") if key in fields)
    if event != "start":
        fields.pop("chain", None)
    words = [fields.pop(key) for key in ("detail", "reason") if key in fields]
    return (time, "dim"), event, step, (state, state), " ".join([*words, *(f"{k}={v}" for k, v in fields.items())])
