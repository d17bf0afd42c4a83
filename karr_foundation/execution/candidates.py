"""The order in which a tick considers ready steps. Each comes up once."""

import collections
import heapq
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..model.chain import Chain
from ..model.progress import Progress
from ..model.step import order


class Candidate(NamedTuple):
    name: str
    chain: str | None
    step: str


class Candidates:
    """Rounds in id order, until a lost race shows that other machines would pick the same."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, Candidate]] = []
        self._ranks: dict[Candidate, Any] = {}
        self._offered: set[Candidate] = set()
        self._read: dict[str, tuple[Progress, int]] = {}
        self._parked: dict[Path, collections.deque[Candidate]] = collections.defaultdict(collections.deque)
        self._woken: set[Path] = set()
        self._round = 0
        self._shuffled = False

    def feed(self, chain: Chain) -> None:
        """Take in the steps that have become ready since the last call."""
        progress, position = self._read.get(chain.name, (None, 0))
        arrivals = chain.progress.arrivals[position:] if progress is chain.progress else chain.progress.ready
        self._read[chain.name] = chain.progress, len(chain.progress.arrivals)
        self._round += 1
        for step_id in arrivals:
            candidate = Candidate(chain.name, chain.id, step_id)
            if candidate not in self._offered:
                self._offered.add(candidate)
                self._ranks[candidate] = self._round, order(step_id)
                self.put_back(candidate)

    def suspend(self, name: str) -> None:
        """The chain may not be worked on now; the next `feed` starts afresh."""
        self._read.pop(name, None)

    def pop(self) -> Candidate | None:
        for path in list(self._woken):
            if self._parked[path]:
                return self._parked[path].popleft()
            self._woken.discard(path)
        return heapq.heappop(self._heap)[1] if self._heap else None

    def put_back(self, candidate: Candidate) -> None:
        heapq.heappush(self._heap, (random.random() if self._shuffled else self._ranks[candidate], candidate))

    def withdraw(self, candidate: Candidate) -> None:
        """It turned out not to be ready, so it was not considered, and may come again."""
        self._offered.discard(candidate)

    def park(self, candidate: Candidate, lock: Path) -> None:
        """Hold it back until one of this tick's own steps gives up `lock`."""
        (self._parked[lock].appendleft if lock in self._woken else self._parked[lock].append)(candidate)
        self._woken.discard(lock)

    def wake(self, locks: Iterable[Path]) -> None:
        self._woken.update(locks)

    def shuffle(self) -> None:
        if not self._shuffled:
            self._shuffled = True
            self._heap = sorted((random.random(), candidate) for _, candidate in self._heap)
        for path, parked in self._parked.items():
            self._parked[path] = collections.deque(random.sample(list(parked), len(parked)))
