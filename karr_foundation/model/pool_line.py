"""Orders the steps that wait for one pool, so that the step which has been ready longest goes first."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .chain import Chain
from .fleet import ready_since
from .step import Step


class Waiter(NamedTuple):
    """A ready step that needs a place in the pool."""

    rank: tuple[str, int, int]
    """When it became ready. Ties go to the step with fewer like it, and then to the one with the smaller size."""
    chain: Chain
    step: Step

    @property
    def sort(self) -> object:
        """Steps of one sort compete for the same machines, which take them in order anyway."""
        step = self.step
        return self.chain.id, step.runs_on, step.machine, step.pool.size

    @property
    def key(self) -> str:
        return f"{self.chain.id} {self.step.id} {self.step.attempts}"


def line_of(ready: Iterable[tuple[Chain, Step]]) -> list[Waiter]:
    """Put the ready steps of one pool in order. The line is empty if they are all of one sort."""
    sorts: dict[object, list[Waiter]] = {}
    for chain, step in ready:
        waiter = Waiter(("", 0, 0), chain, step)
        sorts.setdefault(waiter.sort, []).append(waiter)
    waiters = (
        waiter._replace(rank=(ready_since(waiter.chain, waiter.step), len(alike), waiter.step.pool.size))
        for alike in (sorts.values() if len(sorts) > 1 else ())
        for waiter in alike
    )
    return sorted(waiters, key=lambda waiter: waiter.rank)


def displaced(line: Sequence[Waiter], newcomer: Waiter, held: int) -> Waiter | None:
    """Return the first step ahead in the line that would have no place left if `newcomer` took one now."""
    taken, sort = held + 1, newcomer.sort
    for waiter in line:
        if waiter.rank >= newcomer.rank:
            break
        if waiter.sort != sort:
            if taken >= waiter.step.pool.size:
                return waiter
            taken += 1
    return None
