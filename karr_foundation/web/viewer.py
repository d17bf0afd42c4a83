"""Shares one clone among all requests: one `Hub` for reading, one for writing, and one for each kind of fetch."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import flask

from ..errors import CloneBusy, KarrError, Warn
from ..execution.context import MachineContext
from ..execution.upkeep import health
from ..hub.hub import Hub
from ..operations.actor import Actor
from ..recent import Recent
from ..views.overview import HistoryCache, name_rows
from ..views.projects import Projects
from ..views.reviews import Desk
from . import freshness
from .fetcher import BRIEFLY, Fetcher
from .freshness import Freshness

PULL_EVERY = 3
LONGEST_CHANGE = 25
"""A change gives up after this many seconds, which is well before a proxy does."""

_WORTH_A_WAIT = 8  # Seconds of age from which a page waits briefly for the fetch. An open page never gets there.
_MOST_FETCHERS, _MOST_LOGS = 200, 8
_NO_ANSWER = "the remote does not answer, so nothing was changed; try again"


class Viewer:
    """Gives each request the clone. No page waits for the remote for more than a moment."""

    def __init__(self, machine: MachineContext) -> None:
        self.histories = HistoryCache(machine.hub)
        """Use this only while `reading`."""
        self.config = machine.config
        self._reader, self._reading = machine, threading.Lock()
        self._writer, self._acting = MachineContext(self._twin(), machine.config), threading.Lock()
        self._puller: Fetcher[None] = Fetcher(self._twin())
        self._fetchers: Recent[Hashable, Fetcher[Any]] = Recent(_MOST_FETCHERS)
        self._log_fetchers: Recent[Hashable, Fetcher[Any]] = Recent(_MOST_LOGS)
        self._finding = threading.Lock()
        self._has_remote = bool(machine.hub.remote_url)

    def warm_up(self) -> None:
        """Fill the caches for the first page."""
        with self.reading() as machine:
            name_rows(machine.hub, self.histories, time.time())

    def close(self) -> None:
        for fetcher in (self._puller, *self._fetchers.values(), *self._log_fetchers.values()):
            fetcher.close()
        self._writer.hub.close()

    def pull(self) -> None:
        """Have the hub fetched for the present request, and note how old its view is."""
        if self._has_remote:
            hub = self._reader.hub
            is_recent = abs(time.time() - (hub.pulled_at or 0)) < _WORTH_A_WAIT
            last = self._puller.ask(health.pull, every=PULL_EVERY, wait=0 if is_recent else BRIEFLY)
            freshness.note(Freshness(hub.pulled_at or last.at, last.trouble))

    def pull_beside(self, key: Hashable, fetch: Callable[[Hub], None]) -> None:
        """Do the same for a further source of the page, such as the audit."""
        fetcher = self.fetcher(key)
        is_recent = abs(time.time() - (fetcher.last.at or 0)) < _WORTH_A_WAIT
        last = fetcher.ask(fetch, every=PULL_EVERY, wait=0 if is_recent else BRIEFLY)
        freshness.note(Freshness(last.at, last.trouble))

    def fetcher(self, key: Hashable, *, is_log: bool = False) -> Fetcher[Any]:
        """Return the fetcher that all requests share for one thing. Few are kept for logs, since those are large."""
        kept = self._log_fetchers if is_log else self._fetchers
        with self._finding:
            kept.add({key: (found := kept.get(key) or Fetcher(self._twin()))})
        return found

    @contextlib.contextmanager
    def reading(self) -> Iterator[MachineContext]:
        """Yield the machine with the clone's present view. A hub serves one thread at a time."""
        with self._reading:
            self._reader.hub.catch_up()
            yield self._reader

    @contextlib.contextmanager
    def reading_apart(self) -> Iterator[Hub]:
        """Yield a hub for this request alone, for slow reading that must hold up no other page."""
        with contextlib.closing(self._twin()) as hub:
            hub.reload()
            yield hub

    @contextlib.contextmanager
    def desk(self, hub: Hub, *, pulls: bool = False) -> Iterator[Desk]:
        """Yield the boards that this machine has. Only a fetcher may use a desk that `pulls`."""
        with contextlib.closing(Projects(self.config, hub.directory, hub.warn)) as projects:
            yield Desk(projects, lambda: hub, hub.warn, pulls=pulls)

    @contextlib.contextmanager
    def acting(self, who: str | None, warn: Warn) -> Iterator[Actor]:
        """Yield the actor for one change, which is recorded as made by `who`, or else by git's user."""
        patience = self._writer.hub.repository.patience
        if not self._acting.acquire(timeout=LONGEST_CHANGE):
            raise KarrError(_NO_ANSWER)
        try:
            patience.cut_to(LONGEST_CHANGE)
            yield Actor(lambda: self._writer, warn, login=who)
        except CloneBusy:
            raise KarrError(_NO_ANSWER) from None
        finally:
            patience.restore()
            self._writer.forget()
            self._acting.release()

    def _twin(self) -> Hub:
        return self._reader.hub.twin(self._reader.warn)


def viewer() -> Viewer:
    """Return the viewer of the application that is serving this request."""
    found: Viewer = flask.current_app.extensions["viewer"]
    return found
