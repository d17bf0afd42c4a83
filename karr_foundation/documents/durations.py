"""Reads a duration as people write it: a number of seconds, or a form such as 90s, 5m, 1h30m or 2d."""

import re

from .scalars import Number

HOW_TO_WRITE = "seconds, or a length such as 90s, 5m, 1h30m or 2d"

_SECONDS = re.compile(r"([0-9]{1,18})(\.[0-9]+)?s?")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PARTS = re.compile("".join(rf"(?:([0-9]{{1,10}}) ?{unit} ?)?" for unit in _UNITS))


def seconds(text: str) -> float | None:
    """Return the seconds that a text stands for, as an int if they are whole, or None if it is no duration."""
    if match := _SECONDS.fullmatch(text):
        return Number.spelled(match[1] + match[2]) if match[2] and float(match[2]) else int(match[1])
    if text and (match := _PARTS.fullmatch(text)):
        return sum(int(count or 0) * unit for count, unit in zip(match.groups(), _UNITS.values(), strict=True))
    return None
