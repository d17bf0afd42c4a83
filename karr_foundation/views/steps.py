"""Says where each step stands, and why it is not done."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..execution.context import MachineContext
from ..execution.kinds.decisions import Decision, Defer, RunCommand
from ..execution.upkeep import obstacles
from ..execution.upkeep.obstacles import Obstacles
from ..local import identity
from ..machine import output
from ..machine.config import host_name
from ..model import stamps
from ..model.chain import Chain
from ..model.reporting import reasons
from ..model.reporting.reasons import Reason
from ..model.running.code_sources import constraint
from ..model.step import Step
from .dry_run import foretold, probe
from .fleet import machine_views, why_outside_its_pool, why_untaken

_MOST_OUTPUT = 2**17
_MOST_PROBED = 200  # Boards and locks are looked at for only this many ready steps.


class StepView(NamedTuple):
    """One step, with what a person wants to know beyond its stored fields."""

    step: Step
    reason: Reason | None
    """Why the step is not done. A step that is done has no reason."""
    host: str | None
    """The machine that runs the step, or has ended it."""
    seconds: float | None
    """How long the step has run so far, or ran."""


def step_views(machine: MachineContext, chain: Chain, steps: Sequence[Step]) -> Iterator[StepView]:
    """Explain each of these steps by what the hub shows, or else by what this machine would do with it."""
    questions, now, probed = machine.questions(), time.time(), 0
    effects, last_tick = reasons.failure_effects(chain), obstacles.recall(machine)
    fleet, name = machine_views(machine.hub, now), machine.config.name.casefold()
    is_worker = any(view.record.name.casefold() == name for view in fleet)
    has_workers = any(view.record.seen for view in fleet)
    for step in steps:
        reason = reasons.reason(chain, step, questions, now, effects)
        if chain.is_past:
            ended = step.state in ("failed", "stale")
            reason = (
                None
                if step.state == "done"
                else Reason(step.detail if ended else f"still {step.state} when the chain left")
            )
        elif step.id in chain.progress.ready and not chain.fault and (why := machine.distrust(chain)):
            reason = Reason(f"{host_name()} will not run this chain: {why}", ("plan", "FILE", "--sign"))
        elif reason is None and step.state == "pending" and (outside := why_outside_its_pool(machine.hub, step)):
            reason = outside
        elif reason is None and step.state == "pending" and has_workers:
            reason = why_untaken(fleet, chain, step, now)
            # This machine knows better where the step is its own: as a worker, or under cron with the step's label.
            if not machine.why_not_meant(step) and (is_worker or step.runs_on) and probed < _MOST_PROBED:
                probed += 1
                here = _reason_here(step, _with_obstacles(probe(machine, chain, step), last_tick))
                is_only_ours = reason.obstructed or sum(view.record.is_meant_by(step) for view in fleet) == 1
                if (here.obstructed and is_only_ours and not machine.pause()) or (reason.obstructed and not is_worker):
                    reason = here
        elif reason is None and step.state == "pending":
            probed += 1
            if probed > _MOST_PROBED:
                reason = Reason("ready; one of many, so only `show` says whether this machine can run it")
            else:
                reason = _reason_here(step, _with_obstacles(probe(machine, chain, step), last_tick))
        elif step.state == "running" and _holder_died_here(step) and not step.claim.stuck:
            reason = Reason("the tick that ran it on this host has died", ("chain",))
        if reason and step.id in chain.progress.ready and has_workers and (tie := constraint(chain, step)):
            reason = reason if reason.obstructed else reason._replace(text=f"ready, but {tie}")
        if reason and reason.fix == ("chain",) and any(view.state == "alive" for view in fleet):
            reason = reason._replace(fix=())  # The workers tick, and this may be a laptop.
        host = step.claim.holder if step.state in ("running", "done", "failed") else None
        yield StepView(step, reason, host, _seconds(step, now))


def why_in_a_line(machine: MachineContext, view: StepView) -> str:
    """Return what a listing says of a step. After a failed command it ends with the last line that was printed."""
    step = view.step
    why = view.reason.text if view.reason else "" if step.traits.is_plain and not step.result.skipped else step.detail
    if step.state == "failed" and step.ran_command:
        why = ": ".join([why, *map(str.strip, last_output(machine, step, 1))])
    return why if len(why) <= 300 else why[:297] + "..."


def output_path(machine: MachineContext, step: Step) -> Path:
    """Return where this clone keeps the output of the step's last attempt, if it ran here."""
    return output.path_of(machine.state, str(step.chain), step.id, step.attempts)


def attempt_output(machine: MachineContext, step: Step, attempt: int) -> str | None:
    """Return the end of what one attempt printed, if this clone has it or the step has shared it."""
    shared = step.result.output if attempt == step.attempts and step.state != "running" else None
    own = output.end_of(output.path_of(machine.state, str(step.chain), step.id, attempt), _MOST_OUTPUT)
    return shared if own is None else own


def last_output(machine: MachineContext, step: Step, count: int) -> list[str]:
    """Return the last lines of a step's output, from this clone or else from what the step has shared."""
    return output.last_lines(machine.state, step, count)


def _seconds(step: Step, now: float) -> float | None:
    started, finished = stamps.seconds(step.started), stamps.seconds(step.finished)
    if started is not None and step.state == "running":
        return max(0, int(now - started))
    if started is None or finished is None:
        return None
    return finished - started if step.result.seconds is None else step.result.seconds


def _with_obstacles(decision: Decision, last_tick: Obstacles) -> Decision:
    """Correct a decision by what only a pull or a push would show, and the last tick has run into."""
    why = last_tick.hub
    if isinstance(decision, RunCommand):
        why = why or last_tick.boards.get(str(decision.directory))
    return Defer(f"the last tick here failed: {why}") if why and not isinstance(decision, Defer) else decision


def _holder_died_here(step: Step) -> bool:
    return bool(step.claim.lease) and step.claim.host == host_name() and not identity.birth(step.claim.pid)


def _reason_here(step: Step, decision: Decision) -> Reason:
    """Explain a ready step by what this machine would do with it."""
    last = f" (last attempt: {step.detail})" if step.detail else ""
    last += f"; it fails unless started within {stamps.span(step.start_within)}" if step.start_within else ""
    if isinstance(decision, RunCommand):
        return Reason(f"ready; waits for a tick{last}", ("chain",))
    if not isinstance(decision, Defer):
        return Reason("ready; {}: {}".format(*foretold(decision)), ("chain",))
    if decision.kind == "skipped":
        text = f"ready, but no machine has taken it: {decision.reason}{last}"
        return Reason(text, ("skip", step.id), heading="Only if no machine will take it", obstructed=True)
    text = f"ready, but {decision.reason}{last}"
    return Reason(text, ("chain",), heading="Once that is out of the way", obstructed=True)
