"""Logs of JSON lines in refs. A ref is rewritten whole, so a log is cut into segments of bounded size."""

import collections
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import KarrError
from .namespace import Namespace

SEGMENT_MAX = 8192

_SUFFIX = re.compile(r"(.*?)(?:\+([0-9]+))?")


def split(name: str) -> tuple[str, int]:
    """Return the log that a ref belongs to, and its number there."""
    match = _SUFFIX.fullmatch(name)
    assert match
    return match[1], int(match[2] or 0)


def segments(namespace: Namespace, log: str) -> list[str]:
    """Return the refs of a log, in order."""
    return sorted((name for name in namespace.names(log) if split(name)[0] == log), key=split)


def newest(namespace: Namespace, log: str) -> str:
    """Return the ref of a log that the next entry goes into, unless it is full."""
    return (segments(namespace, log) or [log])[-1]


def appended(
    namespace: Namespace, segment: str, entries: Iterable[Mapping[str, Any]], limit: int = SEGMENT_MAX
) -> dict[str, bytes]:
    """Return the writes that add `entries` to a log. The search for its newest segment starts at `segment`."""
    log, number = split(segment)
    while (following := f"{log}+{number + 1:06d}") in namespace.refs:
        segment, number = following, number + 1
    text = (namespace.read(segment) or b"").decode(errors="replace").removesuffix("\n")
    changes = {}
    for entry in entries:
        try:
            line = json.dumps(entry, ensure_ascii=False, sort_keys=True, separators=(",", ":"), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise KarrError(f"a log entry must be JSON: {error}") from None
        if text and len(text) + 1 + len(line) > limit:  # The limit is in characters, as in Perl karr.
            number += 1
            segment, text = f"{log}+{number:06d}", ""
        changes[segment] = text = f"{text}\n{line}" if text else line
    return {name: text.encode(errors="replace") for name, text in changes.items()}


def entries(namespace: Namespace, names: list[str]) -> list[dict[str, Any]]:
    """Read the entries of these segments, in order."""
    payloads = namespace.read_many(names)
    return [entry for name in names for entry in parsed(payloads[name])]


def parsed(text: bytes) -> list[dict[str, Any]]:
    """Return the entries in a segment. A line that is no JSON object is passed over."""
    found = []
    for line in text.split(b"\n"):
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(entry, dict):
            found.append(entry)
    return found


def merge_lines(ours: bytes, theirs: bytes) -> bytes:
    """Return their segment, followed by the lines that only ours has."""
    missing = lines_beyond(ours, theirs)
    return b"\n".join([theirs.rstrip(b"\n"), *missing]) if missing else theirs


def lines_beyond(ours: bytes, other: bytes) -> list[bytes]:
    """Return the lines of our segment that the other version lacks."""
    return list((collections.Counter(ours.splitlines()) - collections.Counter(other.splitlines())).elements())
