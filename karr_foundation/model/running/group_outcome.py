"""Sums up how the items of a fan-out have done."""

from typing import NamedTuple

from ..chain import Chain
from ..step import Result, Step
from ..words import listed, plural
from .attempt import Outcome


class Tally(NamedTuple):
    """The items of a group, by how they stand."""

    done: list[str]
    failed: list[str]
    excused: list[str]
    """These have finished with a failure that `may_fail` allows."""
    under_way: list[str]
    waiting: list[str]
    not_run: list[str]
    """These can never finish, although no step of theirs has failed."""

    @classmethod
    def of(cls, chain: Chain, group: Step) -> "Tally":
        tally, window = cls([], [], [], [], [], []), chain.progress.windows.get(group.id)
        for position, item in enumerate(group.group.items, 1):
            if not window or position not in window.items:
                tally.not_run.append(item)
            elif position in window.failed:
                tally.failed.append(item)
            elif position in window.unfinished:
                (tally.under_way if position in window.begun else tally.waiting).append(item)
            elif all(chain.steps[id].has_succeeded for id in window.items[position]):
                (tally.excused if position in window.excused else tally.done).append(item)
            else:
                tally.not_run.append(item)
        return tally

    def __str__(self) -> str:
        parts = [f"{len(self.done):,} of {plural(sum(map(len, self)), 'item')} done"]
        named = {
            "failed": self.failed,
            "failed, as may_fail allows": self.excused,
            "under way": self.under_way,
            "not run": self.not_run,
        }
        parts += [f"{word}: {listed(items)}" for word, items in named.items() if items]
        return "; ".join(parts + ([f"{len(self.waiting):,} waiting"] if self.waiting else []))


def group_outcome(chain: Chain, group: Step) -> Outcome:
    """Judge a group whose members have all ended. An item that could not run counts against `max_failures` too.

    An excused item does not count against it, but the output `failed` includes it, since its work did not happen.
    """
    tally, budget = Tally.of(chain, group), group.group.budget
    result = Result(outputs={"done": str(len(tally.done)), "failed": str(len(group.group.items) - len(tally.done))})
    if group.cancel:
        return Outcome("failed", f"cancelled by {group.cancel}; {tally}", result)
    if len(tally.failed) + len(tally.not_run) > budget:
        return Outcome("failed", f"{tally}; max_failures is {budget}", result)
    return Outcome("done", str(tally) if group.group.items else "no card could be picked", result)
