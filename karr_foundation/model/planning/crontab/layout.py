"""Lays imported jobs out as a file of jobs, with all that they have in common at its top."""

import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from ....documents.writer import dump
from .conversion import HOME, Import, ImportedJob

_DIFFERENCES = (
    "Unlike cron, a job skips a time while its last run goes on (see `overlap`),",
    "and makes up for a missed time within an hour (see `catch_up`).",
    "Output stays on the host. To see it in alerts, other clones and the web page, add `share_output: full`",
    "to `defaults`. Whoever can read the hub can then read it.",
)
_INDENT = "  "


def document(imported: Import) -> dict[str, Any]:
    """Return the file of jobs as a value."""
    jobs = imported.jobs
    zones = collections.Counter(job.timezone for job in jobs)
    timezone = zones.most_common(1)[0][0] if jobs else "UTC"
    env = _common_variables(jobs)
    # Without `repo`, a job that `job sync` has stored would start in its source.
    defaults = {"repo": HOME, "lock": "shared", "timeout": 0} | ({"env": env} if env else {})
    own = {job.name: _own_keys(job, timezone, env) for job in jobs}
    return {"each_machine": imported.machine, "timezone": timezone, "defaults": defaults, "jobs": own}


def text(imported: Import, source: str) -> str:
    """Return the file of jobs as YAML with the crontab's comments. It has no control character but tab and newline."""
    header = document(imported)
    jobs = header.pop("jobs")
    opening = (f"Imported from {source}.", needs(imported), *_DIFFERENCES)
    lines = [*(_comment(f"# {line}") for line in opening), *_mapping(header, ""), "", "jobs:"]
    top = len(lines)
    for part in imported.parts:
        if isinstance(part, ImportedJob):
            lines += [*_mapping({part.name: jobs[part.name]}, _INDENT), ""]
        elif part:
            lines.append(_INDENT + _comment(part))
        elif lines[-1] and len(lines) > top:
            lines.append("")
    return "\n".join(lines).rstrip("\n") + "\n"


def needs(imported: Import) -> str:
    """Say what must run for the jobs to start."""
    return f"The jobs need `git karr-chain work` on {imported.machine}, run by {imported.worker_user}."


def _common_variables(jobs: Sequence[ImportedJob]) -> dict[str, str]:
    """Return each variable that all jobs have, if at least half of them agree on its value."""
    common = {}
    for name in jobs[0].env if jobs else ():
        if all(name in job.env for job in jobs):
            ((value, count),) = collections.Counter(job.env[name] for job in jobs).most_common(1)
            if 2 * count >= len(jobs):
                common[name] = value
    return common


def _own_keys(job: ImportedJob, timezone: str, common: Mapping[str, str]) -> dict[str, Any]:
    keys: dict[str, Any] = {"schedule": job.schedule}
    if job.timezone != timezone:
        keys["timezone"] = job.timezone
    if job.repo != HOME:
        keys["repo"] = job.repo
    if env := {name: value for name, value in job.env.items() if common.get(name) != value}:
        keys["env"] = env
    return keys | {job.key: job.text}


def _mapping(keys: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _mapping(value, indent + _INDENT)
        else:
            yield from (indent + line for line in _pair(key, value).split("\n"))


def _pair(key: str, value: str | int) -> str:
    if isinstance(value, str) and not value.replace("\n", "").isprintable():
        escaped = yaml.safe_dump(value, default_style='"', width=2**31).rstrip("\n")
        return _pair(key, 0).removesuffix("0") + escaped
    if key == "schedule":  # In quotes, it stays valid when somebody puts a * first.
        return f"{key}: {json.dumps(value)}"
    return dump({key: value}, for_people=True).decode().removeprefix("---\n").rstrip("\n")


def _comment(line: str) -> str:
    return "".join(c if c.isprintable() or c == "\t" else c.encode("unicode_escape").decode() for c in line)
