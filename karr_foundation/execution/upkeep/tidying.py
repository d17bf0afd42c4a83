"""Puts away the chains that have ended."""

import time

from ...hub import folding, replacing
from ..context import MachineContext

_EXEC_LEFT = 3600  # Seconds after which an `exec` chain counts as left over. `exec` clears it unless it is killed.


def tidy(machine: MachineContext, only: str | None) -> None:
    """Push unpublished boards, fold the chains that are done, and clear the chains that an `exec` has left."""
    hub = machine.hub
    machine.boards.publish_pending()
    folding.fold_finished(hub, only)
    for chain in hub.live_chains(only):
        if chain.is_exec and (chain.age(time.time()) or 0) > _EXEC_LEFT and not chain.is_still_going():
            replacing.clear_chain(hub, chain.name, hub.repository.person)
    if only is None:
        hub.jobs.mend(hub.header)
