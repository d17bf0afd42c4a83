"""Runs ticks from their first pull to their last push, for the command line and the library alike."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..errors import GitError, KarrError, will_pass
from ..git import backoff
from ..model.chain import Chain
from ..model.running import calls
from .attempts.recovery import Recovery, give_up_unsaved
from .context import MachineContext
from .events import Report, TickEvent
from .options import TickOptions
from .scheduler.publisher import StepPublisher
from .setbacks import with_mend
from .ticked import Ticked
from .upkeep import own_files
from .upkeep.retention import Retention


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
                ticked, has_ended_run = self._one_tick(options, publisher)
            except (KarrError, OSError) as error:
                from .upkeep.notifications import tell_of_trouble

                tell_of_trouble(machine, with_mend(error))
                raise
            finally:
                if not options.worker:  # A worker's next tick must not wait for a slow notify command.
                    machine.courier.finish()
            is_open = not has_ended_run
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

    def _one_tick(self, options: TickOptions, publisher: StepPublisher) -> tuple[Ticked, bool]:
        """End what dead ticks have left, pull, and go through the phases. Also say whether the run's log has ended."""
        machine = self._machine
        machine.lease = machine.config.lease
        with contextlib.ExitStack() as stack:
            stack.callback(machine.forget)
            recovery = stack.enter_context(contextlib.closing(Recovery(machine)))
            own_files.prepare(machine)
            recovery.adopt_dead_ticks()
            with machine.hub.repository.importing_meanwhile(f"{__package__}.tick_phases"):
                machine.hub.pull()
            from .tick_phases import TickPhases

            phases = TickPhases(machine, options, publisher, self._report, self._keep, recovery)
            return stack.enter_context(contextlib.closing(phases)).run(), phases.ended_run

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
