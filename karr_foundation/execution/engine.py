"""Runs ticks from their first pull to their last push, for the command line and the library alike."""

import contextlib
import functools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import GitError, KarrError, will_pass
from ..git import backoff
from ..model.chain import Chain
from ..model.reporting.alerts import Alerts
from ..model.reporting.replanning import ReplanRequest
from ..model.running import calls
from ..model.summary import ChainSummary
from ..model.words import plural, tallied
from .attempts.leases import LeaseKeeper
from .attempts.recovery import Recovery, give_up_unsaved
from .context import MachineContext
from .coordinator import requests
from .events import Report, TickEvent
from .scheduler.loop import Scheduler, TickOptions
from .scheduler.publisher import StepPublisher
from .setbacks import PRUNING, with_mend
from .upkeep import obstacles, own_files, retention, tidying
from .upkeep.notifications import Notifier, tell_of_recovery, tell_of_trouble, warn_of_problems
from .upkeep.retention import Retention


class Ticked(NamedTuple):
    """The result of a tick."""

    alerts: Alerts
    unattended: Sequence[ReplanRequest]
    """The requests for a new plan that no coordinator on this machine will take."""
    trouble: str | None
    again_at: float | None
    """When another tick could do more here, on the monotonic clock."""
    passing: bool = False
    """Whether the trouble is only an outage of the remote."""


class _Outage(NamedTuple):
    """Counts the ticks in a row that have had trouble and got nothing done."""

    failures: int = 0
    since: float = 0

    def after(self, ticked: Ticked, now: float) -> "_Outage":
        if not ticked.trouble:
            return _Outage()
        return _Outage(self.failures + 1, self.since) if self.failures and ticked.again_at != 0 else _Outage(1, now)


class Engine:
    """Ticks on one machine, once or until a chain can go no further."""

    def __init__(self, machine: MachineContext, options: TickOptions, report: Report, keep: Retention | None) -> None:
        """`keep` is the retention by which a tick prunes after writing a log. None turns pruning off."""
        self._machine = machine
        self._options = options
        self._report = report
        self._keep = keep

    def tick(self, *, persistent: bool = False) -> Ticked:
        """Run one tick. Raises only if its first pull fails."""
        with self.one_run(StepPublisher(self._machine, self._report)) as tick:
            return tick(persistent)

    @contextlib.contextmanager
    def one_run(self, publisher: StepPublisher) -> Iterator[Callable[[bool], Ticked]]:
        """Yield a function that ticks. All of its ticks write one run log, which is ended after the block."""
        machine, is_open = self._machine, False

        def tick(persistent: bool) -> Ticked:
            nonlocal is_open
            options = self._options._replace(persistent=persistent)
            try:
                with contextlib.closing(_Tick(machine, options, publisher, self._report, self._keep)) as one:
                    ticked = one.run()
            except (KarrError, OSError) as error:
                tell_of_trouble(machine, with_mend(error))
                raise
            finally:
                if not options.worker:  # A worker's next tick must not wait for a slow notify command.
                    machine.courier.finish()
            is_open = not one.ended_run
            return ticked

        try:
            yield tick
        finally:
            if is_open:
                try:
                    publisher.close([])
                except (KarrError, OSError) as error:
                    self._options.failure_report(machine.warn)(error)
            if not self._options.worker:
                give_up_unsaved(machine)
                machine.finish_uploads()
                machine.housekeeper.finish()
            machine.hub.repository.patience.restore()

    def work_through(self, *, wait: bool) -> Ticked:
        """Tick until nothing more can happen here; with `wait`, until nothing more can happen anywhere.

        An outage of the remote is waited out: for the config's `outage_patience`, or with `wait` for ever.
        """
        machine, hub, name, pause = self._machine, self._machine.hub, self._options.name or "", 0.1
        ours, ticked, outage = hub.chain(name).id, Ticked({}, [], None, None), _Outage()
        with self.one_run(StepPublisher(machine, self._report)) as tick:
            while not machine.stop:
                try:
                    ticked = tick(True)
                except GitError as error:
                    if not (wait or will_pass(error)):
                        raise
                    machine.warn(str(error))
                    ticked = ticked._replace(trouble=str(error), again_at=None, passing=will_pass(error))
                chain = hub.chain(name)
                if ours and chain.id != ours and chain.header.replans is None:
                    raise KarrError(f"chain {ours} was replaced or cleared before it was seen to finish")
                ours, now, unfinished = chain.id, time.monotonic(), _can_move(chain) or bool(hub.unpublished)
                outage = outage.after(ticked, now)
                if ticked.trouble:
                    give_up_at = math.inf if wait else outage.since + machine.config.outage_patience
                    if not (unfinished and (wait or ticked.passing) and now < give_up_at):
                        break
                    until = min(give_up_at, now + backoff.outage_pause(outage.failures))
                elif (ticked.again_at is not None and (chain.ready() or calls.open_calls(chain))) or (
                    wait and unfinished
                ):
                    again_at = math.inf if ticked.again_at is None else ticked.again_at
                    pause = 0.1 if again_at <= now else min(5, pause * 1.5)
                    until = min(again_at, now + (pause if wait else 30))
                else:
                    break
                if until > now and chain.overdue(time.time()):
                    break
                while time.monotonic() < until and not machine.stop and not chain.overdue(time.time()):
                    self._report(TickEvent("progress", ""))
                    machine.wakeup.sleep(min(1, until - time.monotonic()))
        return ticked


def recover_dead_ticks(machine: MachineContext) -> None:
    """Account for the steps of this clone's dead ticks. An operation on a chain does this first."""
    publisher = StepPublisher(machine, lambda event: machine.warn(f"step {event.step and event.step.id}: {event.text}"))
    with contextlib.closing(Recovery(machine)) as recovery:
        if recovery.adopt_dead_ticks():
            machine.hub.pull()
            recovery.account(publisher.record, busy=(), pulled=True)
            publisher.close([])


def _can_move(chain: Chain) -> bool:
    """Say whether some machine or answer can still move the chain on, with no new plan."""
    return bool(chain.fault or chain.having("running") or any(not s.traits.awaits_plan for s in chain.ready()))


def _summed_up(present: ChainSummary, tallies: Mapping[str | None, Counter[str]]) -> str:
    """Say what a tick has done to the present chain of a name, and to the chains that this one has replaced."""
    idle = "nothing ready" if present.header.paused is None else f"paused by {present.header.paused}"
    idle += "; it is done" if present.state == "done" else ""
    text = f"{present.label}: {tallied(tallies.get(present.header.id, {})) or idle}"
    if earlier := [tally for chain, tally in tallies.items() if chain != present.header.id]:
        text += f"; before it, {plural(len(earlier), 'chain')}: {tallied(sum(earlier, Counter()))}"
    return text


class _Tick:
    """The phases of one tick: it pulls, schedules, pushes, notifies, prunes, and calls the coordinator."""

    def __init__(
        self,
        machine: MachineContext,
        options: TickOptions,
        publisher: StepPublisher,
        report: Report,
        keep: Retention | None,
    ) -> None:
        self._machine, self._hub, self._name = machine, machine.hub, options.name
        self._options, self._report, self._keep = options, report, keep
        self._publisher = publisher
        self._recovery = Recovery(machine)
        self._tell_failure = options.failure_report(machine.warn)
        machine.lease = machine.config.lease
        self._leases = LeaseKeeper(machine, self._tell_failure)
        self._notifier = Notifier(machine, options.name, is_workers=bool(options.worker))
        self._trouble: str | None = None
        self._passing = True
        self.ended_run = False
        """Whether this tick has written the last line of the run's log."""

    def run(self) -> Ticked:
        machine, publisher, notifier = self._machine, self._publisher, self._notifier
        own_files.prepare(machine)
        self._recovery.adopt_dead_ticks()
        self._hub.pull()
        moves = publisher.moves
        scheduler = Scheduler(
            machine, self._options, publisher, self._recovery, self._leases, self._report, self._after_pull
        )
        self._trouble, self._passing, retry_due_at = scheduler.run()
        self._publish_and_sum_up()
        with self._tolerated():
            machine.setbacks.review()
            notifier.look()
        if not self._options.worker:
            machine.courier.finish()
        handled = requests.Handled()
        if not (machine.stop or self._trouble):
            with self._tolerated():
                tidying.tidy(machine, self._name)
                if publisher.has_logged and self._keep and (publisher.moves > moves or self.ended_run):
                    machine.setbacks.attempt(PRUNING, functools.partial(retention.prune, machine, self._keep))
            # The fleet shares one record of the coordinator's turn, so a call covers every chain.
            standing = requests.standing(machine, self._hub.live_chains())
            if any(self._name in (None, request.name) for request in standing):
                with self._tolerated():
                    handled = requests.handle(machine, standing, self._recovery, self._leases, self._report)
        if not (machine.stop or self._options.worker):
            with self._tolerated():
                machine.housekeeper.start()
        with self._tolerated():
            machine.setbacks.review(after_whole_tick=self._name is None and not (self._trouble or machine.stop))
            if not self._trouble:
                tell_of_recovery(machine)
        obstacles.remember(machine, self._trouble or self._refusal())
        missed = bool(self._options.worker) and scheduler.has_missed_a_write
        again_at = 0.0 if handled.changed_something or publisher.moves > moves or missed else retry_due_at
        return Ticked(notifier.alerts, handled.unattended, self._trouble, again_at, self._passing)

    def close(self) -> None:
        self._leases.close()
        self._recovery.close()
        self._machine.forget()

    def _after_pull(self) -> None:
        self._machine.housekeeper.start_if_due()
        if not self._hub.is_own:
            self._machine.uploader.after_pull(self._hub.forgotten_version)
        self._notifier.look()

    def _publish_and_sum_up(self) -> None:
        machine, chains = self._machine, self._hub.live_chains(self._name)
        for chain in chains:
            warn_of_problems(machine, chain)
        with self._tolerated():
            # Under `run` more ticks may follow, and they all write one log.
            all_done = not self._options.worker and all(chain.state() == "done" for chain in chains)
            self.ended_run = not self._options.persistent or all_done
            self._publisher.close(requests.standing(machine, chains), ends_run=self.ended_run)
        if self._hub.unpublished and not self._options.worker:
            machine.warn("results are stored in this clone, and the next tick will publish them")
        for summary in () if self._options.worker else self._hub.summaries(self._name):
            tallies = self._publisher.tallies(summary.name)
            # Idle folded chains are left out, since a hub may have hundreds of jobs.
            if tallies or self._name is not None or self._hub.live_chain(summary.name):
                self._report(TickEvent("summary", _summed_up(summary, tallies), summary.name))

    def _refusal(self) -> str | None:
        """Return why the remote has turned down this tick's results, if it has."""
        setbacks = self._machine.setbacks.setbacks
        return next((found.why for subject, found in setbacks.items() if subject.kind == "results"), None)

    @contextlib.contextmanager
    def _tolerated(self) -> Iterator[None]:
        """Report a failure in the block, and go on. After its first pull, a tick survives such failures."""
        try:
            yield
        except (KarrError, OSError) as error:
            if self._machine.setbacks.is_local(error):
                self._machine.warn(str(error))
                return
            tell_of_trouble(self._machine, with_mend(error))
            self._trouble = self._trouble or str(error)
            self._passing = self._passing and will_pass(error)
            self._tell_failure(error)
