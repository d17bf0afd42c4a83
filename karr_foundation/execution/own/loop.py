"""Ticks a machine's own hub on a thread of its own, so that nothing about the real hub can delay an own job."""

import math
import threading
import time
from collections.abc import Callable, Collection

from ...errors import GitError, KarrError
from ...hub import own_hubs, runlog
from ...hub.heartbeat import Heartbeat
from ...machine import output_retention
from ...model import stamps
from ...model.declines import Decline
from ...model.machines import MachineRecord
from ...model.record import replace
from ..attempts.recovery import give_up_unsaved
from ..context import MachineContext
from ..engine import Engine
from ..events import Report
from ..options import TickOptions
from ..scheduler.publisher import StepPublisher
from ..ticked import Ticked
from ..upkeep import declines, tidying
from . import following, requests
from .context import OwnContext
from .following import Heard

_MOST_AT_ONCE = 256
_WAIT_FOR_HUB = 10  # Seconds for which a starting worker holds its own jobs, until the hub has answered or failed.
_WHILE_GOING, _WHILE_IDLE = 2, 300  # The longest pauses between two looks at the own hub.
_TIDY_EVERY, _PRUNE_EVERY = 30, 300


def failing(error: Exception, before: Decline | None) -> Decline:
    """Return what a machine's record says of a failure with its own hub. `before` is the one that it follows."""
    why = str(error) if isinstance(error, (KarrError, OSError)) else repr(error)
    since = before.since if before else stamps.stamp(time.time())
    return declines.of_task("keep its own jobs in order", why, since)


class OwnLoop:
    """Runs the ordinary engine on the own hub. Only its own thread calls the methods of `WorkerHooks`."""

    def __init__(
        self,
        real: MachineContext,
        record: MachineRecord,
        options: TickOptions,
        report: Report,
        after_tick: Callable[[Ticked], None],
    ) -> None:
        self.record = record
        """What the worker says of itself. The own hub has a record too, which says why its steps wait."""
        self.trouble: Decline | None = None
        """Why the last look at the own hub has failed, if it has."""
        self.is_busy = False
        self._own = own = OwnContext(real)
        self._report, self._after_tick, self._wake_worker = report, after_tick, real.wakeup.wake
        self._is_time_up = options.is_over
        self._options = TickOptions(jobs=_MOST_AT_ONCE, per_chain=True, echo=options.echo)
        self._heartbeat, self._publisher = Heartbeat(own.hub, record), StepPublisher(own, report)
        self._heard: Heard | None = None
        self._followed: Heard | None = None
        self._may_begin, self._between_ticks = threading.Event(), threading.Lock()
        self._is_called = self._is_ending = self._has_failed = False
        self._next_time = self._looked_at = self._tidy_at = self._prune_at = 0.0
        self._thread = threading.Thread(target=self._work, daemon=True)
        real.followers.append(own)
        if real.stop.signal:
            own.interrupt(real.stop.signal)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def hear(self, heard: Heard) -> None:
        if heard != self._heard:
            self._heard, self._is_called = heard, True
            self._own.wakeup.wake()

    def begin(self) -> None:
        """Let the first tick begin, since the hub has answered or failed."""
        self._may_begin.set()

    def end_if_idle(self) -> bool:
        """Start nothing further if no tick is under way, and say whether that was so."""
        with self._between_ticks:
            self._is_ending = self._is_ending or not self.is_busy
        return self._is_ending

    def finish(self) -> None:
        """Start nothing further, and wait for the running steps. A signal ends those."""
        self._is_ending = True
        self.begin()
        self._own.wakeup.wake()
        if self._thread.is_alive():
            self._thread.join()

    def before_pull(self) -> None:
        """Take up what the worker has heard. A failure is told, and the jobs go on as they were last stored."""
        own, heard = self._own, self._heard
        self._is_called, self._looked_at = False, time.time()
        try:
            if heard and heard is not self._followed:
                if heard.config is not own.config:
                    own.take_up(heard.config)
                following.follow(own, heard)
                self._followed = heard
            if heard and not (self._is_over() or own.stop):
                requests.carry_out(own, heard, self._report)
        except (KarrError, OSError) as error:
            self.failed(error)

    def after_pull(self) -> None:
        own, now = self._own, time.monotonic()
        scheduled = (job for job in own.hub.jobs.all() if job.expressions and job.paused is None)
        self._next_time = min((next(j.schedule.after(self._looked_at), math.inf) for j in scheduled), default=math.inf)
        self._heartbeat.own = replace(self.record, jobs=_MOST_AT_ONCE, per_chain=True)
        self._heartbeat.declines = [one for one in declines.of_machine(own) if not one.task]
        self._heartbeat.beat()
        try:
            following.tidy_retired(own.hub)
            if now >= self._tidy_at:
                self._tidy_at = now + _TIDY_EVERY
                self._tidy(prunes=now >= self._prune_at)
        except KarrError as error:
            self.failed(error)
        if not self._has_failed:
            self.trouble = None
        self._has_failed = False
        self._wake_worker()

    def pause(self, ours: Collection[str]) -> float:
        return 0 if self._is_due() else _WHILE_GOING

    def failed(self, error: Exception) -> None:
        self.trouble, self._has_failed = failing(error, self.trouble), True
        self._own.warn(f"own jobs: {self.trouble.why}")
        if isinstance(error, GitError) and error.ref_locked:
            own_hubs.drop_stale_locks(self._own.hub)

    def _work(self) -> None:
        own = self._own
        self._may_begin.wait(_WAIT_FOR_HUB)
        engine = Engine(own, self._options._replace(worker=self, is_over=self._is_over), self._report, None)
        try:
            with engine.one_run(self._publisher) as tick:
                while self._begins_a_tick():
                    until = self._tick(tick)
                    self.is_busy = False
                    self._wake_worker()
                    while time.monotonic() < until and not (self._is_due() or self._is_over() or own.stop):
                        own.wakeup.sleep(min(1, until - time.monotonic(), self._next_time - time.time()))
        finally:
            self.is_busy = False
            give_up_unsaved(own)
            own.housekeeper.finish()
            own.hub.close()

    def _begins_a_tick(self) -> bool:
        with self._between_ticks:
            self.is_busy = not (self._is_over() or self._own.stop)
        return self.is_busy

    def _tick(self, tick: Callable[[bool], Ticked]) -> float:
        """Tick once, and return the latest monotonic time for the next tick."""
        own = self._own
        try:
            self._next_time = math.inf
            self.before_pull()
            self._after_tick(ticked := tick(True))
            is_going = any(chain.is_still_going() and not chain.paused for chain in own.hub.live_chains())
        except Exception as error:  # Even after a bug this thread must live, or the jobs would stop unheard.
            self.failed(error)
            return time.monotonic() + _WHILE_GOING
        pause = _WHILE_GOING if is_going or self.trouble else min(_WHILE_IDLE, own.config.heartbeat)
        return min(time.monotonic() + pause, math.inf if ticked.again_at is None else ticked.again_at)

    def _tidy(self, *, prunes: bool) -> None:
        own = self._own
        self._publisher.forget_all_but(set(own.hub.ids().values()))
        tidying.tidy(own, None)
        if prunes:
            self._prune_at = time.monotonic() + _PRUNE_EVERY
            output_retention.prune(own.state, [*map(str, own.hub.ids().values())], runlog.KEEP_DAYS, runlog.KEEP_RUNS)

    def _is_due(self) -> bool:
        """Say whether there is news, or the wall clock has reached a job's time or has been set back."""
        return self._is_called or not self._looked_at - 1 <= time.time() < self._next_time

    def _is_over(self) -> bool:
        return self._is_ending or self._is_time_up()
