"""What a tick tells its caller, and how its caller tells it to stop."""

import contextlib
import queue
from collections.abc import Callable
from typing import NamedTuple

from ..model.step import Step


class Event(NamedTuple):
    kind: str
    """About a step: running, done, failed, stale, requeued, left pending, skipped, declined, output; in a dry
    run, words that start with "would". Otherwise: summary, progress, planner."""
    text: str
    name: str = ""
    step: Step | None = None


Report = Callable[[Event], None]


class Alarm:
    """Wakes a tick that waits. Safe to use from a signal handler and from any thread."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._rings.get(timeout=max(0, seconds))
            while True:
                self._rings.get_nowait()
