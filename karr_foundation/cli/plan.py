"""`plan`."""

import contextlib
import functools
import sys
from pathlib import Path

from ..documents import reader
from ..errors import KarrError
from ..execution import recovery, shell
from ..hub import rewrites
from ..hub.rewrites import Planned
from ..machine import trust
from ..model import graph
from ..model import plan as plans
from ..model.plan import Plan
from ..model.stamps import span
from ..model.step import DEFAULT_TIMEOUT, Step
from ..model.words import listed, plural
from .arguments import UsageError
from .context import Context


def plan(context: Context) -> int:
    checked, name = read(context)
    planned = None
    if context["--dry-run"]:
        context.refresh()
        rewrites.check_replaceable(context.hub, name, force=context["--force"])
        context.say(f"The chain is valid: {len(checked.steps)} step(s). Nothing was stored.")
    else:
        planned = store(context, checked, name)
    steps = graph.in_running_order({step.id: step for step in checked.steps})
    if context.json:
        unfinished = [{"id": step.id, "state": step.state} for step in planned.unfinished] if planned else []
        about = {"chain": planned and planned.id, "name": name or None, "replaced": planned and planned.replaced}
        return context.result({**about, "steps": [step.fields for step in steps], "unfinished": unfinished})
    if not context.quiet:
        context.terminal.table([(step.id, _described(context, step)) for step in steps], "  ")
    if planned:
        remote = context.hub.refs.remote
        context.say(f"It is in {context.hub.git.directory}" + (f" and on {remote.url}" if remote else ""))
        context.say(f"The next tick starts it: {context.command_line(['chain'])}")
    return 0


def read(context: Context) -> tuple[Plan, str]:
    """The checked plan, and the name that it goes under."""
    if context["FILE"] and context["--input"]:
        raise UsageError("give FILE or --input, not both", context.command)
    source = context["FILE"] or context["--input"]
    if source in (None, "-"):
        if sys.stdin is None or (source is None and sys.stdin.isatty()):
            raise UsageError("give a FILE, or pipe the chain in", context.command)
        document = reader.read_stream(sys.stdin.buffer, "standard input")
    else:
        document = reader.read_file(Path(source))
    checked = plans.check(document)
    for warning in checked.warnings:
        context.warn(warning)
    return checked, context.name or checked.options.get("name", "")


def store(context: Context, checked: Plan, name: str) -> Planned:
    hub = context.hub
    recovery.recover(context.site)
    sign = functools.partial(trust.sign, key=hub.git.config.get("user.signingkey")) if context["--sign"] else None
    planned = rewrites.write_chain(
        hub, name, checked, force=context["--force"], sign=sign, by_coordinator=context.by_coordinator
    )
    how = f", as {name}" * bool(name) + ", signed" * bool(sign)
    context.say(f"Wrote chain {planned.id}: {len(checked.steps)} step(s){how}")
    if planned.unfinished:
        left = listed(f"{step.id} ({step.state})" for step in planned.unfinished)
        context.warn(
            f"the replaced chain {planned.replaced} left {plural(len(planned.unfinished), 'step')} unfinished: {left}"
        )
    if (chain := hub.chain(name)).paused:
        context.warn(f"the chain stays paused by {chain.header['paused']}: {context.command_line(['resume'], name)}")
    return planned


def _described(context: Context, step: Step) -> str:
    parts = [step.kind + (f" #{step.get('ticket')}" if step.get("ticket") else "")]
    if step.get("repo", ".") != ".":
        parts.append(f"in {step.get('repo')}")
    if step.get("runs_on"):
        parts.append(f"on {listed(step.get('runs_on'))}")
    if step.needs:
        parts.append(f"{'cleans up after' if step.is_cleanup else 'needs'} {listed(step.needs, 8)}")
    if step.get("retries"):
        parts.append(f"up to {step.get('retries') + 1} attempts")
    if step.has_command:
        timeout = step.get("timeout", DEFAULT_TIMEOUT)
        with contextlib.suppress(KarrError):
            timeout = shell.timeout(context.site, step, context.site.directory(step.get("repo")))
        parts.append(
            f"timeout {timeout}s" + (f" ({span(timeout)})" if timeout > 90 else "") if timeout else "no timeout"
        )
    return ", ".join(parts + ["already done"] * (step.state == "done"))
