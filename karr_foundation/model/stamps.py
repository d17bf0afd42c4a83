"""Times as the hub spells them, and the random names that go with them."""

import calendar
import datetime
import os
import re
import time
from typing import Any

_STAMP = re.compile(r"(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.\d+)?(?:Z|([-+])(\d\d):?(\d\d))?", re.ASCII)


def stamp(now: float) -> str:
    """Spell an epoch time as the hub does, in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))


def seconds(text: Any) -> int | None:
    """Return the epoch time of a stamp, or None if the text is not one."""
    match = _STAMP.fullmatch(text) if isinstance(text, str) else None
    if not match:
        return None
    offset = int(match[8] or 0) * 3600 + int(match[9] or 0) * 60
    try:
        moment = calendar.timegm(tuple(map(int, match.groups()[:6])))
    except ValueError:
        return None
    return moment + (offset if match[7] == "-" else -offset)


def in_zone(moment: int, zone: str) -> str:
    """Spell an epoch time in RFC 3339, with the offset of a time zone. An unknown zone gives the same time in UTC."""
    import zoneinfo  # Only a scheduled chain needs it.

    try:
        return datetime.datetime.fromtimestamp(moment, zoneinfo.ZoneInfo(zone)).isoformat()
    except (KeyError, ValueError, OSError, OverflowError):
        return stamp(moment).replace("Z", "+00:00")


def span(length: float) -> str:
    """Spell a length of time for people, to two units."""
    if 0 < length < 10 and length != int(length):
        return f"{length:.1f}s"
    whole = max(0, int(length))
    for large, small, names in ((86400, 3600, "dh"), (3600, 60, "hm"), (60, 1, "ms")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large}{names[0]}" + (f"{rest}{names[1]}" if rest else "")
    return f"{whole}s"


def took(length: float | None) -> str:
    """Spell how long a step took, in whole seconds. An unknown time is left blank."""
    return "" if length is None else "<1s" if length < 1 else span(int(length))


def token() -> str:
    """Return random text that makes a write unique. Without it, equal writes in one second would share a commit id."""
    return os.urandom(12).hex()


def next_sequence(now: float, *earlier: int | None) -> int:
    """Return a number above the earlier ones. The time keeps it rising even if those were lost, as by `clear`."""
    return max([int(now * 1000), *(number + 1 for number in earlier if number)])


def chain_id(now: float) -> str:
    """Make the id of a new chain."""
    return time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime(now)) + os.urandom(3).hex()


def is_chain_id(text: str) -> bool:
    """Say whether `chain_id` could have made the text."""
    return bool(re.fullmatch(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f]{6}", text))


def run_id(now: float) -> str:
    """Make the name of a new run. Its first hex digit is the fraction of the second, so runs sort as they began."""
    return time.strftime("%Y-%m-%d-%H%M%S", time.gmtime(now)) + f"{int(now % 1 * 16):x}" + os.urandom(3).hex()[1:]
