"""A cache of bounded size, for a process that lives for months."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Remembers the newest `size` entries, or all of the newest batch if that is larger. Threads may share one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[K, V] = OrderedDict()
        self._lock = threading.RLock()

    def add(self, batch: Mapping[K, V]) -> None:
        with self._lock:
            for key, value in batch.items():
                self._entries[key] = value
                self._entries.move_to_end(key)
            while len(self._entries) > max(self._size, len(batch)):
                self._entries.popitem(last=False)

    def get(self, key: K) -> V | None:
        return self._entries.get(key)

    def keys(self) -> list[K]:
        """Return the keys, oldest first."""
        with self._lock:
            return list(self._entries)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def __contains__(self, key: K) -> bool:
        return key in self._entries
