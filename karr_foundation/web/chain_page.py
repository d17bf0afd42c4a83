"""Arranges the graph that the page of one chain shows."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..model.chain import Chain
from ..model.running.group_outcome import Tally
from ..model.step import Step
from ..model.words import shortened
from ..views.chains import badge_word
from . import layout

_LONGEST_LABEL = 32


class Node(NamedTuple):
    step: Step
    word: str
    label: str
    caption: str
    box: layout.Box


class Drawing(NamedTuple):
    nodes: Sequence[Node]
    layout: layout.Layout


def drawing(chain: Chain, ordered: Sequence[Step], titles: Mapping[str, str]) -> Drawing | None:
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
    labels = labels_of([step.id for step in steps])
    captions = [
        f" · {shortened(titles[s.id], _LONGEST_LABEL)}" if s.id in titles else _caption(chain, s) for s in steps
    ]
    widths = tuple(
        layout.width_for(label, f"x running{caption}") for label, caption in zip(labels, captions, strict=True)
    )
    placed = layout.layout(widths, edges)
    parts = zip(steps, labels, captions, placed.boxes, strict=True)
    return Drawing(
        [Node(step, badge_word(chain, step), label, caption, box) for step, label, caption, box in parts], placed
    )


def labels_of(names: Sequence[str]) -> list[str]:
    """Cut the middle out of long names. A name stays whole if it would otherwise look like another."""
    half = _LONGEST_LABEL // 2
    short = [name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}" for name in names]
    uses = collections.Counter(short)
    return [label if uses[label] == 1 else name for name, label in zip(names, short, strict=True)]


def _caption(chain: Chain, step: Step) -> str:
    if not step.is_group:
        return ""
    tally = Tally.of(chain, step)
    failed = len(tally.failed) + len(tally.excused)
    return f" {len(tally.done)}/{len(step.group.items)}" + (f", {failed} failed" if failed else "")
