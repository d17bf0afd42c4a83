"""Reads from an agent's output when the usage limit that it has met will be lifted."""

import contextlib
import datetime
import re
import zoneinfo

_FURTHEST = 8 * 86400  # No provider's limit lasts longer than a week.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_CUE = r"\b(?:resets?|try again|until)"
_EPOCH = re.compile(r'(?:limit reached\||resets_?at\\?"\s*:\s*)([0-9]{10})\b', re.IGNORECASE)
_SPAN = re.compile(rf"{_CUE} in ((?:[0-9]{{1,6}} ?[dhms][a-z]*,? ?(?:and )?){{1,4}})", re.IGNORECASE)
_STAMP = re.compile(
    rf"{_CUE}(?: at)? ([0-9-]{{10}}[T ][0-9:]{{5,8}})(?:\.[0-9]+)? ?(Z|UTC|[+-][0-9:]{{5}})?", re.IGNORECASE
)
_CLOCK = re.compile(
    rf"{_CUE}(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>[0-9]{{1,2}})[a-z]*,?"
    r"(?: [0-9]{4})?(?: at)? )?(?P<hour>[0-9]{1,2})(?=:| ?[ap]m)(?::(?P<minute>[0-9]{2}))? ?(?P<half>[ap]m)?"
    r"(?: ?\(?(?P<zone>UTC|\w+/[\w/+-]+))?",
    re.IGNORECASE,
)


def reset_time(output: bytes, now: float) -> float | None:
    """Return the time that the end of the output names, if that lies within the coming days."""
    text = output[-8000:].decode(errors="replace")
    text = "\n".join(line for line in text.split("\n") if not re.search('"status": ?"allowed', line))
    for pattern, read in ((_EPOCH, _from_epoch), (_STAMP, _from_stamp), (_SPAN, _from_span), (_CLOCK, _from_clock)):
        for match in reversed(list(pattern.finditer(text))):
            with contextlib.suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
                if now < (when := read(match, now)) <= now + _FURTHEST:
                    return when
    return None


def _from_epoch(match: re.Match[str], now: float) -> float:
    return int(match[1])


def _from_stamp(match: re.Match[str], now: float) -> float:
    offset = "+00:00" if (match[2] or "").isalpha() else match[2] or ""
    return datetime.datetime.fromisoformat(match[1] + offset).timestamp()


def _from_span(match: re.Match[str], now: float) -> float:
    parts = re.findall("([0-9]+) ?(?!ms)([dhms])", match[1].lower())
    return now + sum(int(count) * _UNITS[unit] for count, unit in parts)


def _from_clock(match: re.Match[str], now: float) -> float:
    """Return the next time that the clock shows. Without a zone it is this machine's, as for the agent."""
    today = datetime.datetime.fromtimestamp(now, zoneinfo.ZoneInfo(match["zone"]) if match["zone"] else None)
    hour = int(match["hour"]) % 12 + 12 * (match["half"].lower() == "pm") if match["half"] else int(match["hour"])
    first = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    days = [first + datetime.timedelta(days=count) for count in range(9)]
    if match["month"]:
        date = _MONTHS.index(match["month"].lower()) + 1, int(match["day"])
        days = [day for day in days if (day.month, day.day) == date]
    # A time that has only just passed is not tomorrow's: the provider's clock may be behind ours.
    return next((day.timestamp() for day in days if day.timestamp() > now - 600), now)
