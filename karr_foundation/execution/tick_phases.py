"""The phases of one tick after its first pull."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping

from ..errors import KarrError, will_pass
from ..model.summary import ChainSummary
from ..model.words import plural, tallied
from .attempts.leases import LeaseKeeper
from .attempts.recovery import Recovery
from .context import MachineContext
from .coordinator import requests
from .events import Report, TickEvent
from .options import TickOptions
from .scheduler.loop import Scheduler
from .scheduler.publisher import StepPublisher
from .setbacks import PRUNING, with_mend
from .ticked import Ticked
from .upkeep import obstacles, retention, tidying
from .upkeep.notifications import Notifier, tell_of_recovery, tell_of_trouble, warn_of_problems
from .upkeep.retention import Retention


def _summed_up(present: ChainSummary, tallies: Mapping[str | None, Counter[str]]) -> str:
    """Say what a tick has done to the present chain of a name, and to the chains that this one has replaced."""
    idle = "nothing ready" if present.header.paused is None else f"paused by {present.header.paused}"
    idle += "; it is done" if present.state == "done" else ""
    text = f"{present.label}: {tallied(tallies.get(present.header.id, {})) or idle}"
    if earlier := [tally for chain, tally in tallies.items() if chain != present.header.id]:
        text += f"; before it, {plural(len(earlier), 'chain')}: {tallied(sum(earlier, Counter()))}"
    return text


class TickPhases:
    """A tick that has pulled: it schedules, pushes, notifies, prunes, and calls the coordinator."""

    def __init__(
        self,
        machine: MachineContext,
        options: TickOptions,
        publisher: StepPublisher,
        report: Report,
        keep: Retention | None,
        recovery: Recovery,
    ) -> None:
        self._machine, self._hub, self._name = machine, machine.hub, options.name
        self._options, self._report, self._keep = options, report, keep
        self._publisher = publisher
        self._recovery = recovery
        self._tell_failure = options.failure_report(machine.warn)
        self._leases = LeaseKeeper(machine, self._tell_failure)
        self._notifier = Notifier(machine, options.name, is_workers=bool(options.worker))
        self._trouble: str | None = None
        self._passing = True
        self.ended_run = False
        """Whether this tick has written the last line of the run's log."""

    def run(self) -> Ticked:
        machine, publisher, notifier = self._machine, self._publisher, self._notifier
        moves = publisher.moves
        scheduler = Scheduler(
            machine, self._options, publisher, self._recovery, self._leases, self._report, self._after_pull
        )
        self._trouble, self._passing, retry_due_at = scheduler.run()
        self._publish_and_sum_up()
        with self._tolerated():
            machine.setbacks.review()
            notifier.look(has_gone_well=not self._trouble)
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
