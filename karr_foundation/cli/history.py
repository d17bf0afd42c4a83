"""The commands `history` and `export`."""

from collections.abc import Sequence

from ..documents.writer import dump
from ..model import graph
from ..model.planning import resuming
from ..model.running import holds
from ..model.stamps import span, took
from ..model.steering import amending
from ..model.step import Step
from ..model.words import listed
from ..views import history as histories
from ..views.chains import state_word
from ..views.history import ChainRow
from . import on_machine, own_jobs
from .context import Context
from .terminal import Part, titles

_USUAL_LIMIT = 20
_GRID_CHAINS, _GRID_STEPS = 10, 40


def history(context: Context) -> int:
    limit = context.number("--limit", least=1) or (None if context.json else _USUAL_LIMIT)
    context, _ = on_machine.refreshed(context, or_all=True)
    if job := on_machine.own_job(context):
        return own_jobs.past_runs(context, job, limit)
    rows = histories.rows(context.hub, None if context["--name"] is None else context.name, limit)
    if context.json:
        return context.result([row.plain() for row in rows])
    if not rows:
        context.say("No chains.")
    else:
        head = titles("#", "CHAIN", "NAME", "STATE", "TIME", "")
        context.terminal.table([head, *(_row(number, row) for number, row in enumerate(rows, 1))])
    if rows and context["--name"] is not None:
        _grid(context, rows[:_GRID_CHAINS])
    if context["--name"] is None and (apart := [job.name for job in context.hub.jobs.all() if job.each_machine]):
        context.say((f"Each machine keeps the runs of {listed(apart)} by itself; --name NAME shows them.", "dim"))
    context.tell_age()
    return 0


def export(context: Context) -> int:
    context, _ = on_machine.refreshed(context)
    chain = context.chosen_chain(must_exist=True)
    document = amending.exported(chain, keep_done=context["--keep-done"])
    if source := chain.header.source:
        context.warn(f"the export lacks the chain's source, {source}. `plan --amend` keeps it, and a new plan has none")
    if context["--keep-done"]:
        for found in holds.undone_work(chain):
            context.warn(f"{found}, so that is not marked as done")
        for finding in resuming.findings(chain.header, amending.as_exported(chain)):
            context.warn(f"step {finding.step.id}: {finding.text}")
    if context.json:
        return context.result(document)
    text = dump(document, for_people=True)
    if context.terminal.is_tty:
        context.terminal.block(text.decode())
    else:
        context.terminal.raw(text)
    return 0


def _row(number: int, row: ChainRow) -> list[Part]:
    header = row.header
    how = {
        "schedule": f"scheduled for {header.scheduled}",
        "manual": "started",
        "exec": "run",
        "coordinator": "planned by the coordinator",
    }
    notes = [
        how.get(header.trigger or "", "planned")
        + (f" by {header.by}" if header.by and header.trigger != "coordinator" else "")
    ]
    if start := header.start:
        notes[0] = (f"called by {start.caller}" if start.caller else notes[0]) + f", as start {start.number}"
    notes += [f"from {header.source}"] if header.source else []
    notes += [f"{name}={value}" for name, value in header.params.items()]
    if row.ending == "cleared" or row.ended_by:
        notes.append(f"{row.ending} by {row.ended_by or 'somebody'}")
    time = "" if row.seconds is None else span(row.seconds)
    return [str(number), str(header.id), row.name or "(default)", (row.state, row.state), time, "; ".join(notes)]


def _grid(context: Context, rows: Sequence[ChainRow]) -> None:
    """Show how each step did in each chain. The columns are numbered as the chains above are."""
    chains = [histories.whole(context.hub, row) for row in rows]
    ids = list(dict.fromkeys(step.id for chain in chains for step in graph.in_running_order(chain.steps)))
    head = titles("STEP", *(f"#{number}" for number in range(1, len(chains) + 1)))
    context.terminal.line()
    context.terminal.table(
        [head, *([id, *(_cell(chain.steps.get(id)) for chain in chains)] for id in ids[:_GRID_STEPS])]
    )
    if len(ids) > _GRID_STEPS:
        context.terminal.line((f"and {len(ids) - _GRID_STEPS:,} more steps (status --chain ID)", "dim"))


def _cell(step: Step | None) -> Part:
    if step is None:
        return ""
    word, time = state_word(step), "" if step.state in ("pending", "running") else took(step.result.seconds)
    return (time if word == "done" and time else f"{word} {time}".rstrip()), word
