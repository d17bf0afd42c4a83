"""Writes YAML in Perl karr's layout, so that both programs read back the same values."""

import functools
import json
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
_MAPPING_START = yaml.MappingStartEvent(None, None, True, flow_style=False)
_MAPPING_END = yaml.MappingEndEvent()
_SEQUENCE_START = yaml.SequenceStartEvent(None, None, True, flow_style=False)
_SEQUENCE_END = yaml.SequenceEndEvent()


def dump(value: Any, *, for_people: bool = False) -> bytes:
    """Return a value as YAML. `for_people` keeps the order of keys, and writes text of several lines as a block."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=True)]
    _append_events(value, events, for_people)
    events += [yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent()]
    try:
        text: str = yaml.emit(events, Dumper=_DUMPER, allow_unicode=True, width=10**6 if for_people else None)
    except UnicodeEncodeError as error:
        raise KarrError(f"{error.object[:60]!a} is not valid UTF-8 text") from None
    return text.encode()


def dump_json(value: Any) -> bytes:
    """Return a value as compact JSON with sorted keys."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def _append_events(value: Any, events: list[yaml.Event], for_people: bool) -> None:
    if isinstance(value, str):
        is_block = for_people and "\n" in value
        events.append(yaml.ScalarEvent(None, None, (True, True), value, style="|") if is_block else _text_event(value))
    elif value is None and for_people:  # In a person's document, ~ may stand for the home directory.
        events.append(yaml.ScalarEvent(None, None, (True, True), "null"))
    elif value is None or isinstance(value, (int, float)):
        events.append(yaml.ScalarEvent(None, None, (True, True), _unquoted(value)))
    elif isinstance(value, (list, tuple)):
        events.append(_SEQUENCE_START)
        for item in value:
            _append_events(item, events, for_people)
        events.append(_SEQUENCE_END)
    elif isinstance(value, Mapping):
        events.append(_MAPPING_START)
        for key in value if for_people else sorted(value, key=spelling):
            events.append(_text_event(spelling(key)))
            _append_events(value[key], events, for_people)
        events.append(_MAPPING_END)
    else:
        raise KarrError(f"a {type(value).__name__} cannot be stored; use text, numbers, lists and mappings")


@functools.lru_cache(256)
def _text_event(value: str) -> yaml.ScalarEvent:
    """Return the event for a string, quoted if it has a line break or could be read as another type."""
    if _LINE_BREAK.search(value):
        style = '"'
    elif _AMBIGUOUS.fullmatch(value):
        style = "'"
    else:
        style = None
    return yaml.ScalarEvent(None, None, (True, True), str(value), style=style)


def _unquoted(value: float | None) -> str:
    """Spell null, a boolean or a number so that it is read back with the same type."""
    if value is None:
        return "~"
    text = spelling(value)
    if isinstance(value, float) and math.isfinite(value) and not isinstance(typed(text), float):
        # An exponent would be read back as text. That is rare, so `decimal` is imported only here.
        from decimal import Decimal

        text = format(Decimal(repr(float(value))), "f")
        return text if "." in text else text + ".0"
    return text
