"""Runs one kind of fetch in the background, so that a remote which hangs holds up no page."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from ..errors import KarrError
from ..git import backoff
from ..hub.hub import Hub

T = TypeVar("T")

BRIEFLY = 2
"""A page waits for a fetch only within this many seconds of that fetch's start."""


@dataclasses.dataclass(frozen=True)
class Fetched(Generic[T]):
    """The result of the last fetch that has worked, and what has happened since."""

    value: T | None = None
    at: float | None = None
    """The epoch time at which that fetch began."""
    trouble: str | None = None
    is_under_way: bool = False


class Fetcher(Generic[T]):
    """Fetches when a request asks, and one fetch at a time. So a page that nobody has open costs the remote nothing."""

    def __init__(self, hub: Hub) -> None:
        """The `hub` is for this object alone. A fetch that reads its refs must first renew its view."""
        self.last: Fetched[T] = Fetched()
        self._hub, self._lock = hub, threading.Lock()
        self._thread: threading.Thread | None = None
        self._began = self._retry_at = -math.inf
        self._failures = 0

    def ask(self, fetch: Callable[[Hub], T], *, every: float, wait: float = BRIEFLY) -> Fetched[T]:
        """Begin a fetch if the last began `every` seconds ago or more, and return the latest after the `wait`."""
        with self._lock:
            now, last = time.monotonic(), self.last
            is_due = now >= self._retry_at if last.trouble else now - self._began >= every
            if is_due and not last.is_under_way:
                self._began, self.last = now, dataclasses.replace(last, is_under_way=True)
                self._thread = threading.Thread(target=self._run, args=(fetch,), daemon=True)
                self._thread.start()
            thread, left = self._thread, self._began + wait - now
        if thread:
            thread.join(max(0, left))
        return self.last

    def close(self) -> None:
        self._hub.repository.hurry(0)
        if self._thread:
            self._thread.join(BRIEFLY)

    def _run(self, fetch: Callable[[Hub], T]) -> None:
        began = time.time()
        result = dataclasses.replace(self.last, trouble="the server has failed; its output says why")
        try:
            result = Fetched(fetch(self._hub), began)
        except (KarrError, OSError) as error:
            result = dataclasses.replace(result, trouble=str(error))
        finally:
            self._hub.close()
            self._failures = self._failures + 1 if result.trouble else 0
            self._retry_at = time.monotonic() + max(BRIEFLY, backoff.outage_pause(self._failures) / 4)
            self.last = dataclasses.replace(result, is_under_way=False)


class Fetchers:
    """Keeps the fetchers that were last asked for, and any that is under way, so that none is begun twice."""

    def __init__(self, most: int, new_hub: Callable[[], Hub]) -> None:
        self._most, self._new_hub, self._lock = most, new_hub, threading.Lock()
        self._by_key: dict[Hashable, Fetcher[Any]] = {}

    def of(self, key: Hashable) -> Fetcher[Any]:
        """Return the fetcher that all requests share for one thing."""
        with self._lock:
            found = self._by_key.pop(key) if key in self._by_key else Fetcher[Any](self._new_hub())
            self._by_key[key] = found
            for oldest in list(self._by_key)[: -self._most]:
                if not self._by_key[oldest].last.is_under_way:
                    del self._by_key[oldest]
            return found

    def close(self) -> None:
        with self._lock:
            for fetcher in self._by_key.values():
                fetcher.close()
