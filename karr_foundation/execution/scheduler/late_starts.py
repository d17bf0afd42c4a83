"""Fails the steps that no machine has started within their `start_within`."""

import time
from collections.abc import Iterable

from ...local import observations
from ...model import approvals
from ...model.chain import Chain
from ...model.reporting.reasons import retry_wait
from ...model.running import attempt, conditions
from ...model.running.attempt import Outcome
from ...model.running.transition import Transition
from ...model.stamps import span
from ...model.step import Step
from ..context import MachineContext


def overdue(machine: MachineContext, chains: Iterable[Chain], run: str) -> list[Transition]:
    """Return a transition to failed for each step that this machine has itself seen ready for too long."""
    found, now = [], time.time()
    for chain in (chain for chain in chains if not chain.fault):
        # Steering, a pause included, gives the chain a new edition, and so the wait starts again.
        waiting = {f"{chain.edition} {step.id} {step.attempts}": step for step in _waiting(machine, chain, now)}
        for key, seconds in observations.observe(machine.state, f"ready {chain.name}", waiting).items():
            if (limit := waiting[key].start_within) and seconds >= limit:
                labels = f" with the label {', '.join(waiting[key].runs_on)}" if waiting[key].runs_on else ""
                who = f"{name} did not start" if (name := waiting[key].machine) else f"no machine{labels} started"
                outcome = Outcome("failed", f"{who} it within {span(limit)}")
                found.append(Transition(chain, attempt.settled_unclaimed(waiting[key], outcome, run, now)))
    return found


def _waiting(machine: MachineContext, chain: Chain, now: float) -> list[Step]:
    """Return the steps with `start_within` that wait for nothing but a machine."""
    if chain.paused or (chain.header.format or 1) < 2 or machine.distrust(chain):
        return []
    return [
        step
        for step in chain.ready()
        if step.start_within
        and not (step.work.suspended or step.is_held or approvals.first_missing(chain, step))
        and not (retry_wait(step, now) or machine.hub.pools.why_full(step))
        and not machine.pool_turns.wait(chain, step, observe=False)
        and not conditions.outcome_without_running(chain, step)
    ]
