"""Reads a step's secrets on a thread, so that a vault which hangs holds up no other own job."""

import concurrent.futures
import threading
import time
from collections.abc import Callable

from ..remote_watch import NoAnswerYet

_PATIENCE = 0.5  # Seconds for which the scheduler waits, before it goes on with other steps.
_FRESH_FOR = 10

Values = dict[str, bytes]


class SlowSecrets:
    """Holds the readings that are under way, one for each set of names. Only the scheduler's thread may call it."""

    def __init__(self) -> None:
        self._readings: dict[frozenset[str], concurrent.futures.Future[tuple[Values, float]]] = {}

    def values(self, names: frozenset[str], read: Callable[[], Values]) -> Values:
        """Return what `read` gives, or raise NoAnswerYet while it takes long. A later call then gets its result."""
        reading = self._readings.pop(names, None)
        if reading is None or _is_stale(reading):
            reading = concurrent.futures.Future()
            threading.Thread(target=_fulfil, args=(reading, read), daemon=True).start()
            concurrent.futures.wait([reading], _PATIENCE)
        if not reading.done():
            self._readings[names] = reading
            raise NoAnswerYet(f"it waits for the secret {', '.join(sorted(names))}")
        return reading.result()[0]


def _is_stale(reading: concurrent.futures.Future[tuple[Values, float]]) -> bool:
    return reading.done() and not reading.exception() and time.monotonic() - reading.result()[1] > _FRESH_FOR


def _fulfil(reading: concurrent.futures.Future[tuple[Values, float]], read: Callable[[], Values]) -> None:
    try:
        reading.set_result((read(), time.monotonic()))
    except Exception as error:  # The scheduler's thread raises it.
        reading.set_exception(error)
