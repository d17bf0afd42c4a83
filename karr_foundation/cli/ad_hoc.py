"""The command `exec`."""

import math
import shlex

from ..model.step import Step
from ..model.words import listed, printed
from ..operations import ad_hoc
from ..views import missing_output
from ..views.output import UPLOAD_TIME, OutputFinder, Wanted
from . import inputs
from .arguments import UsageError
from .context import Context
from .signals import on_signals

_USUAL_WAIT = 60


def execute(context: Context) -> int:
    labels, words, timeout = context.items("--on"), context["COMMAND"], context.seconds("--timeout")
    within = context.seconds("--start-within")
    if not labels or within == 0:
        raise UsageError("--start-within cannot be 0" if labels else "--on LABEL says where to run it", context.command)
    within = math.ceil(within or _USUAL_WAIT)
    command = words[0] if len(words) == 1 else shlex.join(words)
    machine = context.machine
    limit = None if timeout is None else math.ceil(timeout)
    checked = ad_hoc.planned(
        context.actor, labels, command, within, limit, "full" if context["--share-output"] else True
    )
    if context.is_talkative:
        context.terminal.message(f"It runs on {listed((step.machine for step in checked.steps if step.machine), 50)}.")
    signer = inputs.signer(context)
    on_signals(machine.interrupt)  # From the push on, there is something to withdraw.
    run = ad_hoc.AdHocRun(context.actor, checked, signer)
    outputs: dict[str, str | None] = {}

    def ended(step: Step) -> None:
        outputs[step.id] = _whole_output(context, run.name, step) if step.result.log else step.result.output
        _show(context, step, outputs[step.id])

    steps = run.follow(within, ended)
    if running := [step.machine for step in steps if step.state == "running"]:
        context.warn(f"it still runs on {listed(running)}: {context.command_line(['status'], run.name)}")
    context.result(
        [
            {
                "machine": s.machine,
                "state": s.state,
                "exit": s.result.exit,
                "output": outputs.get(s.id),
                "detail": s.detail,
            }
            for s in steps
        ]
    )
    if machine.stop.signal:
        return 128 + machine.stop.signal
    return 0 if all(step.state == "done" for step in steps) else 3


def _whole_output(context: Context, name: str, step: Step) -> str:
    """Download a machine's log, and warn if only a part of it can be had."""
    wanted = Wanted.of(context.hub, context.hub.chain(name), step, step.attempts)
    found = OutputFinder(context.hub.repository, wait=UPLOAD_TIME).find(wanted)
    if why := missing_output.explain(context.machine, wanted, found, context.hub_options):
        context.warn(why)
    return found.content.decode(errors="replace")


def _show(context: Context, step: Step, output: str | None) -> None:
    if context.json or (context.quiet and step.state == "done"):
        return
    detail = "" if step.state == "done" else f" -- {step.detail}"
    context.terminal.line((step.machine, "bold"), ": ", (step.state, step.state), detail)
    if output:
        context.terminal.block("\n".join(map(printed, output.split("\n"))), "  ")
