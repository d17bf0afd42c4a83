"""Chooses which of a chain's steps to show, and the word for the state of each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model import graph
from ..model.chain import Chain
from ..model.step import ID, State, Step

_MOST_SHOWN = {"failed or stale": 15, "running": 10, "ready": 8, "pending": 4, "done": 0}
_SHOWN_WHOLE = 40


class Selection(NamedTuple):
    """The steps of a long chain that are worth showing, and how many of each sort are left out."""

    steps: Sequence[Step]
    left_out: Mapping[str, int] = {}


class Node(NamedTuple):
    """One step in a drawing. It holds no free text, so it is safe in any format."""

    id: str
    kind: str
    state: State
    needs: tuple[str, ...]
    word: str
    """What people are shown for the state."""
    remarks: tuple[str, ...] = ()
    """A few words for each key that decides whether the step runs or counts."""


def state_word(step: Step) -> str:
    """Return the word that people are shown for a step's state. "done" is kept for work that has happened."""
    if step.is_group and step.state == "done" and step.result.outputs.get("failed", "0") != "0":
        return "partial"
    return "skipped" if step.is_ruled_out else step.state


def with_groups_folded(chain: Chain, steps: Sequence[Step]) -> list[Step]:
    """Leave out the members of groups that are done or only wait, since the group's own row counts them."""
    return [
        step
        for step in steps
        if not step.member.group or step.state in ("running", "failed", "stale") or step.id in chain.progress.ready
    ]


def most_telling(chain: Chain, steps: Sequence[Step]) -> Selection:
    """Choose a screenful of the steps, those that need a person first. A short list stays as it is."""
    if len(steps) <= _SHOWN_WHOLE:
        return Selection(steps)
    groups: dict[str, list[Step]] = {group: [] for group in _MOST_SHOWN}
    for step in steps:
        ready = step.id in chain.progress.ready
        groups["ready" if ready else step.state if step.state in groups else "failed or stale"].append(step)
    return Selection(
        [step for group, most in _MOST_SHOWN.items() for step in groups[group][:most]],
        {group: len(groups[group]) - most for group, most in _MOST_SHOWN.items() if len(groups[group]) > most},
    )


def nodes(chain: Chain) -> list[Node]:
    """Return the chain's graph, each node after its needs. An unreadable step is a failed node of no kind."""
    found = [Node(step_id, "", "failed", (), "failed") for step_id in chain.broken if ID.fullmatch(step_id)]
    known = {*chain.steps, *(node.id for node in found)}
    for step in graph.in_running_order(chain.steps):
        marks = {"on failure": step.when == "failed", "conditional": bool(step.condition), "may fail": step.may_fail}
        needs, remarks = tuple(need for need in step.needs if need in known), tuple(filter(marks.get, marks))
        found.append(Node(step.id, step.kind, step.state, needs, state_word(step), remarks))
    return found
