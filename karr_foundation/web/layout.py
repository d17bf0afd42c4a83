"""Finds positions for the boxes and arrows of a chain's graph. The template draws them, so that all text is escaped."""

import functools
import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

MOST_BOXES = 120
HEIGHT = 46
_GAP, _COLUMN_GAP, _MARGIN = 14, 44, 6

Edges = tuple[tuple[int, int], ...]
_Slot = tuple[int, int]
"""A box's number and a column. Outside the box's own column, the slot is a lane for the arrows from that box."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


class Layout(NamedTuple):
    """The boxes in the order in which they were given, and each arrow as an SVG path."""

    boxes: Sequence[Box]
    arrows: Sequence[str]
    width: float
    height: float


def width_for(*lines: str) -> int:
    """Return a width that holds these lines. It grows in large steps, so that a new state seldom moves a box."""
    return max(112, -(-(max(map(len, lines)) * 8 + 24) // 16) * 16)


@functools.lru_cache(32)
def layout(widths: tuple[int, ...], edges: Edges) -> Layout:
    """Lay out boxes that are in running order, each one column past its last need.

    An arrow that passes a column gets a lane of its own there, so that it crosses no box.
    """
    depths = [0] * len(widths)
    for tail, head in sorted(edges, key=lambda edge: edge[1]):
        depths[head] = max(depths[head], depths[tail] + 1)
    routes = [
        [*((tail, depth) for depth in range(depths[tail], depths[head])), (head, depths[head])] for tail, head in edges
    ]
    fed_by: dict[_Slot, list[_Slot]] = {(number, depth): [] for number, depth in enumerate(depths)}
    for before, after in dict.fromkeys(pair for route in routes for pair in itertools.pairwise(route)):
        fed_by.setdefault(after, []).append(before)

    placed: dict[_Slot, Box] = {}
    x = height = float(_MARGIN)
    for depth in range(max(depths) + 1):
        # Each slot goes as near as it can to the middle of those that lead to it, which keeps crossings few.
        column = {slot: [placed[other].middle for other in fed] for slot, fed in fed_by.items() if slot[1] == depth}
        wanted = {slot: statistics.fmean(middles or [0]) for slot, middles in column.items()}
        widest, free_from = max(widths[number] for number, _ in column if depths[number] == depth), float(_MARGIN)
        for slot in sorted(column, key=lambda slot: (wanted[slot], depths[slot[0]] != depth)):
            width, tall = (widths[slot[0]], HEIGHT) if depths[slot[0]] == depth else (widest, 0)
            placed[slot] = Box(x, round(max(free_from, wanted[slot] - tall / 2)), width, tall)
            free_from = placed[slot].y + tall + _GAP
        x, height = x + widest + _COLUMN_GAP, max(height, free_from - _GAP + _MARGIN)
    arrows = [_path([placed[slot] for slot in route]) for route in routes]
    return Layout([placed[slot] for slot in enumerate(depths)], arrows, x - _COLUMN_GAP + _MARGIN, height)


def _path(route: Sequence[Box]) -> str:
    """Return an SVG path that runs level through each column, and curves in the gap before the next."""
    parts = [f"M{route[0].x + route[0].width:g},{route[0].middle:g}"]
    for before, after in itertools.pairwise(route):
        bend = after.x - _COLUMN_GAP / 2
        parts.append(f"H{after.x - _COLUMN_GAP:g}C{bend:g},{before.middle:g} {bend:g},{after.middle:g}")
        parts.append(f" {after.x:g},{after.middle:g}")
    return "".join(parts)
