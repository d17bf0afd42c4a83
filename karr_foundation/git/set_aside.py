"""Remembers what has failed by itself, so that it is tried again later and holds up nothing else meanwhile."""

import time
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from . import backoff

K = TypeVar("K", bound=Hashable)

# A refusal takes many round trips. On a slow connection, tries that follow each other closely would leave no time for
# other work. So a pause is at least this many times as long as the try before it, up to a minute.
_PAUSE_PER_TRY = 5


class Setback(NamedTuple):
    """Says why one thing is set aside, and when to try it again."""

    why: str
    since: float
    """When it first failed, in epoch seconds."""
    failures: int = 0
    retry_at: float = 0
    """This is on the monotonic clock."""


class SetAside(Generic[K]):
    """Holds the things whose last try has failed. Each waits for a pause that doubles from a second to a minute."""

    def __init__(self) -> None:
        self.setbacks: dict[K, Setback] = {}

    def add(self, key: K, why: str, began: float) -> None:
        """Note the failure of a try that `began` then, on the monotonic clock.

        The first message is kept, since a hook may word each refusal differently.
        """
        last = self.setbacks.get(key) or Setback(why, time.time())
        now = time.monotonic()
        retry_at = now + max(backoff.outage_pause(last.failures + 1), min(60, _PAUSE_PER_TRY * (now - began)))
        self.setbacks[key] = Setback(last.why if last.failures else why, last.since, last.failures + 1, retry_at)

    def remove(self, key: K) -> None:
        self.setbacks.pop(key, None)

    def wait(self, key: K) -> float:
        """Return the seconds until the thing may be tried again, which is 0 if it may be tried now."""
        return max(0, self.setbacks[key].retry_at - time.monotonic()) if key in self.setbacks else 0
