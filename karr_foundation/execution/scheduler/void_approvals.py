"""Makes an approval pending again if it is marked as done, but does not cover the steps that wait for it."""

from collections.abc import Iterable, Iterator

from ...model import approvals
from ...model.chain import Chain
from ...model.record import replace
from ...model.running.transition import Transition
from ...model.step import Result
from ..context import MachineContext


def reopened(machine: MachineContext, chains: Iterable[Chain]) -> Iterator[Transition]:
    """Yield a transition for each such approval. It then asks again, and its question says why."""
    for chain in chains:
        if not chain.progress.approvals.before or chain.fault or chain.paused or machine.distrust(chain):
            continue
        for id, why in approvals.to_ask_again(chain).items():
            from ...model.steering import places, revisions  # Few ticks ever meet a void approval.

            pending = replace(revisions.reset(chain.steps[id]), result=Result(detail=why))
            yield Transition(chain, places.keeping_place(chain, pending))
