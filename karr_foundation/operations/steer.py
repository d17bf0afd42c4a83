"""Carries out an operator's commands on a chain. Every front end steers through here."""

import time
from collections.abc import Callable

from ..errors import KarrError
from ..execution.context import MachineContext
from ..execution.engine import recover_dead_ticks
from ..hub import replacing
from ..hub.hub import Hub
from ..hub.replacing import Revised
from ..machine.config import host_name
from ..model.chain import Chain
from ..model.steering import cancel_parts
from ..model.steering.commands import Order
from ..model.steering.revisions import Revision
from ..model.words import listed


def who_steers(hub: Hub) -> str:
    """Return the name under which this clone's user pauses, skips and cancels."""
    return hub.repository.acting_for or hub.repository.config.get("user.name") or f"someone on {host_name()}"


def steer(machine: MachineContext, name: str, order: Order, edition: str | None = None) -> Revised:
    """Land an order on the remote and return the change, or raise. With `edition`, the chain must still be at that."""
    who = who_steers(machine.hub)

    def decide(chain: Chain) -> Revision:
        if edition not in (None, chain.edition):
            raise KarrError(f"{chain.label} has been planned or steered since you looked at it; nothing was changed")
        return order.revision(chain, who, time.time())

    recover_dead_ticks(machine)
    if order.action == "cancel":
        return _cancel(machine.hub, name, who, decide)
    return replacing.revise(machine.hub, name, order.action, who, decide)


def _cancel(hub: Hub, name: str, who: str, decide: Callable[[Chain], Revision]) -> Revised:
    """Land a cancel in one push, or in several if it keeps losing races. Returns the changes of all of them."""
    landed: list[Revised] = []
    left: list[str] = []
    tries = 0

    def decide_part(chain: Chain) -> Revision:
        nonlocal left, tries
        if landed and chain.id != landed[0].before.id:
            raise KarrError(f"{landed[0].before.label} has been replaced meanwhile")
        whole = cancel_parts.rest(chain, left, who, time.time()) if landed else decide(chain)
        left, losses = [step.id for step in whole.steps], tries - len(landed)
        tries += 1
        return cancel_parts.next_part(whole, setbacks=losses - len(landed))

    while left or not landed:
        try:
            landed.append(replacing.revise(hub, name, "cancel", who, decide_part))
        except KarrError as error:
            if not landed:
                raise
            raise KarrError(f"the cancel has landed in part, but not for {listed(left, 20)}: {error}") from None
        cancelled = {step.id for step in landed[-1].revision.steps}
        left = [id for id in left if id not in cancelled]
    steps = [step for part in landed for step in part.revision.steps]
    return Revised(landed[0].before, Revision(steps), landed[-1].after)
