"""Sees the steps that wait for a called job to their end. Any tick may do that, since such a step is on no machine."""

import functools
import time

from ..hub import starts, waits
from ..hub.hub import Hub
from ..model.running import calls
from ..model.running.calls import Standing
from ..model.running.transition import Transition
from ..model.step import StepAddress
from ..model.words import listed
from .events import Report, TickEvent
from .scheduler.publisher import StepPublisher


def pass_on_cancels(hub: Hub, name: str, report: Report) -> None:
    """Cancel the work in each chain that a cancelled step has called, and again whenever more of it is ready."""
    chain = hub.live_chain(name)
    for step in (step for step in calls.open_calls(chain) if step.cancel) if chain else ():
        if cancelled := hub.decide(functools.partial(_cancel_called, hub, StepAddress(name, step.id)), pull=False):
            report(TickEvent("job", f"job {step.job}: cancelled with its caller: {listed(cancelled)}", step.job))


def end(hub: Hub, name: str, publisher: StepPublisher) -> None:
    """End those of a chain's calls whose starts are over. One whose start is missing takes a second pull."""
    seen = _over(hub, name)
    missing = {id for id, found in seen.items() if found.phase == "missing"}

    def write() -> None:
        chain, now = hub.chain(name), time.time()
        over = {id: found for id, found in _over(hub, name).items() if found.phase != "missing" or id in missing}
        if ended := [calls.ended(chain.steps[id], found, publisher.run, now) for id, found in over.items()]:
            publisher.publish([Transition(chain, step) for step in ended])

    if seen:
        hub.decide(write, pull=bool(missing))


def _over(hub: Hub, name: str) -> dict[str, Standing]:
    """Return the starts that are over, by the ids of their calling steps. Results that the fleet lacks do not count."""
    if not (chain := hub.live_chain(name)) or waits.has_held_back_results(hub, name):
        return {}
    steps = (step for step in calls.open_calls(chain) if not waits.has_held_back_results(hub, step.job))
    return {step.id: found for step in steps if not (found := starts.of_call(hub, step)).is_open}


def _cancel_called(hub: Hub, caller: StepAddress) -> list[str]:
    from ..hub import revising  # Steering takes a while to import, and few ticks need it.
    from ..model.steering import revisions

    step = hub.stored_step(caller)
    if not (step and step.is_calling and step.cancel and starts.of_call(hub, step).phase == "going"):
        return []
    called = hub.chain(step.job)
    revision = revisions.Revision() if called.fault else revisions.cancel_work(called, step.cancel, time.time())
    if revision.steps:
        revising.store_revision(hub, called, revision, "cancel", step.cancel)
    return [step.id for step in revision.steps if not step.is_group]
