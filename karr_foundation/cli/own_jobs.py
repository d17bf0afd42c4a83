"""Shows a job with `each_machine` on all of its machines, and what becomes of a request to them."""

import collections
import contextlib
import time
from collections.abc import Sequence
from typing import Any

from ..errors import GitError
from ..hub import own_hubs
from ..model.job import CLOCK_SLACK, Job
from ..model.job_requests import JobRequest
from ..model.own_summary import OwnRun
from ..model.stamps import seconds, span, stamp
from ..model.summary import Health
from ..model.words import listed, plural, tallied
from ..views import history, own_jobs
from ..views.own_jobs import MachineRow
from .context import Context
from .polling import Poll
from .terminal import Part, titles

_MOST_SHOWN = 40
_MARKS = {"done": "●", "failed": "✗"}
_STYLES = {"silent": "red", "needs upgrade": "red"}


def status(context: Context, job: Job, max_age: float | None, chain_keys: dict[str, Any]) -> Health:
    """Print a row for each machine, and judge them as a whole. `chain_keys` is what `--json` gives for no chain."""
    now = time.time()
    rows = own_jobs.rows(job, context.hub.machines.all(), now)
    problem = own_jobs.problem(job, rows, now)
    healths = {row.health(now, max_age) for row in rows} | ({Health.FAILED} if problem else set())
    health = max(healths, key=lambda one: (one is Health.FAILED, one is Health.UNFINISHED), default=Health.UNFINISHED)
    if context.json:
        going = "running" if any(row.state == "running" for row in rows) else "waiting"
        state = {Health.DONE: "done", Health.FAILED: "failed", Health.UNFINISHED: going}[health]
        own = {"state": state, "paused": job.paused, "each_machine": list(job.each_machine)}
        context.terminal.json(chain_keys | own | {"machines": [row.plain() for row in rows]})
    elif not context.quiet or health is Health.FAILED:
        _print_rows(context, job, rows)
    if (before := context.hub.summary(job.name)).header and before.state != "done":
        command = context.command_line(["status", "--chain", str(before.header.id)], job.name)
        context.warn(f"the hub also has {before.label}, which is {before.state}: {command}")
    return health


def past_runs(context: Context, job: Job, limit: int | None) -> int:
    """Print the last `limit` chains of each machine, as a row of marks or as JSON."""
    hub = context.hub
    try:
        if not context["--no-sync"]:
            own_hubs.pull_all(hub)
    except GitError as error:
        context.warn_of_old_view(error)
    found = []
    for row in own_jobs.rows(job, hub.machines.all(), time.time()):
        with contextlib.closing(own_hubs.of_machine(hub, row.name)) as own:
            found.append((row, history.rows(own, job.name, limit)))
    if context.json:
        chains = [chain.plain() | {"machine": row.name} for row, runs in found for chain in runs]
        chains += [chain.plain() | {"machine": None} for chain in history.rows(hub, job.name, limit)]
        return context.result(sorted(chains, key=lambda chain: chain["created"] or "", reverse=True))
    _print_title(context, job, [row for row, _ in found])
    table: list[Sequence[Part]] = [titles("MACHINE", "STATE", "NEWS", "LAST RUNS, NEWEST FIRST", "")]
    for row, runs in found:
        marks = "".join(_MARKS.get(run.state, "○") for run in runs)
        table.append((row.name, _state(row), _age(row), marks, tallied(collections.Counter(r.state for r in runs))))
    context.terminal.table(table if found else [], "  ")
    if found:
        context.say((f"For one machine: {context.command_line(['history', '--on', 'MACHINE'], job.name)}", "dim"))
    return 0


def told(context: Context, name: str, request: JobRequest, what: str) -> dict[str, Any]:
    """Say whom a request has gone to, and return it as `--json` gives it."""
    until = stamp(request.expires)
    context.say(f"Asked {listed(request.machines, 20)} to {what}; the request holds until {until}")
    return {"chain": request.chain, "name": name, "request": request.id, "machines": request.machines, "expires": until}


def wait_for(context: Context, name: str, request: JobRequest) -> tuple[dict[str, str], Health]:
    """Block until each machine has ended the chain that was asked for, or will not. Returns a word for each."""
    poll = Poll(context)
    while True:
        is_fresh = poll.pull()
        words = {machine: _outcome(context, name, request, machine) for machine in request.machines}
        ended = {machine: word for machine, word in words.items() if word}
        if is_fresh and len(ended) == len(words):
            return ended, Health.DONE if set(ended.values()) == {"done"} else Health.FAILED
        poll.rest(f"job {name}: ended on {len(ended)} of {plural(len(words), 'machine')}")


def _outcome(context: Context, name: str, request: JobRequest, machine: str) -> str | None:
    """Say what has come of a start on one machine, or return None while that is open."""
    record, job, now = context.hub.machines.find(machine), context.hub.jobs.find(name), time.time()
    answer = summary.answer(request.id) if record and (summary := record.summaries.get(name)) else None
    if answer and answer.is_final:
        return answer.state or f"not started: {answer.refused}"
    if not (record and job and job.each_machine and record.has_labels(job.each_machine)):
        return "no longer has the job"
    if record.is_silent(now):
        return "silent"
    if request.id not in (one.id for one in job.asked):
        return "no longer lists the request"
    return "not started: the request has expired" if not answer and now > request.expires + CLOCK_SLACK else None


def _print_rows(context: Context, job: Job, rows: Sequence[MachineRow]) -> None:
    _print_title(context, job, rows)
    shown = rows
    if len(rows) > _MOST_SHOWN and not context["--all"]:
        shown = sorted(rows, key=lambda row: (not row.problem, row.state == "done" and not row.note))[:_MOST_SHOWN]
    table: list[Sequence[Part]] = [titles("MACHINE", "STATE", "BEGAN", "TIME", "NEWS", "WHY")]
    for row in shown:
        why = "; ".join(filter(None, (row.problem, row.note)))
        table.append((row.name, _state(row), *_began_and_took(job, row.place.newest), _age(row), why))
    context.terminal.table(table if rows else [], "  ")
    if len(shown) < len(rows):
        context.terminal.line((f"  Not shown: {len(rows) - len(shown):,} more (status --all)", "dim"))
    if rows:
        machine = next((row.name for row in rows if row.problem), rows[0].name)
        context.say((f"For one machine's steps: {context.command_line(['status', '--on', machine], job.name)}", "dim"))


def _print_title(context: Context, job: Job, rows: Sequence[MachineRow]) -> None:
    counts = tallied(own_jobs.counted(rows)) or "no known worker has that label; the job needs `work` on its machine"
    paused = f"; paused by {job.paused}" if job.paused is not None else ""
    where = f", on each machine with the label {', '.join(job.each_machine)}"
    context.terminal.line((f"job {job.name}", "bold"), f"{where}: {counts}{paused}")


def _state(row: MachineRow) -> Part:
    return row.state, _STYLES.get(row.state, row.state)


def _age(row: MachineRow) -> str:
    return f"{span(int(row.age))} ago"


def _began_and_took(job: Job, run: OwnRun) -> tuple[str, str]:
    began = seconds(run.created)
    return "" if began is None else job.schedule.local(began), "" if run.seconds is None else span(run.seconds)
