"""Makes a step leave a free place of its pool to a step that has waited longer, unless no machine takes that one."""

import operator
import time
from typing import TYPE_CHECKING, NamedTuple

from ...hub import waits
from ...local import observations
from ...model import fleet, pool_line
from ...model.chain import Chain
from ...model.pool import Pool
from ...model.pool_line import Waiter
from ...model.reporting.reasons import retry_wait
from ...model.step import Step

if TYPE_CHECKING:
    from ..context import MachineContext

_LEAST_PATIENCE, _MOST_PATIENCE = 5, 75  # The longer of the two gives a tick from cron the time to come.


class Turn(NamedTuple):
    """Says whose turn it is, and for how many seconds more at most."""

    why: str
    seconds: float


class _Line(NamedTuple):
    """The line of one pool, as it was worked out from one view of the hub."""

    view: tuple[object, ...]
    everybody: dict[tuple[str, str], Waiter]
    expected: list[Waiter]
    """The steps that some machine is still expected to take."""
    patience: float


class PoolTurns:
    """Keeps the line of each pool. Fairness needs no agreement: the pool's ref alone enforces its size."""

    def __init__(self, machine: "MachineContext") -> None:
        self._machine = machine
        self._lines: dict[str, _Line] = {}

    def forget(self) -> None:
        """Work the lines out anew on their next use, since time has passed."""
        self._lines.clear()

    def wait(self, chain: Chain, step: Step, *, observe: bool) -> Turn | None:
        """Say why a step whose pool has room must wait for its turn. Without `observe`, nothing is written."""
        if not step.pool:
            return None
        hub, name = self._machine.hub, step.pool.name
        held, chains = len(hub.pools.all().get(name, Pool()).holders), hub.live_chains()
        view = hub.pools.version(name), observe, *(chain.progress.ready for chain in chains)
        if name not in self._lines or not _is_same(self._lines[name].view, view):
            self._lines[name] = self._line(name, chains, held, view, observe=observe)
        line = self._lines[name]
        own = line.everybody.get((chain.name, step.id))
        if not (own and (other := pool_line.displaced(line.expected, own, held))):
            return None
        why = (
            f"step {other.step.id} of chain {other.chain.name or other.chain.id} has waited longer for the pool {name}"
        )
        return Turn(why, line.patience)

    def _line(self, name: str, chains: list[Chain], held: int, view: tuple[object, ...], *, observe: bool) -> _Line:
        machine, now = self._machine, time.time()
        ready = (
            (chain, step)
            for chain in chains
            if not (chain.paused or chain.fault or waits.has_held_back_results(machine.hub, chain.name))
            for step in map(chain.steps.__getitem__, chain.progress.ready)
            if step.pool.name == name and not retry_wait(step, now)
        )
        line = pool_line.line_of(ready)
        workers = (
            [v for v in fleet.machine_views(machine.hub.machines.all(), chains, now) if v.record.seen] if line else []
        )
        hopeful = [waiter for waiter in line if self._may_be_taken(waiter, workers)]
        patience = min(_MOST_PATIENCE, max(_LEAST_PATIENCE, 2 * machine.config.poll)) if workers else _MOST_PATIENCE
        # A step's time runs while it is first in the line and has room. Once that is up, others no longer wait for it.
        known = observations.recall(machine.state, f"pool {name}", [waiter.key for waiter in hopeful])
        passed = {key for key, seconds in known.items() if seconds >= patience}
        expected = [waiter for waiter in hopeful if waiter.key not in passed]
        first = [
            w.key
            for w in expected
            if (w.sort == expected[0].sort or w.rank == expected[0].rank) and held < w.step.pool.size
        ]
        if observe:
            observations.observe(machine.state, f"pool {name}", {*passed, *first})
        left = patience - max((known[key] for key in first), default=0)
        return _Line(view, {(w.chain.name, w.step.id): w for w in line}, expected, left)

    def _may_be_taken(self, waiter: Waiter, workers: list[fleet.MachineView]) -> bool:
        """Say whether this machine, or a worker that the hub knows, could take a step. Ticks leave no record."""
        machine, (_, chain, step) = self._machine, waiter
        if not workers:
            return not machine.deferrals.find(chain, step)
        is_worker = any(view.record.name == machine.config.name for view in workers)
        is_for_us = not (is_worker or machine.why_not_meant(step) or machine.deferrals.find(chain, step))
        return is_for_us or any(view.could_take(chain, step) for view in workers)


def _is_same(one: tuple[object, ...], other: tuple[object, ...]) -> bool:
    """Compare two views by identity, since comparing the ready steps themselves would take as long as a new line."""
    return len(one) == len(other) and all(map(operator.is_, one, other))
