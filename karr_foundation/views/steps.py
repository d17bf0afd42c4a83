"""Says where each step stands, and why it is not done."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..execution.context import MachineContext
from ..machine import output
from ..model import stamps
from ..model.chain import Chain
from ..model.reporting.reasons import Reason
from ..model.step import Step
from .chains import badge_word, state_word
from .queues import called_chain
from .step_reasons import Explainer


class StepView(NamedTuple):
    """One step, with what a person wants to know beyond its stored fields."""

    step: Step
    reason: Reason | None
    """Why the step is not done. A step that is done has no reason."""
    host: str | None
    """The machine that runs the step, or has ended it."""
    seconds: float | None
    """How long the step has run so far, or ran."""
    word: str
    """What a listing shows for the step's state."""
    badge: str
    """The state on the web page's badge, which also tells apart pending steps that wait for different things."""
    called: str | None = None
    """The id of the chain that the step has called, once that has begun."""


def step_views(
    machine: MachineContext, chain: Chain, steps: Sequence[Step], *, probing: bool = True
) -> Iterator[StepView]:
    """Explain each of these steps. Without `probing`, no lock or board of this machine is looked at."""
    now = time.time()
    explainer = Explainer(machine, chain, now, probing=probing)
    for step in steps:
        host = step.claim.holder if step.state in ("running", "done", "failed") else None
        words = state_word(step), badge_word(chain, step)
        yield StepView(step, explainer.reason(step), host, _seconds(step, now), *words, called_chain(machine.hub, step))


def why_in_a_line(machine: MachineContext, view: StepView) -> str:
    """Return what a listing says of a step. After a failed command it ends with the last line that was printed."""
    step = view.step
    why = view.reason.text if view.reason else "" if step.traits.is_plain and not step.result.skipped else step.detail
    if step.state == "failed" and step.ran_command:
        why = ": ".join([why, *map(str.strip, output.last_lines(machine.state, step, 1))])
    return why if len(why) <= 300 else why[:297] + "..."


def seconds_of_work(chain: Chain, steps: Sequence[Step], now: float) -> float | None:
    """Return the time from the first start among these steps until the last end, or until now while any runs."""
    started = [moment for step in steps if (moment := stamps.seconds(step.started)) is not None]
    is_running = any(step.state == "running" for step in steps)
    if not started or (is_running and chain.is_past):
        return None
    if len(steps) == 1:  # A ticket step's last attempt is only its check, so its agent's runs say more.
        by_agents = 0 if is_running else sum(run.seconds or 0 for run in steps[0].agent_runs)
        return by_agents or _seconds(steps[0], now)
    return max(0, (now if is_running else max(stamps.seconds(step.finished) or 0 for step in steps)) - min(started))


def _seconds(step: Step, now: float) -> float | None:
    started, finished = stamps.seconds(step.started), stamps.seconds(step.finished)
    if started is not None and step.state == "running":
        return max(0, int(now - started))
    if started is None or finished is None:
        return None
    return finished - started if step.result.seconds is None else step.result.seconds
