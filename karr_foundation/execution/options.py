"""What the caller of a tick may choose, and what a worker adds to it."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from ..errors import Warn


class WorkerHooks(Protocol):
    """What a worker adds to each of its ticks, which may last for as long as steps overlap."""

    def before_pull(self) -> None:
        """Note that a pull begins, which satisfies every request so far to look at the hub."""

    def after_pull(self) -> None:
        """Do what must not wait for the tick's end."""

    def pause(self, ours: Collection[str]) -> float:
        """Return the seconds from the last pull to the next, given the tokens of the steps that run here."""

    def failed(self, error: Exception) -> None:
        """Report a failure that does not end the tick."""


class TickOptions(NamedTuple):
    """What the caller of a tick may choose."""

    name: str | None = None
    """The one chain to work on, or None for every chain of the hub."""
    jobs: int = 1
    seconds: float = math.inf
    """For how long new steps are claimed."""
    echo: bool = False
    """Whether the output of commands is reported as it comes."""
    persistent: bool = False
    """Whether deferred steps come up again while others run, so that a long step holds up no retry or answer."""
    worker: WorkerHooks | None = None
    is_over: Callable[[], bool] = lambda: False
    """Once this is true, nothing further is claimed. Unlike `seconds`, it can hold for a series of ticks."""
    per_chain: bool = False
    """Whether the tick runs only one step of each chain at a time, and one ticket step."""

    def failure_report(self, warn: Warn) -> Callable[[Exception], None]:
        """Return the function that reports a failure. A worker reports a lasting outage only once."""
        return self.worker.failed if self.worker else lambda error: warn(str(error))
