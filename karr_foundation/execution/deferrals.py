"""Remembers the ready steps that this machine has passed over, for as long as they stay ready."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from ..hub.hub import Hub
from ..machine.locks import Resource
from ..model.chain import Chain
from ..model.step import Step, StepAddress


class Deferred(NamedTuple):
    """Says why this machine has passed one step over."""

    chain: str | None
    why: str
    topic: str
    """Deferrals with one topic have one cause, though `why` may hold a countdown."""
    lock: Resource | None
    """The lock that somebody else holds, if that is the cause."""
    since: float
    noticed_at: float
    """The same moment as `since`, on the monotonic clock."""


class Deferrals:
    """Outlives a worker's ticks, so that the worker knows for how long it has passed each step over."""

    def __init__(self) -> None:
        self._steps: dict[StepAddress, Deferred] = {}

    def note(self, chain: Chain, step: Step, why: str, topic: str | None = None, lock: Resource | None = None) -> None:
        address, topic = StepAddress(chain.name, step.id), topic or why
        if not ((last := self.find(chain, step)) and last.topic == topic):
            self._steps[address] = Deferred(chain.id, why, topic, lock, time.time(), time.monotonic())

    def forget(self, chain: Chain, step: Step) -> None:
        self._steps.pop(StepAddress(chain.name, step.id), None)

    def find(self, chain: Chain, step: Step) -> Deferred | None:
        found = self._steps.get(StepAddress(chain.name, step.id))
        return found if found and found.chain == chain.id else None

    def current(self, hub: Hub) -> Iterator[tuple[Chain, Step, Deferred]]:
        """Yield the steps that are still ready, and forget the others."""
        chains = {name: hub.live_chain(name) for name in {address.name for address in self._steps}}
        for address, deferred in list(self._steps.items()):
            if (chain := chains[address.name]) and chain.id == deferred.chain and address.step in chain.progress.ready:
                yield chain, chain.steps[address.step], deferred
            else:
                del self._steps[address]
