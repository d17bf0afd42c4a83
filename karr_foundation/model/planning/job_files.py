"""Splits a file with `jobs` into one chain document for each job, and spells out the one-step form.

Each of those documents keeps the lines of the file as it was written, so that a check can point at them.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...documents import schema
from ...documents.checking import Problem, refuse, shown, suggestion
from ...documents.reader import Document
from ..words import listed

MAX_JOBS = 1000
ONLY_STEP = "run"
"""The id of the step that the one-step form makes."""

# A job adds to these mappings of the file, and replaces the others.
_MERGED: Mapping[str, Any] = {"defaults": {"env": {}}, "params": {}}
_NOT_FOR_THE_STEP = ("id", "needs", "done")

_Lines = dict[int, Mapping[Any, int]]


def has_jobs(document: Document) -> bool:
    return isinstance(document.value, dict) and "jobs" in document.value


def chains_in(document: Document) -> list[Document]:
    """Return each job of a file as a document with `steps`. An ordinary chain document is returned as it is."""
    if not has_jobs(document):
        return [_with_steps(document)]
    refuse(document, _problems_of_the_file(document.value))
    return [_with_steps(_job(document, name)) for name in document.value["jobs"] or ()]


def chain_in(document: Document, name: str) -> Document:
    """Return the one chain that `plan` or `run` is to take from a file. A `name` picks one of several jobs."""
    if not has_jobs(document):
        return _with_steps(document)
    refuse(document, _problems_of_the_file(document.value))
    names = list(document.value["jobs"] or ())
    if name not in names and (name or len(names) != 1):
        what = f"has no job {shown(name)}{suggestion(name, names)}" if name else "holds several jobs"
        hint = f"{what}; --name picks one of: {listed(names, 20)}" if names else "holds no job"
        refuse(document, [Problem(("jobs",), f"the file {hint.replace('?;', '?')}")])
    return _with_steps(_job(document, name or names[0]))


def _problems_of_the_file(file: Mapping[str, Any]) -> Iterator[Problem]:
    jobs = {} if file["jobs"] is None else file["jobs"]
    if not isinstance(jobs, dict):
        yield Problem(("jobs",), "'jobs' must map each job's name to its keys; for one chain, did you mean 'steps'?")
        return
    if len(jobs) > MAX_JOBS:
        yield Problem(("jobs",), f"{len(jobs):,} jobs, but the limit is {MAX_JOBS:,}")
        return
    if "name" in file:
        yield Problem(("name",), "a file with 'jobs' has no 'name'; each job is named by its key")
    for name, job in jobs.items():
        if not isinstance(job, dict):
            yield Problem(("jobs", name), f"the job {shown(name)} must be a mapping, with 'command' or 'steps'")
        elif str(job.get("name", name)) != name:
            yield Problem(("jobs", name, "name"), f"the job {shown(name)} is named by its key; leave 'name' out")


def _job(file: Document, name: str) -> Document:
    """Return one job of a file, with the file's other keys as its defaults."""
    lines: _Lines = {}
    merged = _merged(file, lines, file.value, file.value["jobs"][name], _MERGED)
    kept = [key for key in merged if not (key in ("name", "$schema") or key.startswith("x-"))]
    kept = [key for key in kept if key != "jobs" or "jobs" in file.value["jobs"][name]]
    job, first_line = {"name": name} | {key: merged[key] for key in kept}, file.line(("jobs", name))
    lines[id(job)] = {**lines.pop(id(merged)), "name": first_line}
    return _derived(file, job, lines)._replace(first_line=first_line)


def _merged(
    file: Document, lines: _Lines, base: dict[str, Any], own: dict[str, Any], deeper: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `base` updated with `own`, and note its lines. The mappings that `deeper` names are merged likewise."""
    merged = base | own
    for key in deeper:
        if isinstance(base.get(key), dict) and isinstance(own.get(key), dict):
            merged[key] = _merged(file, lines, base[key], own[key], deeper[key])
    lines[id(merged)] = {**file.lines.get(id(base), {}), **file.lines.get(id(own), {})}
    return merged


def _with_steps(document: Document) -> Document:
    """Give a document with `command` or `script` its one step, and move the step's keys there."""
    value = document.value
    if not isinstance(value, dict) or "steps" in value or not ("command" in value or "script" in value):
        return document
    of_header, of_step = (schema.load(f"chain#/$defs/{name}")["properties"] for name in ("chain", "group"))
    misplaced = (key for key in _NOT_FOR_THE_STEP if key in value)
    refuse(document, (Problem((key,), f"'{key}' belongs only on one of several 'steps'") for key in misplaced))
    # A key that neither knows goes where the nearer name is, so that the message can suggest that name.
    moved = [key for key in value if key not in of_header and _is_for_the_step(key, of_header, of_step)]
    step = {"id": ONLY_STEP} | {key: value[key] for key in moved}
    chain = {key: value[key] for key in value if key not in moved} | {"steps": [step]}
    known = document.lines.get(id(value), {})
    line = known.get("command") or known.get("script", 0)
    lines: _Lines = {id(chain): {**known, "steps": line}, id(chain["steps"]): {0: line}, id(step): known}
    return _derived(document, chain, lines)


def _is_for_the_step(key: str, of_header: Iterable[str], of_step: Iterable[str]) -> bool:
    return key in of_step or not (key.startswith("x-") or suggestion(key, of_header))


def _derived(original: Document, value: dict[str, Any], lines: _Lines) -> Document:
    return original._replace(value=value, lines=collections.ChainMap(lines, original.lines), is_derived=True)  # type: ignore[arg-type]
