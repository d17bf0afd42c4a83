"""Writes a worker's own machine record."""

import time

from ..model import machines as rules
from ..model.machines import MachineRecord
from .hub import Hub
from .machines import record_writes


class Heartbeat:
    """Keeps one worker's record up to date. Where possible, the write joins a push that is made anyway."""

    def __init__(self, hub: Hub, own: MachineRecord) -> None:
        self.own = own
        """What the worker has to say of itself. A change is published with the next beat."""
        self._refs = hub.refs
        self._machines = hub.machines
        self._written: tuple[MachineRecord, float] | None = None

    def due_at(self) -> float:
        """Return when the next beat is due, on the monotonic clock."""
        stored, now = self._machines.find(self.own.name), time.time()
        if not (self._written and self._written[0] == self.own and stored and stored.seen):
            return 0
        is_news = stored.clone != self.own.clone and not stored.has_rival(now)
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
        if time.monotonic() < self.due_at() - early * self.own.heartbeat / 2:
            return {}
        stored = self._machines.find(self.own.name)
        overwritten = bool(self._written and stored and stored.clone not in (None, self.own.clone))
        return record_writes(rules.renewed(self.own, stored, time.time(), overwritten=overwritten))

    def landed(self) -> None:
        """Note that the write last returned by `writes` has reached the remote."""
        self._written = self.own, time.monotonic()
