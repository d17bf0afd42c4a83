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
        before = chain.progress.approvals.before
        if not before or chain.fault or chain.paused or machine.distrust(chain):
            continue
        waiting = (step for step in map(chain.steps.__getitem__, before) if step.state == "pending")
        needed = {id for step in waiting if not chain.progress.can_never_run(step) for id in before[step.id]}
        for approval in map(chain.steps.__getitem__, sorted(needed)):
            if approval.state == "done" and (why := approvals.why_void(chain, approval)):
                from ...model.steering import places, revisions  # Few ticks ever meet a void approval.

                pending = replace(revisions.reset(approval), result=Result(detail=why))
                yield Transition(chain, places.keeping_place(chain, pending))
