"""Writes to the terminal from a thread of its own, so that a reader who stalls holds up no tick."""

import queue
import threading
from collections.abc import Callable

_MOST_WAITING = 20_000


class Outbox:
    """Runs writes in the order in which they were posted. `Terminal` uses one while a tick runs."""

    def __init__(self) -> None:
        self._writes: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    @property
    def is_full(self) -> bool:
        """Whether the queue is so long that callers should drop optional output."""
        return self._writes.qsize() >= _MOST_WAITING

    def post(self, write: Callable[[], None]) -> None:
        self._writes.put(write)

    def close(self, give_up: Callable[[], bool]) -> bool:
        """Flush the queue, waiting at most one more second once `give_up` is true. Returns whether it emptied."""
        self._writes.put(None)
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.1)
        self._thread.join(1)
        return not self._thread.is_alive()

    def _drain(self) -> None:
        while write := self._writes.get():
            write()
