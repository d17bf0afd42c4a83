"""The command `plan`. `run` uses its `read` and `store` too."""

import contextlib
import sys
import time

from ..errors import KarrError
from ..execution.kinds import shell
from ..execution.upkeep.own_files import warn_if_alone
from ..hub.replacing import Planned
from ..model import graph
from ..model.environment import secrets_in
from ..model.planning import formats
from ..model.planning.plan import Plan
from ..model.stamps import span
from ..model.step import DEFAULT_GRACE, DEFAULT_TIMEOUT, Step
from ..model.words import listed, plural
from ..operations import plan as planning
from ..operations import prospects
from . import inputs
from .arguments import UsageError
from .context import Context


def plan(context: Context) -> int:
    if context["--job"] is not None and not context["--amend"]:
        raise UsageError("--job belongs with --amend; `job start` starts a new chain of a job", context.command)
    if context["--amend"]:
        from .amend import amend  # `run` imports this module, and does not need that one.

        return amend(context)
    checked, name = read(context)
    planned = None
    if context["--dry-run"]:
        context.refresh()
        planning.check_replaceable(context.actor, name, force=context["--force"])
        prospects.warn_of_chain(context.actor, name, checked, signed=bool(context["--sign"]))
        context.say(f"The chain is valid: {len(checked.steps)} step(s). Nothing was stored.")
    else:
        planned = store(context, checked, name)
    steps = graph.in_running_order({step.id: step for step in checked.steps})
    if context.json:
        unfinished = [{"id": step.id, "state": step.state} for step in planned.unfinished] if planned else []
        about = {"chain": planned and planned.id, "name": name or None, "replaced": planned and planned.replaced}
        return context.result({**about, "steps": [step.fields for step in steps], "unfinished": unfinished})
    if not context.quiet:
        shown = [step for step in steps if step.member.position <= 1]
        context.terminal.table([(step.id, _described(context, step)) for step in shown], "  ")
        if machines := list(dict.fromkeys(step.machine for step in checked.steps if step.machine)):
            context.say(f"It runs on {listed(machines, 50)}.")
    records, number = context.hub.machines.all(), planned.format if planned else formats.of_plan(checked)
    if old := [record.name for record in records if not record.reads_format(number)]:
        context.say(f"It is in format {number}, so these leave it alone until they are upgraded: {listed(old, 20)}")
    if planned:
        url = context.hub.remote_url
        context.say(f"It is in {context.hub.directory}" + (f" and on {url}" if url else ""))
        if all(step.state == "done" for step in steps):
            context.say("All of its steps are marked done, so nothing will run.")
        elif any(record.state(time.time()) == "alive" for record in records):
            context.say(f"The workers start what they can take. To watch: {context.command_line(['status'], name)}")
        else:
            context.say(f"The next tick starts it: {context.command_line(['chain'])}")
    return 0


def read(context: Context) -> tuple[Plan, str]:
    """Read and check the document, and return its plan with the name that it goes under."""
    checked = planning.check(context.actor, inputs.chain_of(context), inputs.parameters_of(context), context.name)
    if "schedule" in checked.timing:
        context.warn(f"{context.command} ignores the schedule; `job add` stores the chain as a job that keeps to it")
    if "each_machine" in checked.timing:
        context.warn(f"{context.command} ignores each_machine, so the chain runs once, on any machine")
    return checked, context.name or checked.header.name or ""


def _confirm_replacing(context: Context, name: str) -> None:
    """Ask a person at a terminal before unfinished work is replaced."""
    is_at_a_terminal = sys.stdin and sys.stdin.isatty() and context.terminal.is_tty
    if context["--force"] or context.actor.is_coordinator or not is_at_a_terminal:
        return
    context.hub.pull(name)
    planning.check_replaceable(context.actor, name, force=False)
    if (chain := context.hub.live_chain(name)) and chain.is_still_going():
        left = listed(step.id for step in chain.having("pending", "running"))
        context.terminal.message(f"{chain.label} has yet to do: {left}. `plan --amend` would keep its progress.")
        context.terminal.message("Replace it? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise KarrError("nothing was changed")


def store(context: Context, checked: Plan, name: str) -> Planned:
    """Store a plan, and say what that has replaced."""
    warn_if_alone(context.machine)
    _confirm_replacing(context, name)
    sign = inputs.signer(context)
    planned = planning.store(context.actor, name, checked, force=context["--force"], sign=sign)
    how = (f", as {name}" if name else "") + (", signed" if sign else "")
    context.say(f"Wrote chain {planned.id}: {len(checked.steps)} step(s){how}")
    if planned.unfinished:
        left = listed(f"{step.id} ({step.state})" for step in planned.unfinished)
        context.warn(
            f"the replaced chain {planned.replaced} left {plural(len(planned.unfinished), 'step')} unfinished: {left}"
        )
    if (paused := context.hub.header(name).paused) is not None:
        context.warn(f"the chain stays paused by {paused}: {context.command_line(['resume'], name)}")
    return planned


def _described(context: Context, step: Step) -> str:
    """Sum up a planned step in a line, with the timeout that it will get on this machine."""
    if step.is_group:
        size, budget = step.group.max_parallel, step.group.budget
        limits = (f", {size} at a time" if size else "") + (
            f", of which {budget} may fail" if 0 < budget < len(step.group.items) else ""
        )
        return f"the above for {plural(len(step.group.items), 'item')}{limits}: {listed(step.group.items, 20)}"
    parts = [step.kind + (f" #{step.ticket}" if step.ticket else "") + (f" {step.job}" if step.job else "")]
    if step.repo not in ("", "."):
        parts.append(f"in {step.repo}")
    if step.machine or step.runs_on:
        parts.append(f"on {step.machine or listed(step.runs_on)}")
    if step.approvers:
        parts.append(f"signed by {' or '.join(step.approvers)}")
    if step.worktree:
        parts.append("in a worktree")
    if step.verify:
        parts.append(f"checked, with up to {plural(step.fix_rounds, 'fix round')}")
    if step.pool:
        parts.append(f"in the pool {step.pool.name}")
    if step.needs:
        relation = {None: "needs", "always": "cleans up after", "failed": "handles a failure of"}[step.when]
        parts.append(f"{relation} {listed(step.needs, 8)}")
    if step.condition:
        parts.append(f"only if {step.condition}")
    if step.may_fail:
        parts.append("may fail")
    if step.start_within:
        parts.append(f"must start within {span(step.start_within)}")
    if names := sorted(set(secrets_in(step.env).values())):
        parts.append(f"with the secret {listed(names)}")
    if step.retries:
        parts.append(f"up to {step.retries + 1} attempts")
    if step.retries and step.retry_max_delay is not None:
        parts.append(f"at most {span(step.retry_max_delay)} apart")
    if step.traits.runs_command:
        timeout = DEFAULT_TIMEOUT if step.timeout is None else step.timeout
        with contextlib.suppress(KarrError):
            timeout = shell.timeout(step, context.machine.directory(step.repo), context.warn)
        parts.append(
            f"timeout {timeout}s" + (f" ({span(timeout)})" if timeout > 90 else "") if timeout else "no timeout"
        )
    if step.grace != DEFAULT_GRACE:
        parts.append(f"{span(step.grace)} to stop")
    if step.state == "done":
        parts.append("already done")
    return ", ".join(parts)
