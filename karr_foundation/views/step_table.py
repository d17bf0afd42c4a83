"""Makes the table of a chain's steps. Of a long chain it keeps the steps that matter most."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..execution.context import MachineContext
from ..model.chain import Chain
from ..model.step import Step
from .steps import StepView, step_views, why_in_a_line

_MOST_SHOWN = {"failed or stale": 15, "running": 10, "ready": 8, "pending": 4, "done": 0}
_SHOWN_WHOLE = 40
_SHOWN_WHOLE_IN_A_TREE, _DONE_SHOWN_IN_A_TREE = 100, 20


class Row(NamedTuple):
    """One step of a table."""

    view: StepView
    why: str
    members: Sequence["Row"] = ()
    """In a tree, a group has the rows of its members within it."""
    hidden: int = 0
    """How many of the group's members are left out."""


class Table(NamedTuple):
    """Holds the rows, and how many steps of each sort are left out."""

    rows: Sequence[Row]
    left_out: Mapping[str, int]


def flat(machine: MachineContext, chain: Chain, steps: Sequence[Step], *, whole: bool) -> Table:
    """Return a screenful of rows. Members that are done or waiting get no row; their group's row counts them."""
    shown, left_out = (steps, {}) if whole else _most_telling(chain, [s for s in steps if _has_own_row(chain, s)])
    return Table([Row(view, why_in_a_line(machine, view)) for view in step_views(machine, chain, shown)], left_out)


def tree(machine: MachineContext, chain: Chain, steps: Sequence[Step], *, whole: bool) -> tuple[list[Row], int]:
    """Return rows with the members of each group within its row, and how many other steps are left out."""

    def chosen(peers: Sequence[Step]) -> Sequence[Step]:
        if whole or len(peers) <= _SHOWN_WHOLE_IN_A_TREE:
            return peers
        telling = [*_most_telling(chain, peers)[0], *(step for step in peers if step.is_group)]
        return list({step.id: step for step in telling}.values()) or peers[-_DONE_SHOWN_IN_A_TREE:]

    by_group: dict[str, list[Step]] = {"": []}
    for step in sorted(steps, key=lambda step: step.member.position):
        by_group.setdefault(step.member.group, []).append(step)
    shown = {group: chosen(peers) for group, peers in by_group.items()}
    views = {view.step.id: view for view in step_views(machine, chain, [s for peers in shown.values() for s in peers])}

    def row(step: Step) -> Row:
        view, inner = views[step.id], [row(member) for member in shown.get(step.id, ())]
        return Row(view, why_in_a_line(machine, view), inner, len(by_group.get(step.id, ())) - len(inner))

    return [row(step) for step in shown[""]], len(by_group[""]) - len(shown[""])


def _has_own_row(chain: Chain, step: Step) -> bool:
    return not step.member.group or step.state in ("running", "failed", "stale") or step.id in chain.progress.ready


def _most_telling(chain: Chain, steps: Sequence[Step]) -> tuple[Sequence[Step], dict[str, int]]:
    """Choose a screenful of the steps, those that need a person first, and count the others by their sort."""
    if len(steps) <= _SHOWN_WHOLE:
        return steps, {}
    sorts: dict[str, list[Step]] = {sort: [] for sort in _MOST_SHOWN}
    for step in steps:
        ready = step.id in chain.progress.ready
        sorts["ready" if ready else step.state if step.state in sorts else "failed or stale"].append(step)
    shown = [step for sort, most in _MOST_SHOWN.items() for step in sorts[sort][:most]]
    return shown, {sort: len(sorts[sort]) - most for sort, most in _MOST_SHOWN.items() if len(sorts[sort]) > most}
