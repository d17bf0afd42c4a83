"""`runs` and `log`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..documents.checking import shown
from ..errors import KarrError
from ..model.words import tallied
from .context import Context
from .terminal import Part

_NEWEST = 20
_TALLIES = ("declined", "done", "failed", "pending", "skipped", "stale")

Entries = list[dict[str, Any]]


def runs(context: Context) -> int:
    context.refresh()
    found: list[dict[str, Any]] = []
    for run, entries in _newest_first(context):
        if len(found) == _NEWEST and not (context["--all"] or context.json):
            break
        found.insert(0, _about(run, entries))
    if context.json:
        return context.result(found)
    if not found:
        context.say("No runs.")
    rows = [(run["run"], str(run["host"] or run["by"] or ""), ", ".join(run["names"]), run["summary"]) for run in found]
    context.terminal.table(rows)
    return 0


def log(context: Context) -> int:
    context.refresh()
    if given := context["RUN"]:
        known = context.hub.logs.runs()
        matches = [given] if given in known else [run for run in known if run.startswith(given)]
        if len(matches) != 1:
            raise KarrError(f"{len(matches) or 'no'} runs start with {shown(given)}; `runs` lists them")
        run, entries = matches[0], context.hub.logs.read(known[matches[0]])
    else:
        run, entries = next(_newest_first(context), ("", []))
    if context.json:
        return context.result(entries)
    context.say((f"run {run}", "bold") if run else "No runs.")
    context.terminal.table([_row(entry) for entry in entries], "  ")
    return 0


def _newest_first(context: Context) -> Iterator[tuple[str, Entries]]:
    for run, segments in reversed(context.hub.logs.runs().items()):
        entries = context.hub.logs.read(segments)
        if not context.name or any(entry.get("name") == context.name for entry in entries):
            yield run, entries


def _about(run: str, entries: Entries) -> dict[str, Any]:
    start, end = (next((entry for entry in entries if entry.get("event") == event), {}) for event in ("start", "end"))
    counts = {word: end[word] for word in _TALLIES if word in end}
    others = dict.fromkeys(str(e.get("event")) for e in entries if e.get("event") not in ("start", "end", "step"))
    summary = ", ".join(filter(None, [tallied(counts), *others, "" if end else "not ended"]))
    names = sorted({str(entry["name"]) for entry in entries if "name" in entry})
    who = {key: start.get(key) for key in ("chain", "host", "by")}
    return {
        "run": run,
        **who,
        "names": names,
        "started": start.get("ts"),
        "ended": end.get("ts"),
        "counts": counts,
        "summary": summary,
    }


def _row(entry: Mapping[str, Any]) -> Sequence[Part]:
    fields = {key: value if isinstance(value, str) else json.dumps(value) for key, value in entry.items()}
    time, event, state = (fields.pop(key, "") for key in ("ts", "event", "state"))
    step = "/".join(fields.pop(key) for key in ("name", "step") if key in fields)
    if event != "start":
        fields.pop("chain", None)
    words = [fields.pop(key) for key in ("detail", "reason") if key in fields]
    return (time, "dim"), event, step, (state, state), " ".join([*words, *(f"{k}={v}" for k, v in fields.items())])
