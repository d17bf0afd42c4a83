"""Turns a line of terminal output into spans of text with styles. No escape code can do more than choose a style."""

import re
from typing import NamedTuple

from ...model.words import ESCAPE

_OVERWRITTEN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)
# These would be invisible, or would reorder the text around them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ATTRIBUTES = {1: "bold", 2: "faint", 3: "italic", 4: "underline", 7: "inverse"}
_RESETS = {22: {"bold", "faint"}, 23: {"italic"}, 24: {"underline"}, 27: {"inverse"}}
_CUBE = (0, 95, 135, 175, 215, 255)


class Style(NamedTuple):
    """How text looks. A colour is one of a terminal's basic sixteen."""

    ink: int | None = None
    ground: int | None = None
    attributes: frozenset[str] = frozenset()

    @property
    def classes(self) -> str:
        """The names that `log.css` has for the style."""
        colours = (f"{kind}-{n}" for kind, n in (("ink", self.ink), ("ground", self.ground)) if n is not None)
        return " ".join([*colours, *sorted(self.attributes)])

    def after(self, parameters: str) -> "Style":
        """Return the style once an SGR code with these parameters has been read."""
        (ink, ground, attributes), codes = self, iter(parameters.split(";"))
        for code in codes:
            number, *details = map(_number, code.split(":"))
            if number in (38, 48, 58):
                if not details:
                    details = [_number(next(codes, ""))]
                    details += [_number(next(codes, "")) for _ in range({5: 1, 2: 3}.get(details[0], 0))]
                colour = _nearest(details)
                ink, ground = colour if number == 38 else ink, colour if number == 48 else ground
            elif number == 0:
                ink, ground, attributes = Style()
            elif number // 10 in (3, 9):
                ink = None if number % 10 > 7 else number % 10 + 8 * (number >= 90)
            elif number // 10 in (4, 10):
                ground = None if number % 10 > 7 else number % 10 + 8 * (number >= 100)
            elif number in _ATTRIBUTES:
                attributes |= {_ATTRIBUTES[number]}
            else:
                attributes -= _RESETS.get(number, set())
        return Style(ink, ground, attributes)


class Span(NamedTuple):
    text: str
    classes: str = ""


def spans(line: str, style: Style) -> tuple[list[Span], Style]:
    """Return what a terminal would be left showing of a line, and the style in which the next line begins."""
    shown: list[Span] = []
    for stretch in line.split("\r"):
        parts, found = ESCAPE.split(stretch), []
        for index in range(0, len(parts), 3):
            if index and parts[index - 1] == "m":
                style = style.after(parts[index - 2])
            if parts[index]:
                found.append(Span(visible(parts[index]), style.classes))
        shown = found or shown
    return shown, style


def plain(output: str) -> str:
    """Return output without its escape codes and what carriage returns have overwritten. No line is dropped."""
    output = ESCAPE.sub("", output)
    return _OVERWRITTEN.sub("", output).replace("\r", "") if "\r" in output else output


def visible(text: str) -> str:
    """Spell out each control character, as in `\\x07`."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _number(text: str) -> int:
    return int(text[:4]) if text.isdigit() else -1 if text else 0


def _nearest(details: list[int]) -> int | None:
    """Return the basic colour that is closest to one of the 256, or to red, green and blue values."""
    if details[0] == 2 and len(details) > 3:
        red, green, blue = details[-3:]
    elif details[0] != 5 or len(details) != 2 or not 0 <= (number := details[1]) < 256:
        return None
    elif number < 16:
        return number
    elif number < 232:
        red, green, blue = (_CUBE[(number - 16) // place % 6] for place in (36, 6, 1))
    else:
        red = green = blue = (number - 232) * 10 + 8
    most, least = max(red, green, blue), min(red, green, blue)
    if most - least < 32:
        return 0 if most < 64 else 8 if most < 160 else 7 if most < 224 else 15
    return sum(bit for bit, part in zip((1, 2, 4), (red, green, blue), strict=True) if 2 * part > most + least)
