"""Shares one clone among all requests: one `Hub` for reading, one for writing, and a thread that pulls."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import flask

from ..errors import KarrError
from ..execution.context import MachineContext
from ..git import backoff
from ..operations.actor import Actor
from ..views.overview import HistoryCache, name_rows

PULL_EVERY = 3
_WATCHED_FOR = 30  # Fetching stops after this many seconds without a request.


class Freshness(NamedTuple):
    """How old the view is."""

    pulled_at: float | None
    trouble: str | None = None


class Viewer:
    """Pages never wait for the remote, and however many are open, one thread does all the fetching."""

    def __init__(self, machine: MachineContext) -> None:
        self.freshness = Freshness(None)
        self.histories = HistoryCache(machine.hub)
        """Use this only while `reading`."""
        self._reader, self._reading = machine, threading.Lock()
        self._writer, self._acting = MachineContext(machine.hub.twin(machine.warn), machine.config), threading.Lock()
        self._puller = machine.hub.twin(machine.warn)
        self._asked_at = time.monotonic()
        self._is_watched, self._is_closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, daemon=True)

    def start(self) -> None:
        """Warm the caches for the first page, and start the thread that fetches."""
        with self.reading() as machine:
            name_rows(machine.hub, self.histories, time.time())
        self._thread.start()

    def close(self) -> None:
        self._puller.repository.patience.cut_to(0)
        self._is_closed.set()
        self._is_watched.set()
        if self._thread.is_alive():
            self._thread.join()
        self._puller.close()
        self._writer.hub.close()

    @contextlib.contextmanager
    def reading(self) -> Iterator[MachineContext]:
        """Yield the machine with the clone's present view. A hub serves one thread at a time."""
        self._asked_at = time.monotonic()
        self._is_watched.set()
        with self._reading:
            self._reader.hub.catch_up()
            yield self._reader

    @contextlib.contextmanager
    def acting(self, who: str | None) -> Iterator[Actor]:
        """Yield the actor for one change, which is recorded as made by `who`, or else by git's user."""
        with self._acting:
            try:
                yield Actor(lambda: self._writer, self._writer.warn, login=who)
            finally:
                self._writer.forget()

    def _keep_fresh(self) -> None:
        failures = 0
        while not self._is_closed.is_set() and self._is_watched.wait() and not self._is_closed.is_set():
            try:
                self._puller.pull()
                self.freshness, failures = Freshness(time.time()), 0
            except (KarrError, OSError) as error:
                self.freshness, failures = self.freshness._replace(trouble=str(error)), failures + 1
            self._is_closed.wait(max(PULL_EVERY, backoff.outage_pause(failures) / 4))
            if time.monotonic() - self._asked_at > _WATCHED_FOR:
                self._is_watched.clear()


def viewer() -> Viewer:
    """Return the viewer of the application that is serving this request."""
    found: Viewer = flask.current_app.extensions["viewer"]
    return found
