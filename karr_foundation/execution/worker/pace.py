"""Sets how soon a worker looks at the hub again."""

import random
import time
from collections.abc import Collection

from ...model.chain import Chain
from ...model.running import awaiting
from ...model.step import Step
from ..context import MachineContext

_JITTER = 0.1


class Pace:
    """Remembers since when the worker has been waiting for the same steps elsewhere."""

    def __init__(self, machine: MachineContext) -> None:
        self._machine = machine
        self._awaited: set[object] = set()
        self._since = 0.0
        self._jitter = 1.0
        self._known: dict[str, tuple[Chain, frozenset[str], set[object]]] = {}

    def after_pull(self) -> None:
        """Vary the next pause, so that workers which were started together drift apart."""
        self._jitter = random.uniform(1 - _JITTER, 1 + _JITTER)

    def pause(self, ours: Collection[str]) -> float:
        """Return the seconds from the last pull to the next, given the tokens of the steps that run here."""
        chains = self._machine.hub.live_chains()
        self._known = {chain.name: self._of_chain(chain, frozenset(ours)) for chain in chains}
        awaited = {key for _, _, keys in self._known.values() for key in keys}
        awaited |= self._holders_awaited(chains, ours) | self._ends_awaited(ours)
        if not awaited <= self._awaited:
            self._since = time.monotonic()
        self._awaited = awaited
        waited = time.monotonic() - self._since if awaited and not self._machine.pause() else None
        return awaiting.pause(waited, self._machine.config.poll) * self._jitter

    def _of_chain(self, chain: Chain, ours: frozenset[str]) -> tuple[Chain, frozenset[str], set[object]]:
        known = self._known.get(chain.name)
        if known and known[0] is chain and known[1] == ours:
            return known
        ids = awaiting.awaited_elsewhere(chain, self._could_take, ours)
        return chain, ours, {(chain.id, id, chain.steps[id].token) for id in ids}

    def _ends_awaited(self, ours: Collection[str]) -> set[object]:
        """Return the steps of other machines that are all that delays a queued start which this machine could run."""
        hub = self._machine.hub
        chains = (hub.live_chain(job.name) for job in hub.jobs.all() if job.queue.first)
        return {
            (chain.id, id, chain.steps[id].token)
            for chain in chains
            if chain
            for id in awaiting.awaited_by_next_start(chain, self._could_take, ours)
        }

    def _holders_awaited(self, chains: Collection[Chain], ours: Collection[str]) -> set[object]:
        """Return the state of each pool that this machine's ready steps wait for, while other ticks hold or owe it."""
        pools = self._machine.hub.pools
        held = {name: pool.holders.keys() - ours for name, pool in pools.all().items()}
        ready = (step for chain in chains if not chain.paused for step in chain.ready()) if held else ()
        wanted = {step.pool.name for step in ready if step.pool and self._could_take(step)}
        return {key for name in wanted for key in held.get(name) or [(name, pools.version(name))]}

    def _could_take(self, step: Step) -> bool:
        return not self._machine.why_not_meant(step)
