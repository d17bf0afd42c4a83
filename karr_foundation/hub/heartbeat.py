"""Writes a worker's own machine record."""

import random
import time
from collections.abc import Sequence

from ..git.namespace import Rider
from ..model import machines as rules
from ..model import own_summary
from ..model.declines import Decline
from ..model.machines import MachineRecord
from ..model.record import replace
from .hub import Hub
from .machines import record_writes

_DECLINES_EVERY = 10  # A change of the declines gets a push of its own at most this often.


class Heartbeat:
    """Keeps one worker's record up to date. Where possible, the write joins a push that is made anyway."""

    def __init__(self, hub: Hub, own: MachineRecord) -> None:
        self.own = own
        """What the worker has to say of itself. A change is published with the next beat."""
        self.declines: Sequence[Decline] = ()
        """The work that the worker is passing over now."""
        self.summaries: own_summary.Summaries = {}
        """How the jobs stand that the worker runs by itself."""
        self._phase = random.random()
        self._refs = hub.refs
        self._machines = hub.machines
        self._written: tuple[MachineRecord, float] | None = None

    def due_at(self) -> float:
        """Return when the next beat is due, on the monotonic clock."""
        stored, now = self._machines.find(self.own.name), time.time()
        if not (self._written and self._written[0] == self.own and stored and stored.seen):
            return 0
        is_news = stored.clone != self.own.clone and not stored.has_rival(now)
        is_news = is_news or (stored.clone == self.own.clone and own_summary.has_news(stored.summaries, self.summaries))
        if self._declines_are_news(stored):
            return 0 if is_news else self._written[1] + min(_DECLINES_EVERY, self.own.heartbeat)
        return 0 if is_news else self._regular_beat_after(self._written[1])

    def beat(self, rider: Rider | None = None) -> None:
        """Publish the record if that is due, and the `rider` with it."""

        def write() -> None:
            if writes := self.writes(early=False):
                self._refs.publish(writes, witnesses=writes, rider=rider)
                self.landed()

        if time.monotonic() >= self.due_at():
            self._refs.decide(write, pull=False)

    def writes(self, *, early: bool) -> dict[str, bytes]:
        """Return the write that renews the record if that is due, or with `early` if it is half due."""
        if early and self.summaries:  # The results behind the summaries go along with `beat` alone.
            return {}
        stored = self._machines.find(self.own.name)
        has_changed = early and stored is not None and stored.declined() != list(self.declines)
        if not has_changed and time.monotonic() < self.due_at() - early * self.own.heartbeat / 2:
            return {}
        own = replace(self.own, declines=tuple(decline.fields for decline in self.declines))
        own = replace(own, own_jobs={name: summary.fields for name, summary in self.summaries.items()})
        overwritten = bool(self._written and stored and stored.clone not in (None, self.own.clone))
        return record_writes(rules.renewed(own, stored, time.time(), overwritten=overwritten))

    def make_due(self) -> None:
        """Have the next `beat` publish the record, whether or not it has news."""
        self._written = None

    def landed(self) -> None:
        """Note that the write last returned by `writes` has reached the remote."""
        self._written = self.own, time.monotonic()

    def _regular_beat_after(self, last: float) -> float:
        """Return when the next beat is due without news.

        Machines that run the same job have news at the same moment. Each keeps a phase of its own, or they would go on
        pushing together.
        """
        every = self.own.heartbeat
        return last + every - ((last - self._phase * every) % every if self.summaries else 0)

    def _declines_are_news(self, stored: MachineRecord) -> bool:
        """Say whether the stored declines would mislead. One for a step that has been taken since misleads nobody."""
        said = stored.declined()
        return any(one not in said for one in self.declines) or any(
            one not in self.declines and one.chain is None for one in said
        )
