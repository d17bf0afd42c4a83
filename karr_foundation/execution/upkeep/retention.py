"""Keeps the hub and this machine's output small."""

from typing import NamedTuple

from ...hub import runlog
from ...machine import output
from ..context import MachineContext


class Retention(NamedTuple):
    """Says how many days of runs, and at most how many runs, are kept. 0 means no limit."""

    days: float = runlog.KEEP_DAYS
    runs: int = runlog.KEEP_RUNS


def prune(machine: MachineContext, keep: Retention, *, by_clock: bool = False) -> list[str]:
    """Drop old run logs, and the local output of old chains. Returns the runs that went."""
    output.prune(machine.state, [*map(str, machine.hub.ids().values())], keep.days, keep.runs)
    return machine.hub.logs.prune(keep.days, keep.runs, by_clock=by_clock)
