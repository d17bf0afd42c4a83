"""The steps whose commands a tick is running."""

import codecs
import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from ...errors import KarrError
from ...machine.journal import Journal
from ...model.record import replace
from ...model.running import attempt as rules
from ...model.running.attempt import Outcome
from ...model.running.transition import Transition
from ...model.step import Step
from ...model.work import AgentRun
from ..context import MachineContext
from ..events import Report, TickEvent
from ..kinds.decisions import RunCommand
from .attempt import Attempt
from .leases import LeaseKeeper
from .output_keeper import StepOutputKeeper


class AdmittedStep(NamedTuple):
    """A decision about a step that this machine is about to publish, with the command that then runs, if any."""

    token: str
    transition: Transition
    command: RunCommand | None


class RunningSteps:
    """Starts, stops and collects the attempts of one tick, for `Scheduler`."""

    def __init__(self, machine: MachineContext, journal: Journal, leases: LeaseKeeper, echo: Report | None) -> None:
        self._machine = machine
        self._journal = journal
        self._leases = leases
        self._echo = echo
        self._running: dict[str, tuple[AdmittedStep, Attempt]] = {}
        self._spawned: dict[str, Attempt] = {}

    @property
    def tokens(self) -> Collection[str]:
        return self._running.keys()

    @property
    def finished(self) -> int:
        """How many attempts have ended, and wait to be collected."""
        return sum(attempt.finished for _, attempt in self._running.values())

    @contextlib.contextmanager
    def spawning_ahead(self, steps: Iterable[AdmittedStep]) -> Iterator[None]:
        """Start the shells of steps that the block is about to claim. If the block raises, they exit unused.

        That saves 1-2 ms a step. It is done only without a remote, since a push takes some 50 ms anyway.
        """
        for step in steps:
            if step.command and not self._machine.hub.remote_url:
                self._spawned[step.token] = self._attempt_at(step, step.command)
                self._spawned[step.token].spawn_ahead()
        try:
            yield
        except BaseException:
            self._discard_spawned()
            raise

    def start(self, admitted: AdmittedStep, command: RunCommand, *, claimed_at: float) -> bool:
        """Start the command of a claimed step. Returns False, and starts nothing, if the hub lacks the claim.

        Raises RuntimeError or OSError if this process has no room for another thread or pipe.
        """
        address, step = admitted.transition.address, admitted.transition.after
        attempt = self._spawned.pop(admitted.token, None) or self._attempt_at(admitted, command)
        try:
            stored = self._machine.hub.stored_step(address)
            if stored and stored.state == "running" and stored.token == admitted.token:
                lease = self._leases.hold(admitted.token, address, claimed_at, guarded=step.rerun_if_lost)
                self._stop_if_unwanted(admitted, attempt)
                attempt.start(lease)
                self._running[admitted.token] = admitted, attempt
                self._tell_grace()
        finally:
            if admitted.token not in self._running:
                attempt.discard()
        return admitted.token in self._running

    def collect(self) -> Iterator[tuple[AdmittedStep, Outcome]]:
        """Put the outcome of each attempt that has ended into the journal, and yield it with its step."""
        for admitted, attempt in [pair for pair in self._running.values() if pair[1].finished]:
            del self._running[admitted.token]
            self._tell_grace()
            try:
                outcome = attempt.conclude()
            except (KarrError, OSError) as error:
                run = AgentRun(verdict="not judged") if admitted.transition.after.claim.agent else None
                result = replace(attempt.result, outputs={})
                outcome = Outcome("failed", f"the agent's work could not be judged: {error}", result, run=run)
                self._journal.ended(admitted.token, outcome)
            yield admitted, outcome

    def stop_unwanted(self) -> None:
        """Stop each command whose step has been cancelled, retried or replaced."""
        for admitted, attempt in self._running.values():
            self._stop_if_unwanted(admitted, attempt)

    def wait_for_all(self, seconds: float) -> None:
        """Return once every attempt has ended, or after that long."""
        limit = time.monotonic() + seconds
        while time.monotonic() < limit and self.finished < len(self._running):
            self._machine.wakeup.sleep(limit - time.monotonic())

    def abandon(self) -> None:
        """End the commands that an unexpected error has left running. The next tick finds them in the journal."""
        self._discard_spawned()
        for _, attempt in self._running.values():
            attempt.abandon()
        while self._running:
            if not list(self.collect()):
                self._machine.wakeup.sleep(0.1)

    def _attempt_at(self, admitted: AdmittedStep, command: RunCommand) -> Attempt:
        machine, name, step = self._machine, admitted.transition.chain.name, admitted.transition.after
        identity = {"KARR_CHAIN": str(step.chain), "KARR_CHAIN_NAME": name, "KARR_STEP": step.id}
        variables = {**identity, "KARR_ATTEMPT": str(step.attempts), "PROMPT": "", **command.variables}
        return Attempt(
            machine,
            self._journal,
            self._leases,
            admitted.token,
            command._replace(variables=variables),
            StepOutputKeeper(machine, admitted.transition.chain, step),
            echo=_echoing(self._echo, name, step) if self._echo else None,
        )

    def _tell_grace(self) -> None:
        graces = (admitted.transition.after.grace for admitted, _ in self._running.values())
        self._machine.allow_for_grace(max(graces, default=0))

    def _discard_spawned(self) -> None:
        while self._spawned:
            self._spawned.popitem()[1].discard()

    def _stop_if_unwanted(self, admitted: AdmittedStep, attempt: Attempt) -> None:
        hub, address = self._machine.hub, admitted.transition.address
        step = hub.stored_step(address)
        if not step or not rules.awaits(step, admitted.token):
            # A partly fetched push, or an unreadable ref, is no reason to end running work.
            chain = hub.chain(address.name)
            if step or not (chain.fault or address.step in chain.broken):
                attempt.keeper.is_superseded = True
                attempt.stop(Outcome("failed", "stopped: its step was replaced or reset"))
        elif step.cancel:
            attempt.stop(Outcome("failed", f"cancelled by {step.cancel}"))
        elif step.state == "pending":
            attempt.stop(Outcome("interrupted", "stopped: another machine found its lease run out"))


def _echoing(report: Report, name: str, step: Step) -> Callable[[bytes], None]:
    """Return a function that reports a command's output as text, even if a chunk ends within a character."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return lambda chunk: report(TickEvent("output", decoder.decode(chunk), name, step))
