"""Ticks without end, and keeps this machine's record."""

import contextlib
import math
import time
from collections.abc import Callable, Collection
from typing import Literal

from ... import __version__
from ...errors import KarrError, will_pass
from ...git import backoff
from ...hub import waits
from ...hub.heartbeat import Heartbeat
from ...local import identity
from ...machine.config import host_name
from ...model import stamps
from ...model.machines import MOST_AT_ONCE, MachineRecord
from ..attempts.recovery import give_up_unsaved
from ..context import MachineContext
from ..engine import Engine
from ..events import Report
from ..options import TickOptions
from ..own.link import OwnDisplay, OwnLink
from ..remote_watch import RemoteWatch
from ..scheduler.publisher import StepPublisher
from ..setbacks import HEARTBEAT, PRUNING
from ..ticked import Ticked
from ..upkeep import declines, retention, tidying
from ..upkeep.notifications import tell_of_recovery
from .changes import Changes, load_everything
from .pace import Pace

_RUN_LASTS = 3600  # Seconds after which a worker starts a new run log.
_TIDY_EVERY, _PRUNE_EVERY = 30, 300
_LISTEN_EVERY = 0.25  # Seconds between an idle worker's checks for writes by other commands in its clone.

Ending = Literal["stopped", "upgraded"]


class Worker:
    """Runs the ordinary scheduler again and again, and decides how long to rest in between."""

    def __init__(
        self,
        machine: MachineContext,
        options: TickOptions,
        report: Report,
        after_tick: Callable[[Ticked], None],
        own_display: OwnDisplay | None = None,
    ) -> None:
        """`options.jobs` is 0 to follow the config, and `options.seconds` is how long the worker claims steps."""
        self._machine, self._hub = machine, machine.hub
        self._options, self._report, self._after_tick = options, report, after_tick
        self._until = time.monotonic() + options.seconds
        self._pace, self._changes = Pace(machine), Changes(machine)
        load_everything()
        self._heartbeat = Heartbeat(machine.hub, self._record())
        own_display = own_display or OwnDisplay(report, after_tick)
        self._own = OwnLink(machine, self._heartbeat, options._replace(is_over=self.is_over), own_display)
        self._publisher = StepPublisher(machine, report)
        self._is_called = self._is_busy = False
        self._down_since: float | None = None
        self._failures = 0
        self._has_failed_since_pull = False
        self._tidy_at = self._prune_at = 0.0

    def call(self) -> None:
        """Make the worker look at the hub at once. A signal handler may call this."""
        self._is_called = True
        self._machine.wakeup.wake()

    def work(self) -> Ending:
        """Work until a signal comes, the time is up, or a newly installed version can take over."""
        watch = RemoteWatch(self._hub.remote_url, self.call)
        self._machine.boards.require_answer = watch.require_answer
        try:
            self._own.start()
            return self._work()
        finally:
            self._own.finish(publishes=not self._failures)
            give_up_unsaved(self._machine)
            watch.close()
            self._machine.courier.finish()
            self._machine.finish_uploads()
            self._machine.housekeeper.finish()

    def _work(self) -> Ending:
        while self._goes_on():
            own = self._heartbeat.own
            self._publisher = StepPublisher(self._machine, self._report, self._heartbeat)
            options = self._options._replace(jobs=own.jobs, per_chain=own.per_chain, seconds=math.inf)
            options = options._replace(worker=self, is_over=self.is_over)
            with Engine(self._machine, options, self._report, None).one_run(self._publisher) as tick:
                ends_at = time.monotonic() + _RUN_LASTS
                while self._goes_on() and time.monotonic() < ends_at and self._heartbeat.own == own:
                    self._rest(self._tick(tick))
                    if self._until == math.inf and self._is_upgraded():
                        return "stopped" if self._machine.stop else "upgraded"
        return "stopped"

    def before_pull(self) -> None:
        """Clear the flag that `call` sets. A call during the pull sets it again, as the pull may miss its cause.

        A changed config is taken up here, so that it counts for the own jobs even if the pull fails.
        """
        self._is_called = False
        if self._changes.config_has_changed:
            self._changes.take_up_config()
            self._heartbeat.own = self._record()
            self._own.after_new_config()

    def after_pull(self) -> None:
        """Renew the record and tidy the hub, since a busy worker's tick may not end for days."""
        now = time.monotonic()
        self._pace.after_pull()
        setbacks, has_failed = self._machine.setbacks, self._has_failed_since_pull
        self._has_failed_since_pull = False
        setbacks.review()
        self._own.after_pull()
        self._heartbeat.declines = [*self._own.declines(), *declines.of_machine(self._machine)]
        setbacks.attempt(HEARTBEAT, self._own.beat)
        # A remote may serve fetches and fail pushes, so a busy worker has recovered only once nothing fails or waits.
        if self._is_busy and not (has_failed or (self._hub.unpublished and not waits.held_back(self._hub))):
            self._answered()
        if now >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY
            self._machine.boards.unreachable.clear()
            self._publisher.forget_all_but(set(self._hub.ids().values()))
            try:
                tidying.tidy(self._machine, None)
                if now >= self._prune_at and self._publisher.has_logged:
                    self._prune_at = now + _PRUNE_EVERY
                    setbacks.attempt(PRUNING, lambda: retention.prune(self._machine, retention.Retention()))
            except KarrError as error:
                self.failed(error)

    def pause(self, ours: Collection[str]) -> float:
        """Return the seconds from the last pull to the next, given the tokens of the steps that run here."""
        self._is_busy = bool(ours)
        if self._is_called or self._own.has_news():
            return 0
        return min(self._pace.pause(ours), self._heartbeat.own.heartbeat)

    def failed(self, error: Exception) -> None:
        """Report a failure. An outage of the remote is reported only once."""
        self._has_failed_since_pull = True
        self._own.after_failure()
        if not will_pass(error):
            self._machine.warn(str(error))
        elif self._down_since is None and not self._machine.stop:
            self._down_since = time.time()
            self._machine.warn(f"the remote is down since {stamps.stamp(self._down_since)}; still trying: {error}")

    def is_over(self) -> bool:
        """Say whether the worker's time is up, so that its tick must claim nothing further."""
        return time.monotonic() >= self._until

    def _goes_on(self) -> bool:
        """Say whether to tick again. Once the time is up, ticks only keep a running own job in touch with the hub."""
        return not self._machine.stop and (not self.is_over() or self._own.is_busy)

    def _is_upgraded(self) -> bool:
        """Say whether a new version takes over now. Like any step, a running own job puts that off."""
        return not self._own.is_busy and self._changes.new_program_is_ready() and self._own.end_if_idle()

    def _tick(self, tick: Callable[[bool], Ticked]) -> float:
        """Tick once, and return the monotonic time for the next tick."""
        self._is_busy = False
        try:
            self.before_pull()
            ticked = tick(True)
        except (KarrError, OSError) as error:
            self.failed(error)
        else:
            self._after_tick(ticked)
            if not ticked.trouble:
                self._failures = 0
                self._answered()
                again_at = math.inf if ticked.again_at is None else ticked.again_at
                return min(again_at, time.monotonic() + self.pause(()))
        self._failures += 1
        return time.monotonic() + backoff.outage_pause(self._failures)

    def _rest(self, until: float) -> None:
        while self._goes_on() and not self._is_called and (left := until - time.monotonic()) > 0:
            self._machine.wakeup.sleep(min(left, _LISTEN_EVERY))
            with contextlib.suppress(KarrError):
                if (self._hub.catch_up() or self._own.has_news()) and not self._failures:
                    return

    def _answered(self) -> None:
        with contextlib.suppress(OSError):
            tell_of_recovery(self._machine)
        if self._down_since is not None:
            now, since, self._down_since = time.time(), self._down_since, None
            self._machine.warn(
                f"the remote answers again at {stamps.stamp(now)}, after {stamps.span(int(now - since))}"
            )

    def _record(self) -> MachineRecord:
        machine, config = self._machine, self._machine.config
        machine.hub.repository.make_state_directory()
        jobs = self._options.jobs or config.values.get("concurrent")
        return MachineRecord(
            name=config.name,
            labels=tuple(sorted(config.labels)),
            secrets=tuple(sorted(config.secrets)),
            trust=config.allowed_signers is not None,
            approvers=config.approvers is not None,
            jobs=jobs or MOST_AT_ONCE,
            per_chain=not jobs,
            version=__version__,
            host=host_name(),
            clone=identity.clone(machine.state),
            heartbeat=config.heartbeat,
        )
