"""Puts away the chains that have ended, and what else the hub no longer needs."""

import functools
import time

from ...hub import folding, queue_notices, replacing
from ...hub.hub import Hub
from ...model.chain import Chain
from ..context import MachineContext
from ..setbacks import Subject

_EXEC_LEFT = 3600  # Seconds after which an `exec` chain counts as left over. `exec` clears it unless it is killed.
_MENDING = Subject("task", "bring the stored form of the jobs up to date")
_DROPPING = Subject("task", "drop the sources that nothing needs")


def tidy(machine: MachineContext, only: str | None) -> None:
    """Push unpublished boards, fold the chains that are done, and clear the chains that an `exec` has left."""
    machine.boards.publish_pending()
    for chain in machine.hub.live_chains(only):
        subject = Subject("task", f"put {chain.label} into the history", chain.id or "")
        machine.setbacks.attempt(subject, functools.partial(_put_away, machine.hub, chain))
    if only is None:
        tell = functools.partial(queue_notices.of_lost_jobs, machine.hub)
        machine.setbacks.attempt(_MENDING, lambda: machine.hub.jobs.mend(machine.hub.header, tell))
        machine.setbacks.attempt(_DROPPING, lambda: machine.hub.sources.drop_all_but(machine.hub.named_trees))
        machine.hub.audit.send_waiting(as_tick=True)


def _put_away(hub: Hub, chain: Chain) -> None:
    if not chain.is_exec:
        folding.fold_if_finished(hub, chain)
    elif (chain.age(time.time()) or 0) > _EXEC_LEFT and not (chain.fault or chain.ready() or chain.having("running")):
        replacing.clear_chain(hub, chain.name, hub.repository.person)
