"""Keeps this tick's claims alive, from the claim until the result is recorded."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from ...errors import CloneBusy, KarrError, RemoteError, will_pass
from ...git import backoff
from ...hub import claims
from ...hub.hub import Hub
from ...machine.renewals import SharedRenewals
from ...machine.watchdog import Watchdog
from ...model.claims import Claimable
from ..context import MachineContext

_RENEWALS_PER_LEASE = 5


class Lease:
    """One claim that is being kept alive."""

    def __init__(self, token: str, subject: Claimable, claimed_at: float, watchdog: Watchdog | None) -> None:
        self.token = token
        self.subject = subject
        self.watchdog = watchdog
        self.renewed_at = claimed_at
        """When the last push that carried the claim began, on the monotonic clock."""
        self.stuck: str | None = None
        """Why the command cannot be ended, until a renewal has told the fleet."""
        self.superseded = False
        """Whether the last renewal found that the subject no longer runs under this claim."""


class LeaseKeeper:
    """Renews the claims of steps and of the coordinator's turn. One push serves all the ticks of a clone.

    It has its own thread and its own view of the hub, so nothing that holds up the tick, such as a slow board or a
    stalled terminal, can cost a lease.
    """

    def __init__(self, machine: MachineContext, tell_failure: Callable[[Exception], None]) -> None:
        self._failure: str | None = None
        self._machine, self._tell_failure = machine, tell_failure
        self._warnings: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()
        self._seconds = machine.lease
        self._interval = self._seconds / _RENEWALS_PER_LEASE
        self._hub: Hub = machine.hub.twin(self._warnings.put)
        self._shared = SharedRenewals(machine.state)
        self._leases: dict[str, Lease] = {}
        self._wake_at = math.inf
        self._failures = 0
        self._closed = False
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def hold(self, token: str, subject: Claimable, claimed_at: float, *, guarded: bool = False) -> Lease:
        """Start renewing a claim pushed at the monotonic time `claimed_at`. With `guarded`, it gets a watchdog."""
        if not self._thread:
            thread = threading.Thread(target=self._keep, daemon=True)
            thread.start()
            self._thread = thread
        lease = Lease(token, subject, claimed_at, Watchdog(self._seconds, claimed_at) if guarded else None)
        with self._changed:
            self._leases[token] = lease
            # Wait before sharing the claim with other ticks, so that a quick step ends first.
            self._wake_by(claimed_at + min(1, self._interval / 2))
        return lease

    def report_stuck(self, lease: Lease, why: str) -> None:
        """Tell the fleet at once, in the claim, that its command cannot be ended."""
        with self._changed:
            lease.stuck = why
            self._wake_by(0)

    def release_all_but(self, tokens: Collection[str]) -> None:
        """Stop renewing every claim that is not in `tokens`. The commands of those claims must have ended."""
        with self._changed:
            for token in [token for token in self._leases if token not in tokens]:
                if watchdog := self._leases.pop(token).watchdog:
                    watchdog.close()

    def take_failure(self) -> str | None:
        """Return, once, why a renewal has failed, unless that was an outage or concerned only the claims' own refs."""
        failure, self._failure = self._failure, None
        return failure

    def pass_on_warnings(self) -> None:
        """Report the queued warnings. The renewal thread must not do so, since a stalled terminal would block it."""
        while not self._warnings.empty():
            warning = self._warnings.get()
            if isinstance(warning, str):
                self._machine.warn(warning)
            else:
                self._tell_failure(warning)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()
        self.release_all_but(())
        self._hub.close()
        self.pass_on_warnings()

    def _wake_by(self, moment: float) -> None:
        with self._changed:
            if moment < self._wake_at:
                self._wake_at = moment
                self._changed.notify()

    def _keep(self) -> None:
        while leases := self._sleep():
            try:
                if self._is_due(leases):
                    with self._hub.alone(within=min(1, self._interval / 4)):
                        if self._is_due(leases):  # Another tick may have renewed ours while we waited for the lock.
                            self._renew(leases)
                self._failures = 0
                self._wake_by(min(lease.renewed_at for lease in leases) + self._interval)
            except CloneBusy:
                # The lock's timeout is short, so that we keep asking for renewals and see those of other ticks.
                self._wake_by(time.monotonic() + 0.01)
            except Exception as error:  # Even after a bug this thread must live, or every claim would run out.
                self._failed(error)

    def _sleep(self) -> list[Lease]:
        """Sleep until the leases need attention, and return them. Returns an empty list once the keeper is closed."""
        with self._changed:
            while not self._closed:
                if (left := self._wake_at - time.monotonic()) > 0:
                    self._changed.wait(min(left, 3600))
                    continue
                self._wake_at = math.inf
                if self._leases:
                    return list(self._leases.values())
            return []

    def _is_due(self, leases: Sequence[Lease]) -> bool:
        """Ask the clone's other ticks to renew these claims, read their renewals, and say if we must renew too."""
        with contextlib.suppress(OSError):  # With a full disk, each tick renews only its own claims.
            self._take_in(self._shared.post({lease.token: lease.subject for lease in leases}, 2 * self._interval))
        return any(lease.stuck or time.monotonic() >= lease.renewed_at + self._interval for lease in leases)

    def _renew(self, leases: Sequence[Lease]) -> None:
        began, held = time.monotonic(), {lease.token: lease.subject for lease in leases}
        with contextlib.suppress(OSError):
            held |= self._shared.wanted()
        stuck = {lease.token: lease.stuck for lease in leases if lease.stuck}
        renewed = claims.renew(self._hub, held, stuck)
        self._take_in(dict.fromkeys(renewed, began))
        if renewed:
            self._machine.trouble.pushed()
        for lease in leases:
            lease.superseded = lease.token not in renewed
            if lease.token in stuck:
                lease.stuck = None
            if lease.superseded:
                lease.renewed_at = began  # Retry it with the next renewal, but do not extend its watchdog's deadline.
                self._machine.wakeup.wake()
        with contextlib.suppress(OSError):
            self._shared.note_renewed(renewed, began)

    def _take_in(self, renewals: Mapping[str, float]) -> None:
        with self._changed:
            for token, began in renewals.items():
                if (lease := self._leases.get(token)) and began > lease.renewed_at:
                    lease.renewed_at = began
                    if lease.watchdog:
                        lease.watchdog.renew(began)

    def _failed(self, error: Exception) -> None:
        reason = str(error) if isinstance(error, (KarrError, OSError)) else repr(error)
        self._failures += 1
        pause = backoff.pause(self._failures, first=min(1, self._seconds / 20), longest=min(30, self._seconds / 10))
        self._wake_by(time.monotonic() + pause)
        self._warnings.put(error if will_pass(error) else reason)
        if not (will_pass(error) or (isinstance(error, RemoteError) and error.by_ref)):
            self._failure = self._failure or reason
