"""Decides how soon a worker polls the hub again: sooner if its next step only waits for other machines."""

from collections.abc import Callable, Collection

from ..chain import Chain
from ..step import Step

_QUICKEST = 0.1
_SHARE_OF_THE_WAIT = 1 / 8


def awaited_elsewhere(chain: Chain, could_take: Callable[[Step], bool], ours: Collection[str]) -> set[str]:
    """Return the running or ready steps of other machines that are all that delays a step this machine could take.

    `ours` are the tokens of the steps that run here.
    """
    if chain.fault or chain.paused:
        return set()
    progress, steps = chain.progress, chain.steps
    at_work, elsewhere = _at_work(chain, could_take, ours)
    found: set[str] = set()
    following = {later for id in elsewhere for later in progress.dependents.get(id, ())}
    for step in (steps[id] for id in following if steps[id].state == "pending"):
        if at_work.issuperset(awaited := progress.awaited(step)):
            # A group ends along with its last member, so the steps after it are next.
            next_steps = [steps[id] for id in progress.dependents.get(step.id, ())] if step.is_group else [step]
            if any(later.traits.runs_command and could_take(later) for later in next_steps):
                found |= elsewhere.intersection(awaited)
    for group, window in progress.windows.items():
        waiting = (id for position in window.near() for id in window.items[position])
        if any(could_take(steps[id]) and not progress.awaited(steps[id]) for id in waiting):
            found |= {id for id in elsewhere if progress.group_of.get(id) == group}
    return found


def awaited_by_next_start(chain: Chain, could_take: Callable[[Step], bool], ours: Collection[str]) -> set[str]:
    """Return the last steps of a job's chain that other machines work on, if this one could begin the next chain.

    That is judged by the first steps of this chain, since the next has not been planned yet.
    """
    commands = [step for step in chain.steps.values() if step.traits.runs_command]
    if chain.fault or chain.paused or not any(could_take(step) for step in commands if not step.needs):
        return set()
    at_work, elsewhere = _at_work(chain, could_take, ours)
    to_come = (step for step in commands if step.state == "pending" and not chain.progress.can_never_run(step))
    return elsewhere if at_work.issuperset(step.id for step in to_come) else set()


def _at_work(chain: Chain, could_take: Callable[[Step], bool], ours: Collection[str]) -> tuple[set[str], set[str]]:
    """Return the running steps and the ready commands, and those among them that are other machines'."""
    steps, running = chain.steps, chain.having("running")
    at_work = {step.id for step in running} | {id for id in chain.progress.ready if steps[id].traits.runs_command}
    elsewhere = {step.id for step in running if step.token not in ours}
    return at_work, elsewhere | {id for id in at_work if steps[id].state == "pending" and not could_take(steps[id])}


def pause(waited: float | None, poll: float) -> float:
    """Return the delay until the next poll. `waited` is how long the same steps have been awaited, or None."""
    return poll if waited is None else min(poll, max(_QUICKEST, waited * _SHARE_OF_THE_WAIT))
