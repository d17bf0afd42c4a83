"""Cancels a chain that is still going after its `cancel_after`."""

from ..context import MachineContext
from ..events import Report


def enforce(machine: MachineContext, name: str, report: Report) -> None:
    """Cancel the chain of that name if its time is up. The scheduler calls this after each pull, for each chain."""
