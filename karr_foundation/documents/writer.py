"""Writes YAML in Perl karr's layout, so that both programs read back the same values."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import yaml

from ..errors import KarrError
from .scalars import spelling, typed

_DUMPER: Any = getattr(yaml, "CBaseDumper", yaml.BaseDumper)
# Text that some reader would take for a number, a boolean or null. Timestamps stay bare, as Perl has them.
_AMBIGUOUS = re.compile(
    r"|~|=|<<|null|true|false|yes|no|on|off|[-+]?(\.?(inf|infinity|nan)|0[box][0-9a-f_]+"
    r"|[0-9.][0-9_.:]*(e[-+]?[0-9]+)?)",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile("[\n\r\x85\u2028\u2029]")
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()


def dump(value: Any) -> bytes:
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=True)]
    _add(value, events)
    events += [yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent()]
    try:
        text: str = yaml.emit(events, Dumper=_DUMPER, allow_unicode=True)
    except UnicodeEncodeError as error:
        raise KarrError(f"{error.object[:60]!a} is not valid UTF-8 text") from None
    return text.encode()


def _add(value: Any, events: list[yaml.Event]) -> None:
    if isinstance(value, str):
        events.append(_text(value))
    elif value is None or isinstance(value, (int, float)):
        events.append(yaml.ScalarEvent(None, None, (True, True), _bare(value)))
    elif isinstance(value, (list, tuple)):
        events.append(_SEQUENCE[0])
        for item in value:
            _add(item, events)
        events.append(_SEQUENCE[1])
    elif isinstance(value, Mapping):
        events.append(_MAPPING[0])
        for key in sorted(value, key=spelling):
            events.append(_text(spelling(key)))
            _add(value[key], events)
        events.append(_MAPPING[1])
    else:
        raise KarrError(f"a {type(value).__name__} cannot be stored; use text, numbers, lists and mappings")


@functools.lru_cache(256)
def _text(value: str) -> yaml.ScalarEvent:
    style = '"' if _LINE_BREAK.search(value) else "'" if _AMBIGUOUS.fullmatch(value) else None
    return yaml.ScalarEvent(None, None, (True, True), str(value), style=style)


def _bare(value: float | None) -> str:
    if value is None:
        return "~"
    text = spelling(value)
    if isinstance(value, float) and math.isfinite(value) and not isinstance(typed(text), float):
        from decimal import Decimal  # Only for exponents, which are rare; a plain decimal reads back typed.

        text = format(Decimal(repr(float(value))), "f")
        return text if "." in text else text + ".0"
    return text
