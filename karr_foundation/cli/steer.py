"""The commands `retry`, `skip`, `cancel`, `pause` and `resume`."""

from collections.abc import Iterable
from typing import Any

from ..errors import RemoteError
from ..model.reporting.reasons import Reason
from ..model.steering.commands import SteeringCommand
from ..model.words import listed
from ..operations import own_jobs as requests
from ..operations.steer import Revised, steer
from . import own_jobs
from .arguments import UsageError
from .context import Context


def retry(context: Context) -> int:
    command = SteeringCommand("retry", context["STEP"], context["--downstream"], context["--force"], context["--note"])
    revised = _steer(context, command)
    context.say(f"Pending again: {listed((step.id for step in revised.revision.steps), 20)}")
    warn_of(context, context.name, revised.effect.warnings("retry", context.hub.mailbox.all()))
    return _result(context, revised)


def skip(context: Context) -> int:
    revised = _steer(context, SteeringCommand("skip", context["STEP"]))
    effect, skipped = revised.effect, [step.id for step in revised.revision.steps if step.state == "done"]
    context.say(f"Skipped: {listed(skipped, 20)}" if skipped else "Already done.")
    if revised.revision.steps:
        context.say(
            f"That releases: {listed(effect.released, 20)}" if effect.released else "That releases no step yet."
        )
    warn_of(context, context.name, effect.warnings("skip", context.hub.mailbox.all()))
    return _result(context, revised, released=effect.released)


def cancel(context: Context) -> int:
    if (machine := context["--on"]) is not None:
        return _cancel_on(context, machine)
    if context["--chain"] is not None:
        raise UsageError("--chain goes with --on", context.command)
    if not context["STEP"]:
        raise UsageError("give the steps to cancel; or --on MACHINE, for a job with each_machine", context.command)
    revised = _steer(context, SteeringCommand("cancel", context["STEP"]))
    for step in revised.revision.steps:
        until = f"; it stays running until {step.claim.holder} has stopped it" if step.state == "running" else ""
        if step.is_calling:
            is_open = (now := revised.after.steps.get(step.id)) and now.is_calling
            until = f", and its start of {step.job}" + "; it stays running until that chain has stopped" * bool(is_open)
        until += "; it fails once all of its steps have ended" if step.is_group else ""
        context.say(f"Cancelled {step.id}{until}")
    if not revised.revision.steps:
        context.say("Nothing is left to cancel.")
    warn_of(context, context.name, revised.effect.warnings("cancel", ()))
    return _result(context, revised)


def _cancel_on(context: Context, machine: str) -> int:
    if not context.name:
        raise UsageError("--on needs --name, for a job with each_machine", context.command)
    request = requests.cancel(context.actor, context.name, machine, context["STEP"], context["--chain"])
    of_steps = f"{listed(request.steps)} in " if request.steps else ""
    return context.result(own_jobs.told(context, context.name, request, f"cancel {of_steps}chain {request.chain}"))


def pause(context: Context) -> int:
    try:
        revised = _steer(context, SteeringCommand("pause"))
    except RemoteError:
        context.hub.reload()
        if (job := context.hub.jobs.find(context.name)) and job.each_machine:
            context.warn(f"to pause it without the hub, put `paused_jobs: [{job.name}]` into each machine's config")
        raise
    running = listed(step.id for step in revised.after.having("running"))
    context.say(f"Paused {revised.after.label}" + (f"; still running: {running}" if running else ""))
    if revised.changed_job:
        context.say("Its job's schedule is held too, and the times that pass meanwhile never start.")
        if going_on := [record.name for record in context.hub.machines.all() if record.runs_by_itself(context.name)]:
            context.say(f"The pause holds on each machine once it has heard of it: {listed(going_on, 20)}")
    return _result(context, revised)


def resume(context: Context) -> int:
    revised = _steer(context, SteeringCommand("resume"))
    label = revised.after.label
    context.say(f"Resumed {label}" if revised.before.paused or revised.changed_job else f"{label} was not paused")
    summaries = ((record.name, record.summaries.get(context.name)) for record in context.hub.machines.all())
    if held := [machine for machine, summary in summaries if summary and summary.paused_here]:
        context.warn(f"it stays paused while `paused_jobs` in the config lists it, on {listed(held, 20)}")
    return _result(context, revised)


def warn_of(context: Context, name: str, warnings: Iterable[Reason]) -> None:
    """Print warnings about the chain of that name, each with its command."""
    for warning in warnings:
        context.warn(warning.text + (f": {context.command_line(warning.fix, name)}" if warning.fix else ""))


def _steer(context: Context, command: SteeringCommand) -> Revised:
    return steer(context.actor, context.name, command)


def _result(context: Context, revised: Revised, **more: Any) -> int:
    chain, steps = revised.after, [{"id": step.id, "state": step.state} for step in revised.revision.steps]
    about = {"chain": chain.id, "name": chain.name or None, "state": chain.state()}
    return context.result({**about, "steps": steps, **more})
