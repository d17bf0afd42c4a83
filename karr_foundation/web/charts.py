"""Chooses the scale of an axis that shows lengths of time."""

import math

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_MOST_PARTS = 4


def ticks(longest: float) -> list[int]:
    """Return round numbers of seconds, evenly spaced from 0, of which the last is at least `longest`."""
    in_days = math.ceil(longest / _MOST_PARTS / 86400) * 86400
    step = next((step for step in _STEPS if step * _MOST_PARTS >= longest), in_days)
    return [number * step for number in range(max(1, math.ceil(longest / step)) + 1)]
