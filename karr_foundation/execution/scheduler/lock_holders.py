"""Finds the running steps behind a lock that is taken on this machine."""

from pathlib import Path
from typing import NamedTuple

from ...errors import KarrError
from ...machine import locks
from ...model.step import Step
from ...model.words import listed
from ..context import MachineContext


class Explained(NamedTuple):
    """Says why a lock cannot be had."""

    why: str
    is_ours: bool
    """Whether a step of this hub holds it, and so will give it up."""


def explain(machine: MachineContext, step: Step, lock: locks.Resource) -> Explained:
    """Explain a lock that a step has found taken, and name the holders of a directory."""
    own = [
        (chain, other)
        for chain in machine.hub.live_chains()
        for other in chain.having("running")
        if other.claim.is_by(machine.config.name)
    ]
    directory = _directory(machine, step)
    if not (lock.perl or lock.path == locks.local(machine.clone_state, str(directory), "").path):
        return Explained(lock.busy, bool(own))
    holders = [f"step {s.id} of chain {c.name or c.id}" for c, s in own if _directory(machine, s) == directory]
    return Explained(f"{lock.busy}: {listed(holders, 3)}" if holders else lock.busy, bool(holders))


def _directory(machine: MachineContext, step: Step) -> Path | None:
    try:
        return None if step.in_source else machine.directory(step.repo)
    except KarrError:
        return None
