"""Finds the chains that need a new plan, and decides whether that falls to the coordinator or to a person."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...errors import KarrError
from ...model.chain import Chain
from ...model.reporting import replanning
from ...model.reporting.replanning import ReplanRequest
from ...model.running import cleanups
from ...model.words import listed
from ..attempts.leases import LeaseKeeper
from ..attempts.recovery import Recovery
from ..context import MachineContext
from ..events import Report, TickEvent


class Handled(NamedTuple):
    """Says what became of the requests for a new plan."""

    changed_something: bool = False
    unattended: Sequence[ReplanRequest] = ()
    """The requests that are left to a person."""


def standing(machine: MachineContext, chains: Iterable[Chain]) -> list[ReplanRequest]:
    """Return these chains' requests for a new plan, leaving out the chains that are faulty or not trusted here."""
    trusted = [chain for chain in chains if not chain.fault and not machine.distrust(chain)]
    questions = machine.questions() if trusted else []
    return [request for chain in trusted for request in replanning.requests(chain, questions, time.time())]


def handle(
    machine: MachineContext, requests: Sequence[ReplanRequest], recovery: Recovery, leases: LeaseKeeper, report: Report
) -> Handled:
    """Pass this machine's coordinator the requests that it may take, and report what became of each request."""

    def tell(about: Sequence[ReplanRequest], answer: str, topic: str | None = None) -> None:
        if about:
            steps = listed(f"{r.name}/{r.step} ({r.reason})" if r.name else f"{r.step} ({r.reason})" for r in about)
            report(TickEvent("planner", f"planner wanted for {steps} -- {answer}", topic=topic and f"{steps} {topic}"))

    try:
        agent = machine.agents.coordinator()
    except KarrError as error:
        machine.warn(f"no coordinator is called: {error}")
        agent = None
    if not agent:
        tell(requests, "no coordinator is configured here, so a person must act; `status` says how")
        return Handled(unattended=requests)
    if why := machine.pause():
        tell(requests, why)
        return Handled()
    chains, most = {r.name: machine.hub.chain(r.name) for r in requests}, machine.config.max_replans
    spent = {name for name, chain in chains.items() if replanning.fruitless_replans(chain) >= most}
    exhausted = [request for request in requests if request.name in spent]
    tell(exhausted, f"the coordinator has replanned {most} times with no step done (max_replans), so a person must act")
    tell([r for r in requests if r.name not in spent and chains[r.name].paused], "its chain is paused")
    due = [r for r in requests if r.name not in spent and not chains[r.name].paused]
    # Escalated questions are not held back: an answer replaces no chain, and the clean-up may be waiting for it.
    owed = {name: cleanups.owed(chain) for name, chain in chains.items()}
    for name in (name for name, steps in owed.items() if steps):
        held = [r for r in due if r.name == name and r.policy != "escalate_to_ai"]
        tell(held, f"the coordinator waits for the clean-up {listed(step.id for step in owed[name])}")
        due = [request for request in due if request not in held]
    if not due:
        return Handled(unattended=exhausted)
    from .call import CoordinatorCall  # Few ticks need this.

    called = CoordinatorCall(machine, recovery, leases, agent).make(due)
    tell(due, called.text, called.topic)
    return Handled(called.changed_something, exhausted)
