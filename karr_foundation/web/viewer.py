"""Shares one clone among all requests: one `Hub` for reading, one for writing, and one for each kind of fetch."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator

import flask

from ..errors import CloneBusy, KarrError, RemoteError, Warn
from ..execution.context import MachineContext
from ..execution.upkeep import health
from ..hub.hub import Hub
from ..operations.actor import Actor
from ..views.overview import HistoryCache, name_rows
from ..views.projects import Projects
from ..views.reviews import Desk
from . import freshness
from .fetcher import BRIEFLY, Fetched, Fetcher, Fetchers
from .freshness import Freshness

PULL_EVERY = 3
LONGEST_CHANGE = 25
"""A change gives up after this many seconds, which is well before a proxy does."""

_WORTH_A_WAIT = 8  # Seconds of age from which a page waits briefly for the fetch. An open page never gets there.
_MOST_FETCHERS, _MOST_LOGS = 200, 16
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
        self.fetchers, self.log_fetchers = Fetchers(_MOST_FETCHERS, self._twin), Fetchers(_MOST_LOGS, self._twin)
        self._has_remote = bool(machine.hub.remote_url)

    def warm_up(self) -> None:
        """Fill the caches for the first page."""
        with self.reading() as machine:
            name_rows(machine.hub, self.histories, time.time())

    def close(self) -> None:
        for closable in (self._puller, self.fetchers, self.log_fetchers, self._writer.hub):
            closable.close()

    def pull(self, *, at_once: bool = False) -> None:
        """Have the hub fetched for the present request, and note how old its view is.

        With `at_once`, even a view from seconds ago is renewed first, if the remote answers briefly.
        """
        if self._has_remote:
            hub = self._reader.hub
            last = (
                self._puller.ask(health.pull, every=0) if at_once else _asked(self._puller, health.pull, hub.pulled_at)
            )
            freshness.note(Freshness(hub.pulled_at or last.at, last.trouble))

    def pull_beside(self, key: Hashable, fetch: Callable[[Hub], None]) -> None:
        """Do the same for a further source of the page, such as the audit."""
        fetcher = self.fetchers.of(key)
        last = _asked(fetcher, fetch, fetcher.last.at)
        freshness.note(Freshness(last.at, last.trouble))

    @contextlib.contextmanager
    def reading(self) -> Iterator[MachineContext]:
        """Yield the machine with the clone's present view. A hub serves one thread at a time."""
        with self._reading:
            self._reader.hub.catch_up()
            yield self._reader

    @contextlib.contextmanager
    def letting_others_read(self) -> Iterator[None]:
        """Give up the turn for a block within `reading`, which may then wait for a fetch. It must not use the view."""
        self._reading.release()
        try:
            yield
        finally:
            self._reading.acquire()
        self._reader.hub.catch_up()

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
        patience, limit = self._writer.hub.repository.patience, time.monotonic() + LONGEST_CHANGE
        if not self._acting.acquire(timeout=LONGEST_CHANGE):
            raise KarrError(_NO_ANSWER)
        try:
            patience.cut_to(limit - time.monotonic())
            yield Actor(lambda: self._writer, warn, login=who)
        except CloneBusy:
            raise KarrError(_NO_ANSWER) from None
        except RemoteError as error:
            if time.monotonic() < limit or error.rejected:
                raise
            raise KarrError("the remote has not answered in time; the change may still have landed") from None
        finally:
            patience.restore()
            self._writer.forget()
            self._acting.release()

    def _twin(self) -> Hub:
        return self._reader.hub.twin(self._reader.warn)


def _asked(fetcher: Fetcher[None], fetch: Callable[[Hub], None], fetched_at: float | None) -> Fetched[None]:
    is_recent = abs(time.time() - (fetched_at or 0)) < _WORTH_A_WAIT
    return fetcher.ask(fetch, every=PULL_EVERY, wait=0 if is_recent else BRIEFLY)


def viewer() -> Viewer:
    """Return the viewer of the application that is serving this request."""
    found: Viewer = flask.current_app.extensions["viewer"]
    return found
