"""Turns ready steps into decisions, as far as this tick has room for them."""

import collections
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...hub import waits
from ...machine.locks import Busy, HeldLocks
from ...model import stamps
from ...model.chain import Chain
from ...model.record import replace
from ...model.running import attempt, calls
from ...model.running.transition import Transition
from ...model.step import Step, order
from ..attempts.running import AdmittedStep
from ..context import MachineContext
from ..kinds.decisions import AskQuestion, CallJob, Defer, Finish, GoStale, RunCommand
from ..setbacks import Subject
from . import admission, slots
from .publisher import StepPublisher
from .ready_queue import Candidate, ReadyQueue

_FRESH_FOR = 2  # Seconds for which a view will do for a step that a spending limit or a window may halt.


class Picked(NamedTuple):
    """The steps that are ready to be published, and whether the next one cannot be judged without a pull."""

    admitted: list[AdmittedStep]
    pull_wanted: bool


class Picker:
    """Admits steps for `Scheduler`, and keeps the locks of each until the scheduler releases it."""

    def __init__(self, machine: MachineContext, publisher: StepPublisher, *, per_chain: bool) -> None:
        self.retry_due_at: float | None = None
        """When the first retry that this machine could take is due, on the monotonic clock."""
        self._machine = machine
        self._publisher = publisher
        self._queue = ReadyQueue()
        self._held: dict[str, HeldLocks] = {}
        self._holders: collections.Counter[Path] = collections.Counter()
        self._courtesy = slots.Courtesy(machine) if per_chain else None
        self._slots: dict[str, list[Path]] = {}
        """The slots of each admitted command, by its token. They count among `_holders`."""
        self._last_batch: dict[str, Candidate] = {}
        self._outside_pools: dict[tuple[str, str | None], set[Candidate]] = {}
        """The steps that wait for a place in a pool, by the pool's name and its version when they found it full."""

    def pick(
        self, chains: Sequence[Chain], room: int, *, batch: int, view_age: float, may_go_on: Callable[[], bool]
    ) -> Picked:
        """Admit up to `batch` steps, `room` of them with a command.

        `view_age` is the time since the last pull, or infinity if a step has ended here since then.
        """
        workable = {c.name: c for c in chains if self._is_workable(c)}
        self._queue.feed(chains, workable.values())
        self._last_batch = {}
        if self._courtesy:
            self._courtesy.look_again()
        pools = self._machine.hub.pools
        for pool in [pool for pool in self._outside_pools if pool[1] != pools.version(pool[0])]:
            for waiting in self._outside_pools.pop(pool):
                self._queue.put_back(waiting)
        admitted: list[AdmittedStep] = []
        while room > 0 and len(admitted) < batch and (candidate := self._queue.pop()):
            chain = workable.get(candidate.name)
            if any(taken.transition.address == (candidate.name, candidate.step) for taken in admitted):
                continue  # The step was queued twice: by `put_first`, and in the normal way.
            if not chain or chain.id != candidate.chain or candidate.step not in chain.progress.ready:
                self._queue.withdraw(candidate)
                continue
            step = chain.steps[candidate.step]
            if self._must_wait(candidate, chains, chain, step):
                continue
            if view_age > _oldest_view_for(chain, step) and not self._machine.why_not_meant(step):
                self._queue.put_back(candidate)
                return Picked(admitted, pull_wanted=True)
            if _must_see_first(admitted, chain, step):
                self._queue.put_back(candidate)
                break
            if taken := self._consider(candidate, chain, step):
                admitted.append(taken)
                self._last_batch[taken.token] = candidate
                if taken.command:
                    room -= 1
                    self._take_slots(taken)
            if not may_go_on():
                break
        return Picked(admitted, pull_wanted=False)

    def release(self, step: AdmittedStep) -> None:
        """Give up a step's locks, and let the steps that wait for them come up again."""
        if locks := self._held.pop(step.token, None):
            locks.release()
            self._holders -= collections.Counter(locks.paths)
            self._queue.wake(locks.paths)
        if held := self._slots.pop(step.token, None):
            self._holders -= collections.Counter(held)
            self._queue.wake(held)

    def set_aside_for(self, chain: Chain, step: Step) -> float:
        """Return for how many more seconds a step is set aside, since the remote has turned down a push for it."""
        setbacks = self._machine.setbacks
        if waits.has_held_back_results(self._machine.hub, chain.name):
            return math.inf
        return max(map(setbacks.wait, subjects_of(chain, step))) if setbacks.setbacks else 0

    def go_on_with(self, step: AdmittedStep) -> None:
        """Queue a step first when it has only ended a phase, so that no other step runs between its phases."""
        chain, id = step.transition.chain, step.transition.after.id
        self._queue.put_first(Candidate((0, 0, order(id)), chain.name, chain.id, id))

    def release_all(self) -> None:
        """Give up every lock that is still held, however the tick has ended."""
        while self._held:
            self._held.popitem()[1].release()

    def offer_again(self, steps: Sequence[AdmittedStep]) -> None:
        """Queue steps of the last `pick` again, since their decisions did not land."""
        for step in steps:
            self._queue.put_back(self._last_batch[step.token])

    def shuffle(self) -> None:
        """Choose at random from now on, since other machines or ticks want the same steps."""
        self._queue.shuffle()

    def reconsider(self) -> None:
        """Let the steps that were deferred come up again."""
        self._queue.reopen()
        self._outside_pools.clear()
        self.retry_due_at = None
        self._machine.pool_turns.forget()

    def _is_workable(self, chain: Chain) -> bool:
        machine = self._machine
        is_held_back = waits.has_held_back_results(machine.hub, chain.name)
        return not (chain.fault or chain.paused or is_held_back or machine.distrust(chain))

    def _must_wait(self, candidate: Candidate, chains: Sequence[Chain], chain: Chain, step: Step) -> bool:
        """Say whether a step is set aside, has no free slot, or is left to an idle worker. It then comes up later."""
        wait = self.set_aside_for(chain, step)
        if not wait and self._courtesy and self._slots and (wanted := slots.slots_of(chain, step)):
            if taken := next((slot for slot in wanted if self._holders[slot.path]), None):
                self._queue.park(candidate, taken)
                return True
            wait = self._courtesy.wait(chains, chain, step)
        if wait:
            self._come_back_in(wait)
        return bool(wait)

    def _take_slots(self, taken: AdmittedStep) -> None:
        if self._courtesy:
            held = [slot.path for slot in slots.slots_of(taken.transition.chain, taken.transition.after)]
            self._slots[taken.token] = held
            self._holders.update(held)

    def _come_back_in(self, seconds: float) -> None:
        due_at = time.monotonic() + seconds
        self.retry_due_at = min(due_at, self.retry_due_at or due_at)

    def _consider(self, candidate: Candidate, chain: Chain, step: Step) -> AdmittedStep | None:
        token = stamps.token()
        self._held[token] = locks = HeldLocks()
        lock = None
        try:
            decision = admission.consider(self._machine, chain, step, locks)
        except Busy as busy:
            decision, lock = Defer(str(busy)), busy.resource
            if self._holders[busy.resource.path]:
                self._held.pop(token).release()
                self._machine.deferrals.note(chain, step, decision.reason, lock=lock)
                self._queue.park(candidate, busy.resource)
                return None
        except OSError as error:
            decision = Defer(str(error))
            self._machine.warn(f"step {step.id} cannot run here: {error}")
        if isinstance(decision, Defer) and self._only_we_know(step, decision):
            self._machine.deferrals.note(chain, step, decision.reason, decision.topic, lock)
        else:
            self._machine.deferrals.forget(chain, step)
        if isinstance(decision, RunCommand):
            self._holders.update(locks.paths)
            return AdmittedStep(token, self._transition(chain, step, decision, token), decision)
        self._held.pop(token).release()
        if isinstance(decision, Defer):
            self._defer(candidate, step, decision)
            return None
        return AdmittedStep(token, self._transition(chain, step, decision, token), None)

    def _only_we_know(self, step: Step, deferral: Defer) -> bool:
        """Say whether a deferral has its cause on this machine, so that other clones cannot see it in the hub."""
        machine = self._machine
        if deferral.topic in ("retry", "pool") or not step.traits.runs_command or step.work.suspended:
            return False
        return not (machine.why_not_meant(step) or machine.pause())

    def _defer(self, candidate: Candidate, step: Step, deferral: Defer) -> None:
        if step.pool and (deferral.topic == "pool" or self._machine.hub.pools.why_full(step)):
            pool = step.pool.name, self._machine.hub.pools.version(step.pool.name)
            self._outside_pools.setdefault(pool, set()).add(candidate)
        if deferral.due_in is not None:
            self._come_back_in(deferral.due_in)
        if self._queue.is_first_deferral(candidate, deferral.kind):
            self._publisher.tell(deferral.kind, candidate.name, step, deferral.reason, deferral.topic)

    def _transition(
        self, chain: Chain, step: Step, decision: GoStale | Finish | AskQuestion | CallJob | RunCommand, token: str
    ) -> Transition:
        now, claim = time.time(), self._machine.claim(token)
        if isinstance(decision, GoStale):
            return Transition(chain, attempt.gone_stale(step, decision.reason, now))
        if isinstance(decision, RunCommand):
            shares_all = self._machine.config.sharing_of(step) == "full" and self._machine.uploader.has_remote
            claim = replace(claim, agent=decision.agent, log_at=math.ceil(now) if shares_all else None)
            claimed = attempt.claimed(step, claim, now, decision.claim_name, decision.work)
            return Transition(chain, claimed, decision.questions)
        if isinstance(decision, AskQuestion):
            return Transition(chain, replace(step, asked=stamps.stamp(now)), decision.superseded, decision.ask)
        if isinstance(decision, CallJob):
            return Transition(chain, calls.marked(step, decision.call, token, now), start=decision.start)
        if not decision.is_attempt:
            return Transition(chain, attempt.settled_unclaimed(step, decision.outcome, self._publisher.run, now))
        after = attempt.settled(attempt.claimed(step, claim, now), decision.outcome, self._publisher.run, now)
        return Transition(chain, after, decision.questions)


def subjects_of(chain: Chain, step: Step) -> tuple[Subject, Subject]:
    """Return the two subjects under which a step can be set aside: itself, and its whole chain."""
    return Subject("step", chain.name, str(chain.id), step.id), Subject("chain", chain.name, str(chain.id))


def _must_see_first(batch: Sequence[AdmittedStep], chain: Chain, step: Step) -> bool:
    """Say whether a step must wait until the batch has landed, since both draw on something that the view counts."""
    taken = [one.transition.after for one in batch]
    shares_a_pool = step.pool and any(other.pool.name == step.pool.name for other in taken)
    shares_a_window = batch and (step.is_suspended_card or batch[-1].transition.resumes_in_a_window)
    shares_a_queue = step.job and any(other.job == step.job for other in taken)
    may_overspend = step.traits.works_card and chain.header.limits.spending and any(o.claim.agent for o in taken)
    return bool(shares_a_pool or shares_a_window or shares_a_queue or may_overspend)


def _oldest_view_for(chain: Chain, step: Step) -> float:
    """Return the maximum view age for a step. Its push cannot detect new answers or other steps' failures."""
    window = chain.progress.windows.get(step.member.group)
    if step.traits.works_card and chain.header.limits.spending:
        return _FRESH_FOR
    if window and step.member.position not in window.begun and window.halts_after < len(window.items) - 1:
        return _FRESH_FOR
    return sys.float_info.max if step.traits.awaits_answer else math.inf
