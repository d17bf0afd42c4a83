"""`list`, `status`, `show` and `wait`."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..documents.writer import dump
from ..execution import preview
from ..machine import output
from ..model import graph, stamps, steering
from ..model.chain import Chain
from ..model.reasons import Reason
from ..model.stamps import span
from ..model.step import Step
from ..model.words import listed
from .context import Context
from .terminal import Part, printed

FAILED, UNFINISHED = 3, 4

_SHOWN_APART = ("id", "state", "needs", "chain", "command", "result")
_WHOLE = 40  # A longer chain is folded.
_SHOWN = {"failed or stale": 15, "running": 10, "ready": 8, "pending": 4, "done": 0}


def exit_code(chain: Chain, max_age: float | None = None) -> int:
    now, state = time.time(), chain.state()
    age = chain.age(now)
    too_old = max_age is not None and bool(chain.header) and (age is None or age > max_age)
    return FAILED if state == "failed" or chain.overdue(now) or too_old else 0 if state == "done" else UNFINISHED


def list_chains(context: Context) -> int:
    context.refresh()
    chains = [context.hub.chain(name) for name in context.hub.names()]
    if context.json:
        return context.result([_about(chain) for chain in chains])
    if not chains:
        context.say(f"No chain in {context.hub.git.directory}")
    rows: list[Sequence[Part]] = [
        (chain.name or "(default)", chain.id or "?", (chain.state(), chain.state()), _standing(chain))
        for chain in chains
    ]
    context.terminal.table(rows)
    return 0


def status(context: Context) -> int:
    max_age = context.seconds("--max-age")
    fresh = context.refresh(context.name)
    chain = context.hub.chain(context.name)
    code = exit_code(chain, max_age)
    checking = context["--check"] or max_age is not None
    if context.json or not context.quiet or code == FAILED:
        report(context, chain)
    if code == FAILED and max_age is not None and (chain.age(time.time()) or 0) > max_age:
        context.warn(f"{chain.label} was planned more than {span(max_age)} ago (--max-age)")
    return 0 if not checking else code if fresh else 1


def show(context: Context) -> int:
    context.refresh(context.name)
    chain = context.hub.existing(context.name)
    step, reason = next(preview.explained(context.site, chain, [steering.find(chain, context["STEP"])]))
    described = _step_json(context, chain, step, reason)
    if context.json:
        return context.result(described)
    terminal = context.terminal
    terminal.line((f"step {step.id}", "bold"), f" of {chain.label}: ", (step.state, step.state))
    facts = {"why": described["reason"], "next": described["fix"], "machine": described["host"], "time": _time(step)}
    facts["needs"] = listed(
        (f"{n} ({chain.steps[n].state if n in chain.steps else 'unreadable'})" for n in step.needs), 20
    )
    facts["needed by"] = listed(graph.dependents(chain.steps.values()).get(step.id, ()), 20)
    terminal.table([((label, "dim"), text) for label, text in facts.items() if text], "  ")
    result = {key: value for key, value in step.result.items() if key != "output"}
    terminal.line()
    if "command" in step.fields:
        terminal.line("  command:")
        terminal.block(step.get("command"), "    ")
    shown = {key: value for key, value in step.fields.items() if key not in _SHOWN_APART}
    terminal.block(dump(shown | ({"result": result} if result else {})).decode().removeprefix("---\n"), "  ")
    if lines := _last_output(context, step, 10):
        terminal.line()
        terminal.line(("The end of its output:", "dim"))
        terminal.block("\n".join(lines), "  | ")
    elif "exit" in step.result and "output" not in step.result and not _output_path(context, step).exists():
        terminal.line()
        terminal.line((f"Its output is in the clone that ran it, on {step.claim.get('host')}.", "dim"))
    return 0


def wait(context: Context) -> int:
    timeout, pause = context.seconds("--timeout"), 0.1
    limit = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        fresh = context.refresh(context.name)
        chain = context.hub.chain(context.name)
        code, left = exit_code(chain), limit - time.monotonic()
        if left <= 0 or (fresh and (code != UNFINISHED or not chain.header)):
            break
        if not (context.quiet or context.json):
            context.terminal.progress(f"{chain.label}: {_counted(chain)}")
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, 5 if context.hub.refs.remote else 1)
    if context.json or not context.quiet or code == FAILED:
        report(context, chain, unfinished_only=True)
    return code if fresh else 1


def report(context: Context, chain: Chain, *, unfinished_only: bool = False) -> None:
    hub, terminal = context.hub, context.terminal
    others = [hub.chain(name) for name in hub.names() if name != chain.name and not unfinished_only]
    steps = graph.in_running_order(chain.steps)
    if context.json:
        rows = [_step_json(context, chain, *explained) for explained in preview.explained(context.site, chain, steps)]
        unreadable: dict[str, Any] = {
            "kind": None,
            "state": "failed",
            "needs": [],
            "fix": None,
            "host": None,
            "seconds": None,
        }
        rows += [{"id": step_id, **unreadable, "reason": why} for step_id, why in chain.broken.items()]
        terminal.json({**_about(chain), "steps": rows, "others": [_about(other) for other in others]})
        return
    if chain.header:
        terminal.line((chain.label, "bold"), ": ", (chain.state(), chain.state()), f" -- {_standing(chain)}")
        if chain.header.get("note") and not unfinished_only:
            terminal.line((chain.header["note"], "dim"))
    elif not chain.fault:
        what = f"chain named {chain.name}" if chain.name else "default chain" if others else "chain"
        terminal.line(f"No {what} in {hub.git.directory}")
    if chain.fault:
        terminal.line((chain.fault, "red"))
    _step_table(context, chain, [step for step in steps if step.state != "done" or not unfinished_only])
    if hub.refs.unpublished:
        context.warn(f"some of this is not on the remote yet: {context.command_line(['sync'])}")
    if others:
        terminal.line()
        terminal.line("Other chains (--name NAME):")
        terminal.table([(c.name or "(default)", (c.state(), c.state()), _standing(c)) for c in others[:20]], "  ")
        if others[20:]:
            terminal.line(f"  and {len(others) - 20} more: {context.command_line(['list'])}")


def _step_table(context: Context, chain: Chain, steps: Sequence[Step]) -> None:
    folded = []
    if len(steps) > _WHOLE and not context["--all"]:
        groups: dict[str, list[Step]] = {group: [] for group in _SHOWN}
        for step in steps:
            ready = step.id in chain.progress.ready
            groups["ready" if ready else step.state if step.state in groups else "failed or stale"].append(step)
        steps = [step for group, most in _SHOWN.items() for step in groups[group][:most]]
        folded = [f"{len(groups[group]) - most:,} {group}" for group, most in _SHOWN.items() if groups[group][most:]]
    rows: list[Sequence[Part]] = [(step_id, ("failed", "failed"), "", "", why) for step_id, why in chain.broken.items()]
    fixes: dict[str, dict[str, None]] = {Reason("").heading: {}}
    for step, reason in preview.explained(context.site, chain, steps):
        why = reason.text if reason else step.detail if step.kind != "shell" or step.result.get("skipped") else ""
        if step.state == "failed" and "exit" in step.result:
            why = ": ".join([why, *[line.strip() for line in _last_output(context, step, 3) if line.strip()][-1:]])
        rows.append((step.id, (step.state, step.state), _host(step) or "", _time(step), _shortened(why)))
        if reason and (fix := _fix(context, chain, reason)):
            fixes.setdefault(reason.heading, {})[fix] = None
    if rows:
        context.terminal.table([[(title, "dim") for title in ("STEP", "STATE", "MACHINE", "TIME", "WHY")], *rows], "  ")
    if folded:
        context.terminal.line((f"  Not shown: {', '.join(folded)} (status --all)", "dim"))
    for heading, commands in fixes.items():
        if commands:
            context.terminal.line(f"{heading}:")
        for command in commands:
            context.terminal.line("  ", command)


def _fix(context: Context, chain: Chain, reason: Reason) -> str | None:
    return " && ".join(context.command_line(part, chain.name) for part in (reason.fix, reason.then) if part) or None


def _output_path(context: Context, step: Step) -> Path:
    return output.path_of(context.hub.git.state_directory, step.get("chain"), step.id, step.get("attempts", 0))


def _last_output(context: Context, step: Step, count: int) -> list[str]:
    lines = output.last_lines(_output_path(context, step), count) or step.result.get("output", "").splitlines()
    return [printed(line) for line in lines[-count:]]


def _shortened(text: str) -> str:
    return text if len(text) <= 300 else text[:297] + "..."


def _about(chain: Chain) -> dict[str, Any]:
    header = {key: chain.header.get(key) for key in ("created", "deadline", "note", "planner", "paused")}
    about = {"chain": chain.id, "name": chain.name or None, "state": chain.state(), "counts": chain.counts()}
    return about | header | {"overdue": chain.overdue(time.time()), "fault": chain.fault}


def _counted(chain: Chain) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in sorted(chain.counts().items()) if count)


def _standing(chain: Chain) -> str:
    now, parts = time.time(), [_counted(chain)]
    if (age := chain.age(now)) is not None:
        parts.append(f"planned {span(int(age))} ago")
        if "deadline" in chain.header and chain.state() != "done":
            left = chain.header["deadline"] - age
            parts.append(f"OVERDUE by {span(int(-left))}" if left < 0 else f"due in {span(int(left))}")
    if chain.paused:
        parts.append(f"paused by {chain.header['paused']}")
    return "; ".join(filter(None, parts))


def _host(step: Step) -> str | None:
    return step.claim.get("host") if step.state in ("running", "done", "failed") else None


def _seconds(step: Step) -> float | None:
    started = stamps.seconds(step.get("started"))
    if step.state == "running":
        return None if started is None else max(0, int(time.time() - started))
    finished = stamps.seconds(step.get("finished"))
    seconds: float | None = (
        None if started is None or finished is None else step.result.get("seconds", finished - started)
    )
    return seconds


def _time(step: Step) -> str:
    seconds = _seconds(step)
    return "" if seconds is None else "<1s" if seconds < 1 else span(int(seconds))


def _step_json(context: Context, chain: Chain, step: Step, reason: Reason | None) -> dict[str, Any]:
    fix = reason and _fix(context, chain, reason)
    standing = {"state": step.state, "needs": list(step.needs), "reason": reason and reason.text, "fix": fix}
    return {**step.fields, **standing, "host": _host(step), "seconds": _seconds(step)}
