"""Shares a worker out among chains, so that a long step of one chain holds up no other."""

import time
from collections.abc import Sequence
from pathlib import Path

from ...machine.locks import Resource
from ...model import fleet
from ...model.chain import Chain
from ...model.step import Step
from ...recent import Recent
from ..context import MachineContext

# A slot is counted like a lock, so that steps can be parked for it. No file has its path.
_TICKETS = Resource(Path("ticket slot"), "a ticket step is running")


def slots_of(chain: Chain, step: Step) -> list[Resource]:
    """Return the slots that a step holds while its command runs: its chain's, and for a ticket step the agents' one."""
    own = Resource(Path(f"slot of chain {chain.name}"), "a step of its chain is running")
    return [own, *([_TICKETS] if step.traits.works_card else [])] if step.traits.runs_command else []


class Courtesy:
    """Makes a busy worker leave a step to an idle one for one `poll`, so that work spreads over the fleet."""

    def __init__(self, machine: MachineContext) -> None:
        self._machine = machine
        self._first_seen: Recent[tuple[object, ...], float] = Recent(10_000)
        self._idle: list[fleet.MachineView] | None = None

    def look_again(self) -> None:
        """Forget which workers are idle, since the view may have changed."""
        self._idle = None

    def wait(self, chains: Sequence[Chain], chain: Chain, step: Step) -> float:
        """Return for how many more seconds the step is left to others. A step that has begun here is never left."""
        machine, now = self._machine, time.monotonic()
        if step.work or machine.why_not_meant(step):
            return 0
        if self._idle is None:
            others = [r for r in machine.hub.machines.all() if r.name.casefold() != machine.config.name.casefold()]
            self._idle = [view for view in fleet.machine_views(others, chains, time.time()) if not view.running]
        if not any(view.record.seen and view.could_take(chain, step) for view in self._idle):
            return 0
        if (key := (chain.id, step.id, step.attempts)) not in self._first_seen:
            self._first_seen.add({key: now})
        return max(0, (self._first_seen.get(key) or now) + machine.config.poll - now)
