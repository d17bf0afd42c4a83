"""Works out what `plan --amend --job` does: a chain gets its job's present plan, and its failed steps are retried."""

from collections.abc import Sequence

from ...errors import KarrError
from .. import graph
from ..chain import Chain
from ..progress import Progress
from ..step import Step
from ..words import listed
from . import amending, revisions
from .amending import Amendment


def mending(chain: Chain, planned: Sequence[Step]) -> Amendment:
    """Return the amendment. Work that is done stays done, even if its step has changed."""
    if chain.state() == "done":
        raise KarrError(f"{chain.label} is done, so there is nothing to mend; `job start` runs the job again")
    if running := [step.id for step in chain.having("running")]:
        raise KarrError(f"{chain.label} is running {listed(running)}, whose scripts must not change. Wait, or cancel")
    if lost := [step.id for step in chain.having("failed") if step.may_be_running]:
        raise KarrError(f"{chain.label} has lost {listed(lost)}, which may still be running. Retry or skip it first")
    done = (step for step in chain.having("done") if not (step.is_group or step.is_ruled_out or step.when == "failed"))
    change = amending.amendment(chain, planned, staying={step.id for step in done})
    steps = {step.id: step for step in change.steps}
    amended = chain._replace(steps=steps, broken={}, progress=Progress.of(steps))
    # A group is summed up anew once its members are. Retrying it would repeat the done steps of its failed items.
    failed = [step.id for step in amended.failures() if not step.is_group]
    retried = revisions.retry(amended, failed, downstream=False, force=False)
    ordered = graph.in_running_order(steps | {step.id: step for step in retried.steps})
    renewed = {*change.renewed, *(step.id for step in retried.steps)}
    touched = {*change.touched, *(step.id for step in retried.touched)} - renewed
    return Amendment(ordered, [step.id for step in ordered if step.id in renewed], change.removed, sorted(touched))
