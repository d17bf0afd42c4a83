"""Cancels a chain that is still going after its `cancel_after`, and drops the clean-ups that then do not start.

Each wait counts from when this clone first saw its cause, on the monotonic clock, so no wall clock can shorten it.
"""

import itertools
import time

from ...hub import notices
from ...local import observations
from ...model.chain import Chain
from ...model.reporting.alerts import dropped_cleanups_alert
from ...model.reporting.reasons import retry_wait
from ...model.running.attempt import OUT_OF_TIME
from ...model.stamps import span
from ...model.words import listed
from ..context import MachineContext
from ..events import Report, TickEvent


def enforce(machine: MachineContext, name: str, report: Report) -> None:
    """Cancel the chain of that name if its time is up. The scheduler calls this after each pull, for each chain."""
    chain = machine.hub.live_chain(name)
    if not (chain and chain.header.cancel_after) or chain.fault or machine.distrust(chain):
        return
    is_going = chain.is_still_going() and not chain.paused
    # Steering gives the chain a new edition, so a chain that is retried or resumed gets its whole time again.
    counted = [chain.edition] if is_going and not chain.header.out_of_time else []
    waited = observations.observe(machine.state, f"going {name}", counted).get(chain.edition, 0)
    if waited >= chain.header.cancel_after or (is_going and chain.header.out_of_time):
        _cancel(machine, chain, report)
        _drop_cleanups(machine, name)


def _cancel(machine: MachineContext, seen: Chain, report: Report) -> None:
    """Publish the cancel, unless somebody has changed the chain. What a part leaves out follows after the next pull."""
    from ...hub import revising  # Steering takes a while to import, and few ticks need it.
    from ...model.steering import cancel_parts, time_limit

    hub, losses = machine.hub, itertools.count()

    def write() -> list[str] | None:
        chain = hub.live_chain(seen.name)
        if not chain or chain.fault or chain.edition != seen.edition or not chain.is_still_going():
            return None
        if not ((whole := time_limit.cancellation(chain, time.time())).steps or whole.header):
            return None
        part = cancel_parts.next_part(whole, setbacks=next(losses))._replace(header=whole.header)
        revising.store_revision(hub, chain, part, "cancel", OUT_OF_TIME)
        return [step.id for step in part.steps if not step.is_group]

    is_due = not seen.header.out_of_time or time_limit.cancellation(seen, time.time()).steps
    if is_due and (ids := hub.decide(write, pull=False)) is not None:
        text = f"{seen.label} is still going after its cancel_after of {span(seen.header.cancel_after or 0)}"
        report(TickEvent("job", text + (f"; cancelled: {listed(ids)}" if ids else ""), seen.name))


def _drop_cleanups(machine: MachineContext, name: str) -> None:
    """Cancel the clean-ups of a cancelled chain that have been ready for `stuck_after`, and leave a notice."""
    from ...hub import revising
    from ...model.steering import revisions, time_limit

    hub, patience = machine.hub, machine.config.stuck_after

    def waiting(chain: Chain | None) -> dict[str, str]:
        """Return the id of each clean-up that could start, under a key that changes with each attempt or retry."""
        if not (chain and chain.header.out_of_time):
            return {}
        steps = (step for step in time_limit.waiting_cleanups(chain) if not retry_wait(step, time.time()))
        return {f"{chain.id} {step.id} {step.revision} {step.attempts}": step.id for step in steps}

    def write() -> str | None:
        chain = hub.live_chain(name)
        if not chain or not (ids := [id for key, id in waiting(chain).items() if ages.get(key, 0) >= patience]):
            return None
        alert = dropped_cleanups_alert(chain, ids, f"cancelled by {OUT_OF_TIME} and then stuck for {span(patience)}")
        revision = revisions.cancel(chain, ids, OUT_OF_TIME, time.time())
        revising.store_revision(hub, chain, revision, "cancel", OUT_OF_TIME, notices.adding(hub, alert))
        return alert.message

    ages = observations.observe(machine.state, f"clean-ups {name}", waiting(hub.live_chain(name)))
    if any(age >= patience for age in ages.values()) and (message := hub.decide(write, pull=False)):
        machine.warn(message)
