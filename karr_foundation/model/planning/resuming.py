"""Checks a new plan that marks steps as done, as `export --keep-done` writes one, by the rules of `retry`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...documents.checking import Problem, refuse
from ...documents.reader import Document
from ..chain import Chain, Header
from ..progress import Progress
from ..running import attempt, cleanups, conditions
from ..step import Step
from ..words import listed
from .plan import Plan, step_locations


class DoneProblem(NamedTuple):
    """One problem with the steps that a plan marks as done."""

    step: Step
    text: str
    is_fatal: bool = False


def checked(document: Document, plan: Plan) -> Plan:
    """Return the plan of a new chain with the warnings about its done steps, or raise InvalidDocument.

    An amendment is not checked here, since it goes by the states in the chain and not by those in the document.
    """
    if not (found := list(findings(plan.header, plan.steps))):
        return plan
    locations = step_locations(document)

    def located(finding: DoneProblem) -> Problem:
        id = finding.step.outer_id
        return Problem(locations.get(id, ("steps",)), f"step {id}: {finding.text}")

    refuse(document, [located(finding) for finding in found if finding.is_fatal])
    return plan._replace(warnings=(*plan.warnings, *(document.message(*located(finding)) for finding in found)))


def findings(header: Header, steps: Sequence[Step]) -> Iterator[DoneProblem]:
    """Find windows that would exceed `max_parallel`, and clean-ups and handlers marked done before their needs run."""
    if not any(step.state == "done" for step in steps):
        return
    chain = _without_skipped_steps(header, steps)
    for id, window in chain.progress.windows.items():
        if (size := window.group.max_parallel) and len(items := window.names(window.under_way)) > size:
            text = (
                f"its `done` would put {len(items)} items under way ({listed(items)}), but its max_parallel is {size}. "
                "Take their steps out of `done`, so that each item starts again in its turn"
            )
            yield DoneProblem(chain.steps[id], text, is_fatal=True)
    will_run = [step.id for step in chain.having("pending") if not step.is_group]
    if (spent := cleanups.spent(chain, will_run)).to_retry:
        text = f"{spent}; to repeat that, do not mark these as done: {listed(spent.to_retry, 20)}"
        yield DoneProblem(chain.steps[spent.cleanups[0]], text)
    judges = conditions.judged_again(chain, will_run)
    if handlers := [step for step in judges if step.is_planned_done and step.when == "failed"]:
        ids = listed((step.id for step in handlers), 20)
        yield DoneProblem(handlers[0], f"the handler {ids} is marked as done, so it will not run for a further failure")


def _without_skipped_steps(header: Header, planned: Sequence[Step]) -> Chain:
    """Return the chain as it is once a tick has ended the steps that need no command, such as those with a false `if`.

    An export leaves such steps pending, but they must not count as work that will run.
    """
    steps = {step.id: step for step in planned}
    chain = Chain("", header, steps, {}, Progress.of(steps))
    queue = list(chain.progress.ready)
    while queue:
        step, before = steps[queue.pop()], chain.progress
        if step.id in before.ready and (outcome := conditions.outcome_without_running(chain, step)):
            steps[step.id] = attempt.settled_unclaimed(step, outcome, "", 0)
            chain = chain._replace(progress=before.after(steps, [step.id]))
            queue += chain.progress.ready.added_since(before.ready)
    return chain
