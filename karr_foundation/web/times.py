"""Spells times in the reader's zone, which the page's script sends as a cookie."""

import datetime
import functools
import re
import time
import zoneinfo
from urllib.parse import unquote

import flask

from ..model import stamps

ZONE_COOKIE = "karr-chain-zone"

When = str | float | None
"""A stamp or an epoch time. Anything that is neither is spelled as nothing."""

_STAMP = re.compile(r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


def readers_zone() -> datetime.tzinfo:
    if "zone" not in flask.g:
        flask.g.zone = _zone(unquote(flask.request.cookies.get(ZONE_COOKIE, "")))
    zone: datetime.tzinfo = flask.g.zone
    return zone


def clock(when: When, *, with_seconds: bool = False) -> str:
    """Spell the time of day, as in "02:30"."""
    return f"{at:%H:%M:%S}"[: 8 if with_seconds else 5] if (at := _in(readers_zone(), when)) else ""


def day(when: When) -> str:
    """Spell the date, as in "2 Jan"."""
    return f"{at.day} {at:%b}" if (at := _in(readers_zone(), when)) else ""


def local(when: When, job_zone: str | None = None, *, with_seconds: bool = False) -> str:
    """Spell a time as in "Sat 2 Jan 02:30". If the clocks in `job_zone` then differ, their time follows."""
    return _local(when, readers_zone(), job_zone, with_seconds, int(time.time() / 86400))


@functools.lru_cache(10_000)  # The home page of a large hub has thousands of times, and nearly all stay the same.
def _local(when: When, zone: datetime.tzinfo, job_zone: str | None, with_seconds: bool, today: int) -> str:
    if not (at := _in(zone, when)):
        return ""
    year = f" {at.year}" if abs(at.timestamp() / 86400 - today) > 180 else ""
    text = f"{at:%a} {at.day} {at:%b}{year} " + f"{at:%H:%M:%S}"[: 8 if with_seconds else 5]
    if job_zone and (there := at.astimezone(_zone(job_zone))).utcoffset() != at.utcoffset():
        weekday = f"{there:%a} " * (there.date() != at.date())
        return f"{text} ({weekday}{there:%H:%M} {str(there.tzinfo).rpartition('/')[2].replace('_', ' ')})"
    return text


def ago(when: When) -> str:
    if (moment := _seconds(when)) is None:
        return ""
    seconds = int(time.time() - moment)
    length = stamps.span(abs(seconds) if abs(seconds) < 60 else abs(seconds) // 60 * 60)
    return f"in {length}" if seconds < -1 else "just now" if seconds < 5 else f"{length} ago"


def with_local_times(message: str | None) -> str:
    """Respell the stamps within one of our messages."""
    return _STAMP.sub(lambda found: local(found[0]) or found[0], message or "")


def _seconds(when: When) -> float | None:
    return stamps.seconds(when) if isinstance(when, str) else when


def _in(zone: datetime.tzinfo, when: When) -> datetime.datetime | None:
    moment = _seconds(when)
    return datetime.datetime.fromtimestamp(moment, zone) if moment is not None and 0 <= moment < 10**11 else None


def _zone(name: str) -> datetime.tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return datetime.timezone.utc
