"""Works out what `plan --amend --job` does: a chain gets its job's present plan, and its failed steps are retried."""

from collections.abc import Iterator, Mapping, Sequence

from ...errors import KarrError
from .. import graph
from ..chain import Chain
from ..progress import Progress
from ..running import cleanups
from ..running.attempt import OUT_OF_TIME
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
    staying = {step.id for step in done}
    called_off = {step.id for step in chain.having("failed") if _is_called_off(step)}
    change = amending.amendment(chain, planned, staying | called_off)
    steps = {step.id: step for step in change.steps}
    for why in filter(None, (_why_not_staying(chain.steps[id], steps) for id in sorted(staying & steps.keys()))):
        raise KarrError(f"{why}. `plan --amend FILE` would run it again, and `job start` begins afresh")
    amended = chain._replace(steps=steps, broken={}, progress=Progress.of(steps))
    # A group is summed up anew once its members are. Retrying it would repeat the done steps of its failed items.
    failed = [step.id for step in amended.failures() if not (step.is_group or step.id in called_off)]
    retried = revisions.retry(amended, failed, downstream=False, force=False)
    ordered = graph.in_running_order(steps | {step.id: step for step in retried.steps})
    renewed = {*change.renewed, *(step.id for step in retried.steps)}
    touched = {*change.touched, *(step.id for step in retried.touched)} - renewed
    return Amendment(ordered, [step.id for step in ordered if step.id in renewed], change.removed, sorted(touched))


def perhaps_undone(before: Chain, change: Amendment) -> Iterator[tuple[str, list[str]]]:
    """Yield each handler that has run and is reset, with the steps that it may have undone and that stay done."""
    kept = {step.id for step in change.steps} - {*change.renewed}
    for handler in (before.steps[id] for id in change.renewed if id in before.steps):
        has_run = handler.when == "failed" and handler.has_started_command
        if has_run and (undone := [id for id in cleanups.undone_by(before, handler) if id in kept]):
            yield handler.id, undone


def _is_called_off(step: Step) -> bool:
    """Say whether a person has cancelled a step before it ever started, and so does not want it to run."""
    return step.cancel not in (None, OUT_OF_TIME) and not (step.attempts or step.is_group)


def _why_not_staying(done: Step, steps: Mapping[str, Step]) -> str | None:
    """Say why a done step cannot count as done in the new plan. It would release the steps after it too early."""
    step = steps[done.id]
    if step.kind != done.kind:
        return f"step {step.id} is done, but the job has made a {step.kind} step of it"
    unmet = [id for id in step.needs if id not in done.needs and not steps[id].has_succeeded]
    return f"step {step.id} is done, but now needs {listed(unmet)} first" if unmet and not step.is_cleanup else None
