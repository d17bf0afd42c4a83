"""The order in which a tick considers ready steps. Each comes up once, unless the tick reopens the queue."""

import collections
import dataclasses
import heapq
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...machine.locks import Resource
from ...model.chain import Chain
from ...model.shared_map import SharedMap
from ...model.step import order
from ..events import Deferral


class Candidate(NamedTuple):
    """A step that was ready when it was queued."""

    rank: tuple[int, int, tuple[int, int, str]]
    """The sort key: the round in which it became ready, then its item's position in a fan-out, and then its id."""
    name: str
    chain: str | None
    step: str


@dataclasses.dataclass
class _Seen:
    """What the queue remembers of one chain. It is dropped when that chain is replaced or cleared."""

    chain: str | None
    ready: SharedMap[bool] | None = None
    offered: set[str] = dataclasses.field(default_factory=set)
    deferred: set[tuple[str, Deferral]] = dataclasses.field(default_factory=set)


# A lock has separate queues for shared and exclusive use, so that a blocked step does not hold up the other kind.
_Line = tuple[Path, bool]


class ReadyQueue:
    """Gives `Picker` the ready steps. Chains take turns, so that none waits behind the backlog of another.

    A chain's own steps come by rank; or at random, once a lost race shows that other ticks compete.
    """

    def __init__(self) -> None:
        self._heaps: dict[str, list[tuple[Any, Candidate]]] = {}
        """The queued steps of each chain that has any. The first chain has the next turn."""
        self._seen: dict[str, _Seen] = {}
        self._parked: dict[_Line, collections.deque[Candidate]] = {}
        self._woken: set[_Line] = set()
        self._first: collections.deque[Candidate] = collections.deque()
        self._round = 0
        self._shuffled = False

    def feed(self, chains: Sequence[Chain], workable: Iterable[Chain]) -> None:
        """Queue the steps of the `workable` chains that have become ready since the last call."""
        self._seen = {c.name: seen for c in chains if (seen := self._seen.get(c.name)) and seen.chain == c.id}
        fed = set()
        for chain in workable:
            seen, ready = self._seen.setdefault(chain.name, _Seen(chain.id)), chain.progress.ready
            self._round += 1
            if ready is not seen.ready:
                for step_id in ready if seen.ready is None else ready.added_since(seen.ready):
                    if step_id not in seen.offered:
                        seen.offered.add(step_id)
                        rank = self._round, chain.steps[step_id].member.position, order(step_id)
                        self.put_back(Candidate(rank, chain.name, chain.id, step_id))
            seen.ready = ready
            fed.add(chain.name)
        for name in self._seen.keys() - fed:
            self._seen[name].ready = None  # Its steps get dropped from the queue, so feed them all again later.

    def pop(self) -> Candidate | None:
        """Take the next step. Those that have waited for a lock which is now free come first."""
        if self._first:
            return self._first.popleft()
        self._parked = {line: waiting for line, waiting in self._parked.items() if waiting or line in self._woken}
        self._woken = {line for line in self._woken if self._parked.get(line)}
        if self._woken:
            return min((self._parked[line] for line in self._woken), key=lambda waiting: waiting[0].rank).popleft()
        if not self._heaps:
            return None
        heap = self._heaps.pop(next(iter(self._heaps)))
        candidate = heapq.heappop(heap)[1]
        if heap:
            self._heaps[candidate.name] = heap
        return candidate

    def put_back(self, candidate: Candidate) -> None:
        heap = self._heaps.setdefault(candidate.name, [])
        heapq.heappush(heap, (random.random() if self._shuffled else candidate.rank, candidate))

    def put_first(self, candidate: Candidate) -> None:
        self._first.append(candidate)

    def withdraw(self, candidate: Candidate) -> None:
        """Forget a step that turned out not to be ready. It was not considered, so it may come again."""
        if (seen := self._seen.get(candidate.name)) and seen.chain == candidate.chain:
            seen.offered.discard(candidate.step)

    def is_first_deferral(self, candidate: Candidate, kind: Deferral) -> bool:
        """Note that a step was deferred, and say whether this is its first deferral of that kind."""
        deferred = self._seen[candidate.name].deferred
        first = (candidate.step, kind) not in deferred
        deferred.add((candidate.step, kind))
        return first

    def reopen(self) -> None:
        """Let each step that is still ready, or ready again, come up once more."""
        for seen in self._seen.values():
            seen.ready, seen.offered = None, set()
        parked = (candidate for waiting in self._parked.values() for candidate in waiting)
        for candidate in (*parked, *(candidate for heap in self._heaps.values() for _, candidate in heap)):
            if candidate.name in self._seen and self._seen[candidate.name].chain == candidate.chain:
                self._seen[candidate.name].offered.add(candidate.step)

    def park(self, candidate: Candidate, lock: Resource) -> None:
        """Hold a step back until one of this tick's own steps gives up `lock`."""
        line = lock.path, lock.shared
        waiting = self._parked.setdefault(line, collections.deque())
        if line in self._woken:
            waiting.appendleft(candidate)
        else:
            waiting.append(candidate)
        self._woken.discard(line)

    def wake(self, locks: Iterable[Path]) -> None:
        """Let the steps that are parked for these locks come up again."""
        self._woken.update((path, shared) for path in locks for shared in (False, True))

    def shuffle(self) -> None:
        """Choose at random from now on, so that machines stop fighting over the lowest id."""
        if not self._shuffled:
            self._shuffled = True
            for heap in self._heaps.values():
                heap[:] = sorted((random.random(), candidate) for _, candidate in heap)
        self._heaps = dict(random.sample(list(self._heaps.items()), len(self._heaps)))
        for line, waiting in self._parked.items():
            self._parked[line] = collections.deque(random.sample(list(waiting), len(waiting)))
