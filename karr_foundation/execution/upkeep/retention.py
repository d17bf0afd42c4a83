"""Keeps the hub and this machine's output small."""

import time
from typing import NamedTuple

from ...hub import folding, replacing, runlog
from ...machine import output
from ..context import MachineContext

_EXEC_LEFT = 3600  # Seconds after which an `exec` chain counts as left over. `exec` clears it unless it is killed.


class Retention(NamedTuple):
    """Says how many days of runs, and at most how many runs, are kept. 0 means no limit."""

    days: float = runlog.KEEP_DAYS
    runs: int = runlog.KEEP_RUNS


def tidy(machine: MachineContext, only: str | None) -> None:
    """Push unpublished boards, fold the chains that are done, and clear the chains that an `exec` has left."""
    hub = machine.hub
    machine.boards.publish_pending()
    folding.fold_finished(hub, only)
    for chain in hub.live_chains(only):
        if chain.is_exec and (chain.age(time.time()) or 0) > _EXEC_LEFT and not chain.is_still_going():
            replacing.clear_chain(hub, chain.name, hub.repository.person)


def prune(machine: MachineContext, keep: Retention, *, by_clock: bool = False) -> list[str]:
    """Drop old run logs, and the local output of old chains. Returns the runs that went."""
    output.prune(machine.state, [*map(str, machine.hub.ids().values())], keep.days, keep.runs)
    return machine.hub.logs.prune(keep.days, keep.runs, by_clock=by_clock)
