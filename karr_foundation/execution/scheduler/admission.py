"""Considers one ready step on this machine: first the checks that all kinds share, and then the kind's own."""

import time

from ...errors import KarrError
from ...machine.locks import Busy, HeldLocks
from ...model import precheck, stamps
from ...model.chain import Chain
from ...model.machines import owes
from ...model.reporting.reasons import retry_wait
from ...model.running import conditions, holds
from ...model.running.attempt import Outcome
from ...model.step import Step
from ..context import MachineContext
from ..kinds import approval
from ..kinds.decisions import Decision, Defer, Finish, GoStale, ReadyStep
from ..kinds.handlers import handler_for
from ..remote_watch import NoAnswerYet
from . import lock_holders


def consider(machine: MachineContext, chain: Chain, step: Step, locks: HeldLocks) -> Decision:
    """Decide what to do with a ready step. Its locks are taken into `locks`, or Busy is raised.

    With locks that only probe, nothing is pulled or written, which is how `status` and a dry run ask.
    """
    if why := holds.why_held(step):
        return GoStale(why)
    if outcome := conditions.outcome_without_running(chain, step):
        return Finish(outcome, is_attempt=False)  # Any machine may decide this, not only the step's own.
    directory = machine.hub.directory
    if not step.traits.awaits_plan:  # A step that waits for a plan does so on every machine.
        if why := machine.why_not_meant(step):
            return Defer(why, "skipped")
        if step.expires and stamps.stamp(time.time()) > step.expires:
            return Finish(Outcome("failed", f"not started: it expired at {step.expires}"), is_attempt=False)
        if (why := machine.pause()) and not owes(chain, step, machine.config.name):
            return Defer(why, "skipped")
        if step.traits.runs_command and (source := chain.header.source) and not machine.hub.sources.has(source.tree):
            return Defer(
                f"the hub lacks its source, {source}; run `job sync`, and if that has moved on, `plan --amend --job`"
            )
        try:
            if held := approval.holding(machine, chain, step):
                return held
            if step.traits.runs_command or (step.repo and precheck.asks_the_board(step.precheck)):
                directory = machine.directory(step.repo)
        except KarrError as error:
            return Defer(str(error), "skipped")
        if wait := retry_wait(step, time.time()):
            return Defer(f"its retry is due in {stamps.span(int(wait) + 1)}", "left pending", wait, topic="retry")
        if why := machine.hub.pools.why_full(step):
            return Defer(why, "left pending", topic="pool")
        if turn := machine.pool_turns.wait(chain, step, observe=not locks.probing):
            return Defer(turn.why, "left pending", turn.seconds, topic="pool")
    try:
        return handler_for(step.traits)(ReadyStep(machine, chain, step, directory, locks))
    except NoAnswerYet as error:
        return Defer(str(error))
    except KarrError as error:
        machine.warn(f"step {step.id} cannot run here: {error}")
        return Defer(str(error))


def probe(machine: MachineContext, chain: Chain, step: Step) -> Decision:
    """Return the decision that a tick would come to for a ready step, without pulling, claiming or keeping a lock."""
    try:
        return consider(machine, chain, step, HeldLocks(probing=True))
    except Busy as busy:
        why, is_ours = lock_holders.explain(machine, step, busy.resource)
        return Defer(why, topic="lock" if is_ours else None)
    except OSError as error:
        return Defer(str(error))
