"""Arranges what the page of one chain shows: its graph, and its steps with each fan-out folded."""

from collections.abc import Sequence
from typing import NamedTuple

from ..execution.context import MachineContext
from ..model.chain import Chain
from ..model.running.group_outcome import Tally
from ..model.step import Step
from ..views.chains import most_telling, state_word
from ..views.steps import StepView, step_views, why_in_a_line
from . import layout

_LONGEST_LABEL = 28
_LONG, _OF_THE_DONE = 100, 20


class Row(NamedTuple):
    """One step of the table. A group has the rows of its members within it."""

    view: StepView
    word: str
    why: str
    members: Sequence["Row"] = ()
    hidden: int = 0
    """How many of its members are left out."""


class Node(NamedTuple):
    step: Step
    word: str
    label: str
    caption: str
    box: layout.Box


class Drawing(NamedTuple):
    nodes: Sequence[Node]
    layout: layout.Layout


def word_of(chain: Chain, step: Step) -> str:
    """Return the word for a step's badge. It tells apart the pending steps that wait for different things."""
    if step.state != "pending":
        return state_word(step)
    if chain.progress.can_never_run(step):
        return "blocked"
    if step.is_group and (window := chain.progress.windows.get(step.id)) and window.begun and not chain.is_past:
        return "running"
    is_asking = step.id in chain.progress.ready and (step.traits.awaits_answer or step.work.suspended)
    return "asking" if is_asking and not chain.is_past else "pending"


def rows(machine: MachineContext, chain: Chain, ordered: Sequence[Step], *, whole: bool) -> tuple[list[Row], int]:
    """Return the table, and how many steps it leaves out. Unless `whole`, a long list keeps what matters."""

    def chosen(steps: Sequence[Step]) -> Sequence[Step]:
        if whole or len(steps) <= _LONG:
            return steps
        telling = [*most_telling(chain, steps).steps, *(step for step in steps if step.is_group)]
        return list({step.id: step for step in telling}.values()) or steps[-_OF_THE_DONE:]

    outer = [step for step in ordered if not step.member.group]
    members: dict[str, list[Step]] = {}
    for step in sorted((step for step in ordered if step.member.group), key=lambda step: step.member.place):
        members.setdefault(step.member.group, []).append(step)
    shown = {"": chosen(outer), **{group: chosen(steps) for group, steps in members.items()}}
    views = {view.step.id: view for view in step_views(machine, chain, [s for steps in shown.values() for s in steps])}

    def row(step: Step) -> Row:
        inner = [row(member) for member in shown.get(step.id, ())]
        view = views[step.id]
        return Row(
            view, word_of(chain, step), why_in_a_line(machine, view), inner, len(members.get(step.id, ())) - len(inner)
        )

    return [row(step) for step in shown[""]], len(outer) - len(shown[""])


def drawing(chain: Chain, ordered: Sequence[Step]) -> Drawing | None:
    """Return the graph with each fan-out as one box, or None if it has too many boxes to be read."""
    steps = [step for step in ordered if not step.member.group]
    if not 0 < len(steps) <= layout.MOST_BOXES:
        return None
    number = {step.id: position for position, step in enumerate(steps)}
    number |= {id: number[group] for id, group in chain.progress.group_of.items() if group in number}
    pairs = (
        (number[need], number[step.id]) for step in ordered for need in step.needs if {need, step.id} <= number.keys()
    )
    edges = tuple(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))
    labels = [step.id if len(step.id) <= _LONGEST_LABEL else step.id[: _LONGEST_LABEL - 1] + "…" for step in steps]
    captions = [_caption(chain, step) for step in steps]
    widths = tuple(
        layout.width_for(label, f"x running{caption}") for label, caption in zip(labels, captions, strict=True)
    )
    placed = layout.layout(widths, edges)
    parts = zip(steps, labels, captions, placed.boxes, strict=True)
    return Drawing(
        [Node(step, word_of(chain, step), label, caption, box) for step, label, caption, box in parts], placed
    )


def _caption(chain: Chain, step: Step) -> str:
    if not step.is_group:
        return ""
    tally = Tally.of(chain, step)
    failed = len(tally.failed) + len(tally.excused)
    return f" {len(tally.done)}/{len(step.group.items)}" + (f", {failed} failed" if failed else "")
