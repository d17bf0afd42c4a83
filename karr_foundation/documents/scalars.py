"""Which scalars are typed, and how each one is spelled."""

import math
import re
from typing import Any

_WORDS: dict[str, Any] = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,99})\.[0-9]+")


class Number(float):
    """A fraction that remembers its spelling, so that version `1.10` does not become `1.1`."""

    text: str

    @classmethod
    def spelled(cls, text: str) -> "Number":
        number = cls(text)
        number.text = text
        return number


def fraction(text: str) -> Number | str:
    """A JSON number that is not whole. One too large for a float stays text, as JSON has no infinity."""
    number = Number.spelled(text)
    return number if math.isfinite(number) else text


def typed(plain: str) -> Any:
    """The value of an unquoted scalar. Only null, true, false and plain decimals are not text."""
    if plain in _WORDS:
        return _WORDS[plain]
    if plain[0] in "-0123456789":
        if _INTEGER.fullmatch(plain):
            return int(plain)
        if _FRACTION.fullmatch(plain):
            return Number.spelled(plain)
    return plain


def is_scalar(value: Any) -> bool:
    return isinstance(value, (str, int, float))


def spelling(value: Any) -> str:
    """A scalar as its author wrote it."""
    if type(value) is str:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return value.text if isinstance(value, Number) else str(value)


def perl_true(value: Any) -> bool:
    """Truth as Perl karr sees it: `no` and `off` are non-empty text, so they are true."""
    return value not in (None, False, "", "0")
