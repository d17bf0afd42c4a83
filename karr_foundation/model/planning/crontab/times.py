"""Reads the time fields of a crontab's line. Cron knows less than a job's schedule does, apart from cronie's `~`."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from ....documents.checking import shown
from ....errors import KarrError

REBOOT = "@reboot"

_WORDS = (REBOOT, "@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_ITEM = re.compile(r"(?:\*|(?P<first>\w+)-(?P<last>\w+))(?:/(?P<step>[0-9]{1,9}))?|(?P<only>\w+)", re.ASCII)


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: Sequence[str] = ()

    def number(self, text: str) -> int:
        """Return the value that a number or a name stands for, or raise if the field has no such value."""
        if text.lower() in self.names:
            return self.low + self.names.index(text.lower())
        if re.fullmatch("[0-9]{1,9}", text) and self.low <= int(text) <= self.high:
            return int(text)
        names = f", or {self.names[0]} to {self.names[-1]}" if self.names else ""
        raise KarrError(f"{shown(text)} is no {self.title}; cron takes {self.low} to {self.high}{names}")


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec".split()),
    _Field("day of the week", 0, 7, "sun mon tue wed thu fri sat".split()),
)


def schedule_of(times: str, seed: str) -> str:
    """Return the schedule for five fields or an @ word, or raise KarrError with what cron finds wrong in them.

    Each random range becomes one of its values, which is always the same for one `seed`.
    """
    if times.startswith("@"):
        if times not in _WORDS:
            raise KarrError(f"cron does not know {shown(times)}; it knows {', '.join(_WORDS)}")
        return times
    fields = zip(times.split(" "), _FIELDS, strict=True)
    return " ".join(",".join(_item(item, field, seed) for item in text.split(",")) for text, field in fields)


def _item(text: str, field: _Field, seed: str) -> str:
    """Check one item of a field's list, and return it as a schedule spells it."""
    if "~" in text:
        first, _, last = text.partition("~")
        values = _range(first or str(field.low), last or str(field.high), field, text)
        return str(values[zlib.crc32(f"{seed} {field.title} {text}".encode()) % len(values)])
    if not (match := _ITEM.fullmatch(text)):
        raise KarrError(f"{shown(text)} is no {field.title}; cron takes *, N, N-M, */STEP, N-M/STEP and lists of those")
    if match["only"]:
        field.number(text)
    elif match["first"]:
        _range(match["first"], match["last"], field, text)
    if match["step"] and not int(match["step"]):
        raise KarrError(f"the {field.title} {shown(text)} has a step of 0")
    return text


def _range(first: str, last: str, field: _Field, written: str) -> range:
    if values := range(field.number(first), field.number(last) + 1):
        return values
    mend = f"{field.number(first)}-{field.high},{field.low}-{field.number(last)}"
    raise KarrError(f"the range {shown(written)} runs backwards, and cron does not wrap around; write {mend}")
