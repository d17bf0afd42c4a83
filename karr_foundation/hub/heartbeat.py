"""Writes a worker's own machine record."""

import time
from collections.abc import Sequence

from ..model import machines as rules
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
        self._refs = hub.refs
        self._machines = hub.machines
        self._written: tuple[MachineRecord, float] | None = None

    def due_at(self) -> float:
        """Return when the next beat is due, on the monotonic clock."""
        stored, now = self._machines.find(self.own.name), time.time()
        if not (self._written and self._written[0] == self.own and stored and stored.seen):
            return 0
        is_news = stored.clone != self.own.clone and not stored.has_rival(now)
        if self._declines_are_news(stored):
            return 0 if is_news else self._written[1] + min(_DECLINES_EVERY, self.own.heartbeat)
        return 0 if is_news else self._written[1] + self.own.heartbeat

    def beat(self) -> None:
        """Publish the record if that is due."""

        def write() -> None:
            if writes := self.writes(early=False):
                self._refs.publish(writes, witnesses=writes)
                self.landed()

        if time.monotonic() >= self.due_at():
            self._refs.decide(write, pull=False)

    def writes(self, *, early: bool) -> dict[str, bytes]:
        """Return the write that renews the record if that is due, or with `early` if it is half due."""
        stored = self._machines.find(self.own.name)
        has_changed = early and stored is not None and stored.declined() != list(self.declines)
        if not has_changed and time.monotonic() < self.due_at() - early * self.own.heartbeat / 2:
            return {}
        own = replace(self.own, declines=tuple(decline.fields for decline in self.declines))
        overwritten = bool(self._written and stored and stored.clone not in (None, self.own.clone))
        return record_writes(rules.renewed(own, stored, time.time(), overwritten=overwritten))

    def landed(self) -> None:
        """Note that the write last returned by `writes` has reached the remote."""
        self._written = self.own, time.monotonic()

    def _declines_are_news(self, stored: MachineRecord) -> bool:
        """Say whether the stored declines would mislead. One for a step that has been taken since misleads nobody."""
        said = stored.declined()
        return any(one not in said for one in self.declines) or any(
            one not in self.declines and one.chain is None for one in said
        )
