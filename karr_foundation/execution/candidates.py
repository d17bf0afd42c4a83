"""The order in which a tick considers ready steps. Each comes up once, unless the tick reopens it."""

import collections
import heapq
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..machine.locks import Resource
from ..model.chain import Chain
from ..model.progress import Progress
from ..model.step import order


class Candidate(NamedTuple):
    name: str
    chain: str | None
    step: str


# Shared steps queue apart from exclusive ones, or one that cannot have the lock would hold up those that can.
_Line = tuple[Path, bool]


class Candidates:
    """Rounds in id order, until a lost race shows that other machines would pick the same."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, Candidate]] = []
        self._ranks: dict[Candidate, Any] = {}
        self._offered: set[Candidate] = set()
        self._read: dict[str, tuple[Progress, int]] = {}
        self._parked: dict[_Line, collections.deque[Candidate]] = collections.defaultdict(collections.deque)
        self._woken: set[_Line] = set()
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
        self._woken = {line for line in self._woken if self._parked[line]}
        if self._woken:
            return min((self._parked[line] for line in self._woken), key=lambda queue: self._ranks[queue[0]]).popleft()
        return heapq.heappop(self._heap)[1] if self._heap else None

    def put_back(self, candidate: Candidate) -> None:
        heapq.heappush(self._heap, (random.random() if self._shuffled else self._ranks[candidate], candidate))

    def withdraw(self, candidate: Candidate) -> None:
        """It turned out not to be ready, so it was not considered, and may come again."""
        self._offered.discard(candidate)

    def reopen(self) -> None:
        """Let each step that is still ready, or ready again, come up once more."""
        queued = (candidate for queue in self._parked.values() for candidate in queue)
        self._offered = {*queued, *(candidate for _, candidate in self._heap)}
        self._read.clear()

    def park(self, candidate: Candidate, lock: Resource) -> None:
        """Hold it back until one of this tick's own steps gives up `lock`."""
        line = lock.path, lock.shared
        (self._parked[line].appendleft if line in self._woken else self._parked[line].append)(candidate)
        self._woken.discard(line)

    def wake(self, locks: Iterable[Path]) -> None:
        self._woken.update((path, shared) for path in locks for shared in (False, True))

    def shuffle(self) -> None:
        if not self._shuffled:
            self._shuffled = True
            self._heap = sorted((random.random(), candidate) for _, candidate in self._heap)
        for line, parked in self._parked.items():
            self._parked[line] = collections.deque(random.sample(list(parked), len(parked)))
