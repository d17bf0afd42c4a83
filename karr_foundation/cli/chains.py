"""The commands `list`, `show` and `wait`, and the report on a chain that they share with `status` and `run`."""

import math
import shlex
import time
from collections.abc import Sequence
from typing import Any

from ..documents.writer import dump
from ..errors import KarrError
from ..machine import output
from ..model import graph
from ..model.chain import Chain, Header
from ..model.reporting.queue_health import TO_SEE_THE_CALLED
from ..model.reporting.reasons import USUAL_HEADING, Reason
from ..model.stamps import span, took
from ..model.steering import revisions
from ..model.step import STATES, Step
from ..model.summary import ChainSummary, Health
from ..model.words import listed
from ..views import history, missing_output, queues, step_table
from ..views.jobs import problem
from ..views.output import Found, Wanted
from ..views.steps import StepView, step_views
from . import on_machine, own_jobs
from .context import Context
from .polling import Poll
from .terminal import Part, titles

EXIT_CODES = {Health.DONE: 0, Health.FAILED: 3, Health.UNFINISHED: 4}

_SHOWN_APART = ("id", "state", "needs", "chain", "command", "script", "result")
_MOST_OTHERS = 20


def summary_of(chain: Chain) -> ChainSummary:
    return ChainSummary.of(chain, time.time())


def list_chains(context: Context) -> int:
    fresh, hub, now = context.refresh(), context.hub, time.time()
    chains, records = hub.summaries(), hub.machines.all()
    troubled = {job.name: why for job in hub.jobs.all() if (why := problem(job, now, records))} | hub.jobs.broken()
    healths = {chain.health() for chain in chains} | ({Health.FAILED} if troubled else set())
    if context.json:
        context.result([_chain_json(chain) for chain in chains])
    else:
        if not chains:
            context.say(f"No chain in {hub.directory}")
        shown = [c for c in chains if c.health() is Health.FAILED or not (context.quiet and context["--check"])]
        context.terminal.table(
            [(c.name or "(default)", c.header.id or "?", (c.state, c.state), _line(c)) for c in shown]
        )
    for name, why in troubled.items():
        context.warn(f"job {name}: {why}")
    if not context["--check"]:
        return 0
    is_unfinished = Health.UNFINISHED in healths or not (chains or hub.jobs.all())
    worst = Health.FAILED if Health.FAILED in healths else Health.UNFINISHED if is_unfinished else Health.DONE
    return EXIT_CODES[worst] if fresh else 1


def judge(context: Context, max_age: float | None) -> Health:
    """Print what `status` shows of a chain, or of a job on each of its machines, and return how that stands."""
    if job := on_machine.own_job(context):
        no_chain = _chain_json(
            ChainSummary(job.name, Header(), "empty", dict.fromkeys(STATES, 0), None, False, None, False)
        )
        return own_jobs.status(context, job, max_age, no_chain | {"steps": [], "others": []})
    chain = context.chosen_chain()
    summary = summary_of(chain)
    health = summary.health(max_age)
    if context.json or not context.quiet or health is Health.FAILED:
        report(context, chain)
        context.tell_age()
    if max_age is not None and (summary.age or 0) > max_age:
        context.warn(f"{chain.label} was planned more than {span(max_age)} ago (--max-age)")
    return health


def show(context: Context) -> int:
    context, _ = on_machine.refreshed(context)
    chain = context.chosen_chain(must_exist=True)
    step = revisions.find(chain, context["STEP"])
    view = next(step_views(context.machine, chain, [step]))
    if context.json:
        return context.result(_step_json(context, chain, view))
    terminal = context.terminal
    terminal.line((f"step {step.id}", "bold"), f" of {chain.label}: ", (view.word, view.word))
    needs = (f"{need} ({chain.steps[need].state if need in chain.steps else 'unreadable'})" for need in step.needs)
    facts = {
        "why": view.reason.text if view.reason else None,
        "next": _fix(context, chain, view.reason),
        "called": _to_called(context, view),
        "machine": view.host,
        "time": took(view.seconds),
        "needs": listed(needs, 20),
        "needed by": listed(graph.dependents(chain.steps.values()).get(step.id, ()), 20),
    }
    terminal.facts(facts.items())
    terminal.line()
    if step.command or step.script:
        terminal.line("  command:" if step.command else "  script:")
        terminal.block(step.command or step.script, "    ")
    shown = {key: value for key, value in step.fields.items() if key not in (*_SHOWN_APART, "past_attempts")}
    result = {key: value for key, value in step.result.fields.items() if key != "output"}
    terminal.block(dump(shown | ({"result": result} if result else {})).decode().removeprefix("---\n"), "  ")
    last = Wanted.of(context.hub, chain, step, step.attempts)
    if lines := output.last_lines(context.machine.state, step, 10):
        terminal.line()
        terminal.line(("The end of its output:", "dim"))
        terminal.block("\n".join(lines), "  | ")
    elif step.ran_command and step.result.output is None and not last.is_here:
        why = str(missing_output.explain(context.machine, last, Found([], "nothing"), context.hub_options))
        terminal.line()
        terminal.line((why[0].upper() + why[1:], "dim"))
    return 0


def wait(context: Context) -> int:
    return wait_for(context, context.name)


def wait_for(context: Context, name: str, chain_id: str | None = None) -> int:
    """Block until the chain of a name has ended, and return the exit code. `chain_id` pins it to one chain."""
    timeout, poll = context.seconds("--timeout"), Poll(context, name)
    limit = time.monotonic() + (math.inf if timeout is None else timeout)
    context.hub.repository.patience.retry_for(limit - time.monotonic())
    while True:
        fresh = poll.pull()
        chain, job = context.hub.chain(name), context.hub.jobs.find(name)
        if job and job.each_machine and not (chain_id or chain.is_still_going()):
            raise KarrError(f"each machine runs the job {name} by itself; use `job start --wait`, or `status --check`")
        if chain_id and chain.id != chain_id:
            chain = history.find(context.hub, chain_id, name)
        summary, left = summary_of(chain), limit - time.monotonic()
        health = summary.health()
        if left <= 0 or (fresh and (health is not Health.UNFINISHED or not chain.header or chain.is_past)):
            break
        poll.rest(f"{chain.label}: {_counted(summary)}", left)
    if context.json or not context.quiet or health is Health.FAILED:
        report(context, chain, unfinished_only=True)
    return EXIT_CODES[health] if fresh else 1


def report(context: Context, chain: Chain, *, unfinished_only: bool = False) -> None:
    """Print a chain with its steps. `unfinished_only` leaves out done steps, the note and the other chains."""
    hub, terminal, summary = context.hub, context.terminal, summary_of(chain)
    others = (
        [] if unfinished_only or chain.is_past else [hub.summary(name) for name in hub.names() if name != chain.name]
    )
    steps = graph.in_running_order(chain.steps)
    if context.json:
        rows = [_step_json(context, chain, view) for view in step_views(context.machine, chain, steps)]
        unreadable = {"state": "failed", "needs": (), **dict.fromkeys(("kind", "fix", "host", "seconds"))}
        rows += [{"id": step_id, **unreadable, "reason": why} for step_id, why in chain.broken.items()]
        terminal.json({**_chain_json(summary), "steps": rows, "others": [_chain_json(other) for other in others]})
        return
    if chain.header:
        terminal.line((chain.label, "bold"), ": ", (summary.state, summary.state), f" -- {_line(summary)}")
        if chain.header.note and not unfinished_only:
            terminal.line((chain.header.note, "dim"))
        if caller := chain.header.start.caller:
            command = context.command_line(["status", "--chain", caller.chain], caller.name)
            terminal.line((f"called by {caller}: {command}", "dim"))
        if chain.header.source:
            terminal.line((f"from {chain.header.source}", "dim"))
        if chain.header.params:
            terminal.line(
                ("with " + shlex.join(f"{name}={value}" for name, value in chain.header.params.items()), "dim")
            )
    elif not chain.fault:
        what = f"chain named {chain.name}" if chain.name else "default chain" if others else "chain"
        terminal.line(f"No {what} in {hub.directory}")
    if chain.fault:
        terminal.line((chain.fault, "red"))
    _step_table(context, chain, [step for step in steps if step.state != "done" or not unfinished_only])
    if hub.unpublished:
        context.warn(f"some of this is not on the remote yet: {context.command_line(['sync'])}")
    if others:
        terminal.line()
        terminal.line("Other chains (--name NAME):")
        terminal.table([(c.name or "(default)", (c.state, c.state), _line(c)) for c in others[:_MOST_OTHERS]], "  ")
        if len(others) > _MOST_OTHERS:
            listing = context.command_line(["history" if hub.is_own else "list"])
            terminal.line(f"  and {len(others) - _MOST_OTHERS} more: {listing}")


def _step_table(context: Context, chain: Chain, steps: Sequence[Step]) -> None:
    """Print a row for each step, and below them the commands that would move the chain on."""
    terminal, table = context.terminal, step_table.flat(context.machine, chain, steps, whole=context["--all"])
    rows: list[Sequence[Part]] = [(step_id, ("failed", "failed"), "", "", why) for step_id, why in chain.broken.items()]
    fixes: dict[str, dict[str, None]] = {USUAL_HEADING: {}}
    for view, why, *_ in table.rows:
        rows.append((view.step.id, (view.word, view.word), view.host or "", took(view.seconds), why))
        if view.reason and (fix := _fix(context, chain, view.reason)):
            fixes.setdefault(view.reason.heading, {})[fix] = None
        if view.step.state == "failed" and (command := _to_called(context, view)):
            fixes.setdefault(TO_SEE_THE_CALLED, {})[command] = None
    if rows:
        terminal.table([titles("STEP", "STATE", "MACHINE", "TIME", "WHY"), *rows], "  ")
    if left_out := ", ".join(f"{count:,} {group}" for group, count in table.left_out.items()):
        terminal.line((f"  Not shown: {left_out} (status --all)", "dim"))
    for heading, commands in fixes.items():
        if commands:
            terminal.line(f"{heading}:")
        for command in commands:
            terminal.line("  ", command)


def _fix(context: Context, chain: Chain, reason: Reason | None) -> str | None:
    commands = (reason.fix, reason.then) if reason else ()
    return " && ".join(dict.fromkeys(context.command_line(one, chain.name) for one in commands if one)) or None


def _to_called(context: Context, view: StepView) -> str | None:
    return context.command_line(["status", "--chain", view.called], view.step.job) if view.called else None


def _counted(chain: ChainSummary) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in sorted(chain.counts.items()) if count)


def _line(chain: ChainSummary) -> str:
    """Put a chain's counts, age, deadline and pause on one line."""
    parts = [_counted(chain)]
    if chain.age is not None:
        parts.append(f"planned {span(int(chain.age))} ago")
        if chain.header.deadline is not None and chain.state != "done":
            left = chain.header.deadline - chain.age
            parts.append(f"OVERDUE by {span(int(-left))}" if left < 0 else f"due in {span(int(left))}")
    if chain.header.paused is not None:
        parts.append(f"paused by {chain.header.paused}")
    return "; ".join(filter(None, parts))


def _chain_json(chain: ChainSummary) -> dict[str, Any]:
    header = chain.header
    return {
        "chain": header.id,
        "name": chain.name or None,
        "state": chain.state,
        "counts": chain.counts,
        "created": header.created,
        "deadline": header.deadline,
        "note": header.note,
        "planner": header.planner,
        "paused": header.paused,
        "overdue": chain.overdue,
        "fault": chain.fault,
        "format": (header.format or 1) if header else None,
        "trigger": header.trigger,
        "by": header.by,
        **queues.of_header(header),
        "params": dict(header.params),
        "source": header.source.fields or None,
    }


def _step_json(context: Context, chain: Chain, view: StepView) -> dict[str, Any]:
    return {
        **view.step.fields,
        "needs": list(view.step.needs),
        "reason": view.reason.text if view.reason else None,
        "fix": _fix(context, chain, view.reason),
        "host": view.host,
        "seconds": view.seconds,
        **({"called": view.called} if view.step.traits.calls_job else {}),
    }
