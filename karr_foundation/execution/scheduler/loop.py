"""Carries out the actions that `policy.py` chooses, until nothing more can be done on this machine."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...errors import GitError, KarrError, LostRace, RemoteError, will_pass
from ...git import backoff
from ...machine.capacity import capacity
from ...model.chain import Chain
from ...model.running.attempt import Outcome
from ...model.running.transition import Transition
from ..attempts.leases import LeaseKeeper
from ..attempts.recovery import Recovery
from ..attempts.running import AdmittedStep, RunningSteps
from ..context import MachineContext
from ..events import Report, TickEvent
from ..options import TickOptions
from ..queues import Queues, chains_reached, names_reached
from ..setbacks import Subject, with_mend
from ..upkeep.notifications import tell_of_trouble
from . import cancel_after, due_jobs, late_starts, policy, void_approvals
from .picker import Picker, subjects_of
from .policy import Activity, TickState
from .publisher import StepPublisher

_NOT_STORED = "its claim could not be stored"
_MOST_REFUSED = 3  # Once more steps of one chain than this are turned down, the whole chain is set aside.


class SchedulerEnd(NamedTuple):
    """The result of a scheduler's run."""

    trouble: str | None
    passing: bool
    """Whether the trouble is only an outage of the remote."""
    retry_due_at: float | None
    """When the first retry that this machine could take is due, on the monotonic clock."""


class Scheduler:
    """Claims, runs and records steps for one tick. `Engine` makes one for each tick, after its first pull."""

    def __init__(
        self,
        machine: MachineContext,
        options: TickOptions,
        publisher: StepPublisher,
        recovery: Recovery,
        leases: LeaseKeeper,
        report: Report,
        on_pull: Callable[[], None],
    ) -> None:
        now = time.monotonic()
        reconsider_at = now + policy.RECONSIDER_EVERY if options.persistent else math.inf
        jobs, limit = capacity(options.jobs)
        if limit and not options.per_chain:
            machine.warn(f"running at most {jobs} steps at once, and not {options.jobs}: {limit}")
        first_poll = 5 if machine.hub.remote_url else 2
        self._state = TickState(
            jobs, 0 if options.is_over() else now + options.seconds, now, now, reconsider_at, first_poll
        )._replace(retries=bool(options.worker))
        self._machine, self._hub, self._name = machine, machine.hub, options.name
        self._publisher, self._recovery, self._leases = publisher, recovery, leases
        self._report, self._on_pull = report, on_pull
        self._worker, self._is_over = options.worker, options.is_over
        self._tell_failure = options.failure_report(machine.warn)
        self._may_replace_its_chain = bool(options.worker) or not options.persistent
        self._running = RunningSteps(machine, recovery.journal, leases, report if options.echo else None)
        self._picker = Picker(machine, publisher, per_chain=options.per_chain)
        self._failures_found: list[Transition] = []
        """Transitions, not yet published, for the steps that the last pull found lost, late or void."""
        self._catch_ups = self._hub.catch_ups
        self._queues = Queues(machine, publisher, report)
        self._queues_seen: tuple[int, int] | None = None
        """The hub's counts of writes and catch-ups when the queues were last looked at, unless a pull has followed."""

    @property
    def has_missed_a_write(self) -> bool:
        """Whether the view has taken in another command's write since the last decision."""
        return self._hub.catch_ups != self._catch_ups

    def run(self) -> SchedulerEnd:
        """Work until the policy says stop. The last results are recorded, and left for the caller to push."""
        try:
            self._review_pull()
            while (action := policy.next_action(self._state, self._activity(), time.monotonic())) != policy.Stop():
                try:
                    self._perform(action)
                except (GitError, OSError) as error:
                    self._tell_failure(error)
                    tell_of_trouble(self._machine, with_mend(error))
                    self._state = policy.after_unreadable_clone(self._state, str(error), self._retry_at())
                self._leases.pass_on_warnings()
                if self._is_over():
                    self._state = policy.after_time_is_up(self._state)
                if failure := self._leases.take_failure():
                    self._state = policy.after_trouble(self._state, failure, self._retry_at())
        finally:
            self._running.abandon()
            self._picker.release_all()
        if not self._tolerate(lambda: self._account(pulled=False)):
            self._machine.warn("results could not be stored in the hub; the next tick here takes them from its journal")
        return SchedulerEnd(
            self._state.trouble or self._state.outage, not self._state.trouble, self._picker.retry_due_at
        )

    def _activity(self) -> Activity:
        running = self._running
        return Activity(len(running.tokens), running.finished, self._publisher.has_unsent, bool(self._machine.stop))

    def _perform(self, action: policy.Action) -> None:
        match action:
            case policy.Linger(seconds):
                self._running.wait_for_all(seconds)
                self._state = policy.after_linger(self._state)
            case policy.Collect():
                self._state = policy.after_collect(self._state, time.monotonic())
                for admitted, outcome in self._running.collect():
                    self._picker.release(admitted)
                    if outcome.ending == "continued":
                        self._picker.go_on_with(admitted)
                self._tolerate(lambda: self._account(pulled=False))
            case policy.Pull(max_age):
                self._state = policy.before_pull(self._state)
                worked = self._tolerate(lambda: self._pull(max_age))
                if worked and self._state.outage and not self._worker:
                    self._machine.warn("the remote answers again")
                self._state = policy.after_pull(self._state, time.monotonic(), worked=worked)
                if worked:
                    self._review_pull()
            case policy.Decide():
                self._decide(action)
            case policy.Send():
                self._send()
            case policy.Sleep(seconds):
                self._machine.wakeup.sleep(seconds)
                self._state = policy.after_sleep(self._state)
                self._report(TickEvent("progress", ""))

    def _chains(self) -> list[Chain]:
        return chains_reached(self._hub, self._name)

    def _pull(self, max_age: float) -> None:
        if self._worker:
            self._worker.before_pull()
        self._hub.pull(max_age=max_age)

    def _review_pull(self) -> None:
        """Do all that follows each pull. People are told what they should know even if an earlier part has failed."""
        self._failures_found, self._queues_seen = [], None
        if self._tolerate(self._recover):
            self._tolerate(self._find_failures)
            self._tolerate(self._follow_the_clock)
        self._tolerate(self._on_pull)
        if self._worker:
            self._tolerate(self._worker.after_pull)

    def _recover(self) -> None:
        if torn := [chain.name for chain in self._chains() if chain.header and chain.fault]:
            self._hub.pull(*torn)
        self._recovery.adopt_dead_ticks()
        self._account(pulled=True)

    def _find_failures(self) -> None:
        """Find the steps that are lost or too late, and the void approvals, except for those that are set aside."""
        found = self._recovery.takeovers(self._chains(), self._running.tokens, self._publisher.run)
        found += late_starts.overdue(self._machine, self._chains(), self._publisher.run)
        found += void_approvals.reopened(self._machine, self._chains())
        self._failures_found = [one for one in found if not self._picker.set_aside_for(one.chain, one.before)]

    def _follow_the_clock(self) -> None:
        """Cancel the chains whose time is up, and start the jobs whose time has come."""
        machine = self._machine
        for chain in self._chains():
            enforce = functools.partial(cancel_after.enforce, machine, chain.name, self._report)
            machine.setbacks.attempt(Subject("task", f"cancel {chain.label}", chain.id or ""), enforce)
        for name in filter(self._may_start, names_reached(self._hub, self._name)) if self._is_claiming() else ():
            due_jobs.start(machine, name, self._report)

    def _follow_the_queues(self) -> None:
        """Begin the next starts and end the calls. That precedes each decision, so neither waits for a pull."""
        if self._queues_seen != (self._hub.writes, self._hub.catch_ups):
            self._queues.move_on(self._name, self._may_start, self._is_claiming)
            self._queues_seen = self._hub.writes, self._hub.catch_ups

    def _may_start(self, name: str | None) -> bool:
        """Say whether this tick may start the job of that name, or all jobs. `run` must not replace its own chain."""
        return self._may_replace_its_chain or name != self._name

    def _is_claiming(self) -> bool:
        return self._state.is_claiming(time.monotonic(), stopping=bool(self._machine.stop))

    def _account(self, *, pulled: bool) -> None:
        """Record every outcome that is due, and stop renewing the claims that this settles."""
        self._recovery.account(self._publisher.record, busy=self._running.tokens, pulled=pulled)
        self._leases.release_all_but(self._recovery.journal.entries)

    def _decide(self, action: policy.Decide) -> None:
        self._hub.catch_up()
        self._catch_ups = self._hub.catch_ups
        self._tolerate(self._follow_the_queues)
        self._running.stop_unwanted()
        if action.reconsider:
            self._picker.reconsider()
        # With failures found, claim nothing yet, or a step that is too late could start.
        slots = action.slots if self._is_claiming() and not self._failures_found else 0
        admitted, pull_wanted = self._picker.pick(
            self._chains(),
            slots,
            batch=self._state.batch,
            view_age=self._state.view_age(time.monotonic()),
            may_go_on=self._is_claiming,
        )
        found = bool(admitted or (self._failures_found and not self._state.outage))
        self._state = policy.after_picking(self._state, action, time.monotonic(), found=found, pull_wanted=pull_wanted)
        if found:
            self._claim(admitted)
        elif self._worker and self._running.tokens:
            self._state = policy.with_poll(self._state, self._worker.pause(self._running.tokens))

    def _claim(self, admitted: Sequence[AdmittedStep]) -> None:
        """Publish the decisions, and start the commands whose claims have landed."""
        batch, waiting = self._state.batch, self._failures_found
        failures, self._failures_found = waiting[: 1 if batch == 1 else None], waiting[1:] if batch == 1 else []
        transitions = [*failures, *(step.transition for step in admitted)]
        began = time.monotonic()
        try:
            self._recovery.adopt_dead_ticks()  # A tick that just died has freed its locks, but its commands may run on.
            for step in admitted:
                self._machine.remember_signed(step.transition.chain)
                if step.command:
                    self._recovery.note_claim(step.token, step.transition.address)
            with self._running.spawning_ahead(admitted):
                self._publisher.publish(transitions)
                if time.monotonic() - began >= self._machine.lease:
                    self._hub.pull()  # The reply took so long that the claims may have been declared lost.
        except (KarrError, OSError) as error:
            self._refused(failures, admitted, error, began)
            return
        self._machine.trouble.pushed()
        for transition in transitions if self._machine.setbacks.setbacks else ():
            for subject in subjects_of(transition.chain, transition.before):
                self._machine.setbacks.remove(subject)
        now = time.monotonic()
        self._state = policy.after_claims(self._state, now, now - began if self._hub.remote_url else 0)
        if unstarted := [step for step in admitted if not self._start(step, claimed_at=began)]:
            for step in unstarted:
                self._picker.release(step)
            self._tolerate(lambda: self._account(pulled=False))

    def _start(self, step: AdmittedStep, *, claimed_at: float) -> bool:
        """Start a published step's command, if it has one, and say whether one now runs."""
        if not step.command:
            return False
        try:
            if self._running.start(step, step.command, claimed_at=claimed_at):
                return True
            self._stop_claiming(f"step {step.transition.after.id} was not started: the hub no longer shows its claim")
        except (RuntimeError, OSError, GitError) as error:
            self._recovery.journal.ended(step.token, Outcome("unstarted", f"not started: {error}"))
            if running := len(self._running.tokens):
                self._state = policy.after_no_room(self._state, running)
                self._picker.offer_again([step])
                self._machine.warn(f"running at most {self._state.jobs} steps at once: {error}")
            else:
                self._stop_claiming(f"step {step.transition.after.id} was not started: {error}")
        return False

    def _refused(
        self, failures: Sequence[Transition], admitted: Sequence[AdmittedStep], error: Exception, began: float
    ) -> None:
        """Deal with decisions that could not be published. A claim whose fate is unknown stays in the journal."""
        raced = isinstance(error, LostRace)
        for step in admitted:
            self._picker.release(step)
            if step.command and (raced or (isinstance(error, RemoteError) and error.rejected)):
                self._recovery.journal.accounted_for(step.token)
        if raced:
            self._failures_found = []
            self._picker.offer_again(admitted)
            self._picker.shuffle()
            if self._publisher.has_unsent and time.monotonic() >= self._state.resend_at:
                self._send()  # Push the results alone, so that they do not keep losing races along with claims.
            self._tolerate(lambda: self._account(pulled=True))
            return
        # Without a remote, a locked ref is in the clone itself.
        is_locked_here = isinstance(error, GitError) and error.ref_locked and not self._hub.remote_url
        is_local = is_locked_here or self._machine.setbacks.is_local(error)
        transitions = [*failures, *(step.transition for step in admitted)]
        if is_local and len(transitions) > 1:
            self._failures_found = [*failures, *self._failures_found]
            self._picker.offer_again(admitted)
            self._state = policy.after_refused_batch(self._state)
            return
        for step in admitted:
            self._publisher.tell("declined", step.transition.chain.name, step.transition.before, _NOT_STORED)
        self._picker.offer_again(admitted)
        if is_local:
            self._set_aside(transitions[0], error, began)
        else:
            self._hold_up(error)

    def _set_aside(self, transition: Transition, error: Exception, began: float) -> None:
        """Set aside a step whose push was turned down. After several, set aside its chain, which may have thousands."""
        setbacks, (step, chain) = self._machine.setbacks, subjects_of(transition.chain, transition.before)
        setbacks.refused(step, error, began)
        if sum(bool(setbacks.wait(other)) and other.chain == step.chain for other in setbacks.setbacks) > _MOST_REFUSED:
            setbacks.refused(chain, error, began)

    def _send(self) -> None:
        worked = self._tolerate(self._publisher.send)
        self._state = policy.after_send(self._state, time.monotonic(), self._machine.lease, worked=worked)

    def _tolerate(self, work: Callable[[], object]) -> bool:
        """Do some git work, and say whether it went well. A failure holds up the claiming, but not the tick."""
        try:
            work()
        except (GitError, OSError) as error:
            if self._machine.setbacks.is_local(error):  # Only the refs that were turned down are held back.
                self._machine.warn(str(error))
            else:
                self._hold_up(error)
            return False
        return True

    def _hold_up(self, error: Exception) -> None:
        """Wait out an outage of the remote, and stop claiming after anything else."""
        tell_of_trouble(self._machine, with_mend(error))
        if self._worker or not (will_pass(error) and self._state.outage):
            self._tell_failure(error)
        after = policy.after_outage if will_pass(error) else policy.after_trouble
        self._state = after(self._state, str(error), self._retry_at())

    def _retry_at(self) -> float:
        return time.monotonic() + backoff.outage_pause(self._state.failures + 1)

    def _stop_claiming(self, reason: str) -> None:
        self._hold_up(KarrError(reason))
