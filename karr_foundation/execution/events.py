"""What a tick tells its caller as it goes."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ..model.step import Step

Deferral = Literal[
    "requeued",  # Something on this machine is in the step's way.
    "left pending",  # The step waits for time, a person or a plan.
    "skipped",  # The step is for another machine.
]
StepEventKind = Literal["running", "done", "failed", "stale", "declined", "called"] | Deferral
DryRunKind = Literal[
    "would run", "would ask", "would call", "would be left", "would go stale", "would be done", "would fail"
]
EventKind = StepEventKind | DryRunKind | Literal["output", "summary", "progress", "planner", "job"]


class TickEvent(NamedTuple):
    """One thing that a tick has done or found."""

    kind: EventKind
    text: str
    name: str = ""
    """The name of the chain that the event is about."""
    step: Step | None = None
    topic: str | None = None
    """If `text` holds a countdown, this is a fixed key for it, so that a repeated message can be recognised."""


Report = Callable[[TickEvent], None]
