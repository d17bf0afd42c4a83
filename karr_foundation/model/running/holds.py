"""Keeps a late result from reviving the steps that a clean-up, a handler or a group has already gone on without.

A lost step rules out the steps after it, but its result may still come. So the push that claims a clean-up also marks
the pending steps that such a result would make ready. They go stale instead of running, and a person decides.
The mark is in each step's own ref, so compare-and-swap keeps that step and the clean-up from both being claimed.
"""

from collections.abc import Iterable
from typing import NamedTuple

from .. import graph
from ..chain import Chain
from ..record import replace
from ..step import Result, Step
from ..words import listed
from .attempt import awaits


class UndoneWork(NamedTuple):
    """Work that has succeeded after all, but that a handler may have undone while it was lost."""

    work: list[str]
    handler: str
    waiting: set[str]
    """The held steps and failed groups that depend on the work. A held member is listed by its group's id."""

    def __str__(self) -> str:
        return f"the handler {self.handler} was started after the loss of {listed(self.work)}, and may have undone it"


def held_by_taking(chain: Chain, taken: Step) -> list[Step]:
    """Return the steps to hold, with their marks, when a ready step is claimed or ended. `taken` is its new state."""
    if not (lost := losses_before(chain, taken.id)):
        return []
    revived = revived_by(chain, (replace(chain.steps[id], state="done", result=Result()) for id in lost))
    held = revived & graph.upstream(chain.steps, [taken.id])
    marked: set[str] = set()
    if taken.when == "failed" and not (taken.is_group or taken.is_ruled_out):
        # A handler may undo the lost step's work, so later steps must not use it, nor may the chain end as done.
        held |= revived & graph.downstream(chain.steps, lost)
        marked = set(lost) - graph.upstream(chain.steps, held)
    # A stale step blocks the steps after it, so only the first needs a mark. Clean-ups and groups are not blocked.
    steps = map(chain.steps.__getitem__, held)
    marked |= {step.id for step in steps if step.is_cleanup or held.isdisjoint(chain.progress.outer_needs(step))}
    unmarked = (chain.steps[id] for id in sorted(marked) if not chain.steps[id].result.held_by)
    return [replace(step, result=replace(step.result, held_by=taken.id)) for step in unmarked]


def losses_before(chain: Chain, step_id: str) -> list[str]:
    """Return the lost steps whose failure a pending clean-up, handler or group would act on."""
    step = chain.steps[step_id]
    if step.state != "pending" or not (step.is_cleanup or step.is_group):
        return []

    def causes(id: str) -> list[str]:
        step = chain.steps[id]
        if step.state in ("failed", "stale") and not step.is_cleanup:
            return []
        return [*chain.progress.dead_needs(step), *chain.progress.dead_members(step)]

    groups = [id for id in step.needs if step.when == "failed" and id in chain.progress.windows]
    before = (chain.steps[id] for id in sorted(graph.reached([step_id, *groups], causes)))
    return [step.id for step in before if step.state == "failed" and awaits(step, step.token)]


def revived_by(chain: Chain, changed: Iterable[Step]) -> set[str]:
    """Return the pending steps that can never run now, and could if these steps were changed."""
    after = chain.with_steps(changed)
    ruled_out = (step.id for step in chain.steps.values() if chain.progress.can_never_run(step))
    return {
        id
        for id in ruled_out
        if after.steps[id].state == "pending" and not after.progress.can_never_run(after.steps[id])
    }


def undone_work(chain: Chain) -> list[UndoneWork]:
    """Find the lost steps that succeeded after a handler had started, and that held steps or failed groups depend on.

    In a group, the work is the whole item.
    """
    late: dict[str, list[str]] = {}
    for step in (step for step in chain.steps.values() if step.state == "done" and step.result.late):
        window = chain.progress.windows.get(step.member.group)
        item = window.items[step.member.position] if window else [step.id]
        late.setdefault(step.outer_id, []).extend(item)
    found = []
    for work in late.values():
        later = [chain.steps[id] for id in sorted(graph.downstream(chain.steps, work))]
        handlers = [s.id for s in later if s.when == "failed" and (s.token or s.ran_command)]
        members = (member for group in later if group.is_group for member in chain.members(group))
        waiting = {s.outer_id for s in (*later, *members) if s.is_held or (s.is_group and s.state == "failed")}
        if handlers and waiting:
            found.append(UndoneWork(list(dict.fromkeys(work)), handlers[0], waiting))
    return found


def why_held(step: Step) -> str | None:
    """Say why a step that a late result has made ready may not run, if it may not."""
    if not step.is_held:
        return None
    return f"held: {step.result.held_by} went on without it while a step before it was lost"
