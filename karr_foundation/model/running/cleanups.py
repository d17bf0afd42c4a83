"""Finds the clean-ups that a chain owes, and those that have already run before their work."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import graph
from ..chain import Chain
from ..record import replace
from ..step import Step
from ..words import listed
from .conditions import has_failed_need


class SpentCleanups(NamedTuple):
    """Clean-ups that have already run, although work before them is about to run."""

    cleanups: list[str]
    undone: list[str]
    """The set-up steps whose effect those clean-ups may have removed."""
    to_retry: list[str]
    """The finished steps that must be retried as well, for the work to be set up and cleaned up again."""

    def __str__(self) -> str:
        undone = f" and may have undone {listed(self.undone)}" if self.undone else ""
        return f"the clean-up {listed(self.cleanups)} has already run{undone}"


def owed(chain: Chain) -> list[Step]:
    """Return the clean-ups that have yet to end and can still run, although one of their needs has begun.

    A handler with `when: failed` is owed only once there is a failure to handle.
    """
    return [step for step in _wanted(chain) if not chain.progress.can_never_run(step)]


def dropped(chain: Chain, replacement: Iterable[Step]) -> list[Step]:
    """Return the wanted clean-ups that will never run if `replacement` replaces the chain.

    That includes those which a group's `max_failures` has stopped, since a `retry` could still have run them.
    """
    kept = {step.id for step in replacement if step.state == "pending"}
    return [step for step in _wanted(chain) if step.id not in kept]


def with_debts_of(replaced: Chain, steps: Iterable[Step]) -> list[Step]:
    """Mark a new plan's steps as `owed` where the replaced chain still owes a clean-up with the same id."""
    debts = {step.id for step in _wanted(replaced) if step.when == "always"}
    return [
        replace(step, result=replace(step.result, owed=True)) if step.id in debts and step.state == "pending" else step
        for step in steps
    ]


def undone_by(chain: Chain, cleanup: Step) -> list[str]:
    """Return the set-up steps that a clean-up has undone, and that must run again before its unfinished needs.

    Those are its done needs upstream of an unfinished need, plus the steps in between, which keep the order intact.
    """
    needs = [chain.steps[need] for need in cleanup.needs if need in chain.steps]
    done = (step for step in needs if step.state == "done" and not step.is_cleanup)
    ran = {step.id for step in done if step.has_worked or step.is_planned_done or step.is_group}
    unfinished = [step.id for step in needs if step.state != "done"] if ran else []
    earlier = {step_id: chain.steps[step_id] for step_id in graph.upstream(chain.steps, unfinished)}
    again = ran | graph.downstream(earlier, ran)
    # Leave out the members of a listed group, since retrying the group covers them.
    finished = (s for s in graph.in_running_order(earlier) if s.id in again and s.state == "done")
    return [step.id for step in finished if step.member.group not in again]


def spent(chain: Chain, will_run: Sequence[str], were_done: Collection[str] = ()) -> SpentCleanups:
    """Find the clean-ups downstream of `will_run` that have already run: those that are done or in `were_done`."""
    later = [chain.steps[step_id] for step_id in sorted(graph.downstream(chain.steps, will_run))]
    have_run = [
        step
        for step in later
        if step.when == "always"
        and not (step.is_ruled_out or step.is_group)
        and (step.state == "done" or step.id in were_done)
    ]
    one_for_each_set_of_needs = {step.needs: step for step in have_run}.values()
    undone = list(dict.fromkeys(step_id for step in one_for_each_set_of_needs for step_id in undone_by(chain, step)))
    still_done = [step.id for step in have_run if step.state == "done"]
    return SpentCleanups([step.id for step in have_run], undone, [*undone, *still_done])


def _wanted(chain: Chain) -> Iterator[Step]:
    """Yield the unfinished clean-ups that have work to clean up after, and the handlers that have a failure."""

    @functools.cache
    def has_begun(id: str) -> bool:
        return any(work.attempts or work.is_planned_done for work in chain.work_of(id))

    for step in (step for step in chain.having("pending", "running") if step.is_cleanup and not step.is_group):
        window = chain.progress.windows.get(step.member.group)
        if step.result.owed:
            yield step
        elif window and chain.progress.can_never_run(step) and window.follows_its_item(step):
            continue  # Its item never began.
        elif has_failed_need(chain, step) if step.when == "failed" else any(map(has_begun, step.needs)):
            yield step
