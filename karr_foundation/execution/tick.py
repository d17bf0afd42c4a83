"""One tick: pull, then claim, run and record steps until nothing more can be done here."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import GitError, KarrError, LostRace, RemoteError
from ..model import attempt
from ..model.chain import Chain
from .candidates import Candidates
from .crew import Crew, Pick
from .events import Alarm, Event, Report
from .ledger import Ledger, Move
from .picking import Picker
from .recovery import Recovery
from .site import Site

RENEWALS_PER_LEASE = 5

_LOCKED_REFS = 3  # Decisions that may fail on a locked ref before the tick stops claiming.


class Options(NamedTuple):
    name: str | None = None
    """None for every chain of the hub."""
    jobs: int = 1
    seconds: float = math.inf
    """For how long new steps are claimed."""
    echo: bool = False


class Tick:
    """All git work happens in the calling thread; each command is followed by a thread of its own."""

    def __init__(self, site: Site, options: Options, alarm: Alarm, report: Report, on_pull: Callable[[], None]) -> None:
        self.ledger = Ledger(site, report)
        self.recovery = Recovery(site, self.ledger)
        self.trouble: str | None = None
        """Why the tick stopped claiming."""
        self._candidates = Candidates()
        self._crew = Crew(site, self.recovery.journal, self._candidates, alarm, report if options.echo else None)
        self.picker = Picker(site, self._candidates, self._crew, self.ledger)
        self._site, self._hub, self._options = site, site.hub, options
        self._alarm, self._report, self._on_pull = alarm, report, on_pull
        self._claim_until = time.monotonic() + options.seconds
        self._pulled_at = self._active_at = time.monotonic()
        self._renew_at = math.inf
        self._resend_at = 0.0
        self._push_seconds = 0.0
        self._fresh = False
        self._locked_refs = 0
        self._silent: list[Move] = []

    def chains(self) -> list[Chain]:
        return [self._hub.chain(name) for name in self._hub.names() if self._options.name in (None, name)]

    def run(self) -> None:
        """Raises only if the first pull fails. The last results are left for `Ledger.close` to push."""
        self.recovery.adopt()
        self._hub.refs.pull()
        self._site.boards.meanwhile = lambda: self._lease_due() and self._send()
        try:
            self._guarded(self._review)
            while self._turn():
                pass
        finally:
            self._crew.abandon()
        if not self._guarded(lambda: self.recovery.account((), pulled=False)):
            self._site.warn("results could not be stored in the hub; the next tick here takes them from its journal")

    def _turn(self) -> bool:
        """Returns whether there is more to do. A clone that cannot be read or written ends no running step."""
        try:
            return self._advance()
        except (GitError, OSError) as error:
            self._give_up(str(error))
        if self._crew.running:
            self._alarm.wait(0.25)
        return bool(self._crew.running)

    def _advance(self) -> bool:
        self._crew.linger(min(0.25, self._push_seconds / 4))
        if self._crew.collect():
            self._fresh, self._active_at = False, time.monotonic()
            self._guarded(lambda: self.recovery.account(self._crew.running, pulled=False))
        if self.picker.wants_pull or (self._crew.running and time.monotonic() >= self._next_pull()):
            self._pull()
        self._hub.refs.catch_up()
        self._crew.stop_unwanted()
        picks = self._pick()
        if picks or self._silent:
            self._decide(picks)
        elif self.picker.wants_pull or (self._claiming() and self._lease_due() and self._send()):
            pass
        elif self._crew.running:
            self._send()
            self._wait()
        elif self._fresh or not self._claiming():
            return False
        else:
            self._pull()
        return True

    def _claiming(self) -> bool:
        return not (self.trouble or self._alarm.signal) and time.monotonic() < self._claim_until

    def _lease_due(self) -> bool:
        return bool(self._crew.running) and time.monotonic() >= self._renew_at

    def _pick(self) -> list[Pick]:
        slots = self._options.jobs - len(self._crew.running) if self._claiming() else 0
        return self.picker.pick(
            self.chains(), slots, fresh=self._fresh, hurried=lambda: self._lease_due() or not self._claiming()
        )

    def _next_pull(self) -> float:
        """While steps run, look for cancels and newly ready steps: often at first, later twice a minute."""
        pause = max(2, (self._pulled_at - self._active_at) / 4)
        return min(self._pulled_at + 30, max(self._pulled_at, self._active_at) + pause)

    def _pull(self) -> None:
        def pull() -> None:
            if not self._alarm.signal:
                self._hub.refs.pull()
                self._review()

        self._guarded(pull)
        self._pulled_at, self.picker.wants_pull = time.monotonic(), False

    def _review(self) -> None:
        """After each pull."""
        if torn := [chain.name for chain in self.chains() if chain.header and chain.fault]:
            self._hub.pull(*torn)
        self._fresh, self._pulled_at = True, time.monotonic()
        self.recovery.adopt()
        self.recovery.account(self._crew.running, pulled=True)
        self._silent = self.recovery.silent(self.chains(), self._crew.running)
        self._on_pull()

    def _decide(self, picks: Sequence[Pick]) -> None:
        """Publish the picks, and start the commands whose claims have landed."""
        moves, self._silent = [*self._silent, *(pick.move for pick in picks)], []
        began, journal = time.monotonic(), self.recovery.journal
        try:
            self.recovery.adopt()  # A tick that has just died gave up its locks, but its commands may still run.
            for pick in picks:
                name, step = pick.move.name, pick.move.after
                self._site.about_to_run(self._hub.chain(name))
                if pick.work:
                    base = self._hub.refs.refs.get(self._hub.stored(name).step_ref(step.id))
                    journal.claiming(str(step.token), name, step.id, base)
            self._publish(moves)
            if time.monotonic() - began >= self._site.config.lease:
                self._hub.refs.pull()  # The reply took so long that the claims may have been called lost.
        except (KarrError, OSError) as error:
            self._refused(picks, error)
            return
        self._active_at = time.monotonic()
        self._push_seconds = self._active_at - began if self._hub.refs.remote else 0
        for pick in picks:
            stored = self._hub.stored(pick.move.name).stored().get(pick.move.after.id)
            if pick.work and stored and stored.state == "running" and attempt.awaits(stored, pick.move.after.token):
                due = began + self._site.config.lease / RENEWALS_PER_LEASE
                self._renew_at = min(due, self._renew_at if self._crew.running else due)
                self._crew.start(pick, pick.work, began)
            else:
                self._crew.release(pick)
                if pick.work:
                    self._give_up(f"step {pick.move.after.id} was not started: the hub no longer shows its claim")

    def _refused(self, picks: Sequence[Pick], error: Exception) -> None:
        raced = isinstance(error, LostRace)
        for pick in picks:
            self._crew.release(pick)
            if pick.work and (raced or (isinstance(error, RemoteError) and error.rejected)):
                self.recovery.journal.accounted_for(str(pick.move.after.token))
            if raced:
                self._candidates.put_back(pick.candidate)
            else:
                self.ledger.tell("declined", pick.move.name, pick.move.before, "its claim could not be stored")
        if raced:
            self._candidates.shuffle()
            self._send()  # Alone, so that results cannot lose for ever along with claims.
            self._guarded(lambda: self.recovery.account(self._crew.running, pulled=True))
        elif ".lock" in str(error) and self._locked_refs < _LOCKED_REFS:
            self._locked_refs += 1
            self._site.warn(str(error))
        else:
            self._give_up(str(error))

    def _publish(self, moves: Sequence[Move]) -> None:
        began, renewing = time.monotonic(), self._lease_due()
        self.ledger.publish(moves, self._crew.steps() if renewing else ())
        if renewing:
            self._crew.renewed(began)
            self._renew_at = began + self._site.config.lease / RENEWALS_PER_LEASE

    def _send(self) -> bool:
        """Publish results and due renewals, and no claims. Returns whether that worked."""
        if time.monotonic() < self._resend_at or not (self._lease_due() or self.ledger.unsent):
            return False
        if self._guarded(lambda: self._hub.refs.decide(lambda: self._publish([]), pull=False)):
            return True
        self._resend_at = time.monotonic() + min(10, self._site.config.lease / 20)
        return False

    def _wait(self) -> None:
        self._report(Event("progress", ""))
        renewal = max(self._renew_at, self._resend_at) - time.monotonic()
        if not self._crew.finished():
            self._alarm.wait(min(0.25, renewal))

    def _guarded(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except (GitError, OSError) as error:
            self._give_up(str(error))
            return False
        return True

    def _give_up(self, reason: str) -> None:
        """Running steps go on, and their results are still recorded."""
        self.trouble = self.trouble or reason
        self._site.warn(reason)
