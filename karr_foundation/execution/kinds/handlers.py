"""Joins each performer in the table of kinds, `model/kinds.py`, to the code that decides on its steps."""

import importlib
from collections.abc import Callable

from ...model.kinds import Kind, Performer
from .decisions import Decision, Defer, ReadyStep

Handler = Callable[[ReadyStep], Decision]

# Each of these modules has a function `consider`. They are imported on first use, since most ticks need no handler.
_MODULES = {
    Performer.SHELL: ".shell",
    Performer.AGENT: ".ticket.step",
    Performer.PERSON: ".question",
    Performer.JOB: ".call",
}


def handler_for(kind: Kind) -> Handler:
    """Return the function that decides on ready steps of this kind.

    A kind with no handler is left to the planner. A valid group never gets here, since its members' results decide it.
    """
    if kind.performer not in _MODULES:
        return _leave_to_planner
    consider: Handler = importlib.import_module(_MODULES[kind.performer], __package__).consider
    return consider


def _leave_to_planner(ready: ReadyStep) -> Decision:
    step = ready.step
    return Defer("waits for a new plan" if step.traits.known else f"the kind {step.kind} is unknown", "left pending")
