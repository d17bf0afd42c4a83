"""Where the boxes and arrows of a graph go."""

import itertools
import random
import re

import pytest

from karr_foundation.web.layout import layout


@pytest.mark.parametrize("seed", range(50))
def test_no_box_overlaps_another_or_an_arrow_and_each_arrow_joins_its_boxes(seed):
    dice = random.Random(seed)
    widths = tuple(dice.choice([112, 160, 256]) for _ in range(dice.randint(1, 25)))
    edges = tuple(pair for pair in itertools.combinations(range(len(widths)), 2) if dice.random() < 0.15)
    boxes, arrows, width, height = layout(widths, edges)
    assert all(0 < box.x < width - box.width and 0 < box.y < height - box.height for box in boxes)
    for one, other in itertools.combinations(boxes, 2):
        assert abs(one.y - other.y) > one.height if one.x == other.x else min(one, other).width < abs(one.x - other.x)
    for (tail, head), path in zip(edges, arrows, strict=True):
        x, y = map(float, re.match(r"M([\d.]+),([\d.]+)", path).groups())
        assert (x, y) == (boxes[tail].x + boxes[tail].width, boxes[tail].middle)
        for level_until, *end in re.findall(r"H([\d.]+)C\S+ \S+ ([\d.]+),([\d.]+)", path):
            assert not [b for b in boxes if x <= b.x < float(level_until) and b.y <= y <= b.y + b.height]
            x, y = map(float, end)
        assert (x, y) == (boxes[head].x, boxes[head].middle)
