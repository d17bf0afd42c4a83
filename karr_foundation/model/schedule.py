"""The times at which a job is to start. All times are whole epoch seconds."""

import datetime
import heapq
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from ..documents.checking import Problem, shown, suggestion

_WORDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_HOW_TO_WRITE = f"write minute, hour, day, month and weekday, or one of: {', '.join(_WORDS)}"
_SOME_DAY = datetime.datetime(2001, 1, 1)


class _Field(NamedTuple):
    """One field of a cron expression. Its values start over with each `period`."""

    unit: str
    period: str
    size: int


_FIELDS = (
    _Field("second", "minute", 60),
    _Field("minute", "hour", 60),
    _Field("hour", "day", 24),
    _Field("day", "month", 31),
    _Field("month", "year", 12),
    _Field("weekday", "week", 7),
)


class Schedule(NamedTuple):
    """Cron expressions in one time zone. A time that several of them name comes once."""

    expressions: tuple[str, ...]
    timezone: str = "UTC"

    def problems(self) -> Iterator[Problem]:
        """Find what is wrong with the schedule. The other methods need one that has no problem."""
        try:
            zone = self._zone()
        except (KeyError, ValueError, OSError):
            import zoneinfo

            hint = suggestion(self.timezone, zoneinfo.available_timezones()) or "; write one such as Europe/Berlin"
            yield Problem(("timezone",), f"there is no time zone {shown(self.timezone)}{hint}")
            zone = datetime.timezone.utc
        for number, expression in enumerate(self.expressions):
            if why := _why_invalid(expression, zone):
                yield Problem(("schedule", number), f"the schedule {shown(expression)} {why}")

    def doubts(self) -> Iterator[Problem]:
        """Find the steps, such as `*/90` minutes, that read as an interval and are none."""
        for number, expression in enumerate(self.expressions):
            for text, field in zip(_six_fields(expression), _FIELDS, strict=True):
                if what := _uneven_step(text, field):
                    cause = f"a step starts over with each {field.period}, so {text} {what}"
                    mend = "List the values that you mean, in several expressions if need be"
                    yield Problem(("schedule", number), f"the schedule {shown(expression)}: {cause}. {mend}")

    def after(self, moment: float) -> Iterator[int]:
        """Yield the times that are later than `moment`, in order."""
        merged = heapq.merge(*(self._times(expression, moment) for expression in self.expressions))
        return (time for time, _ in itertools.groupby(merged) if time > moment)

    def latest(self, now: float) -> int | None:
        """Return the last time that is not later than `now`."""
        earlier = (next(self._times(expression, int(now) + 1, reverse=True), None) for expression in self.expressions)
        found = max((time for time in earlier if time is not None and time <= now), default=None)
        if found is not None and datetime.datetime.fromtimestamp(int(now) + 1, self._zone()).fold:
            # When DST ends and an hour repeats, cronsim searches back by wall clock and misses the first pass.
            return max(itertools.takewhile(lambda time: time <= now, self.after(found)), default=found)
        return found

    def count_between(self, after: int, before: int) -> int:
        """Count the times that are later than `after` and earlier than `before`.

        Whole days on which the same expressions apply have the same times, so only one of them is gone through.
        """
        zone, total, position = self._zone(), 0, after + 1
        per_day: dict[tuple[bool, ...], int] = {}
        while True:
            firsts = [next(Schedule((one,), self.timezone).after(position - 1), before) for one in self.expressions]
            if (first := min(firsts, default=before)) >= before:
                return total
            day = datetime.datetime.fromtimestamp(first, zone).date()
            midnight = datetime.datetime.combine(day, datetime.time(), zone)
            start = int(midnight.timestamp())
            end = max(int((midnight + datetime.timedelta(days=1)).timestamp()), first + 1)
            offsets = {datetime.datetime.fromtimestamp(edge, zone).utcoffset() for edge in (start - 1, end)}
            if position <= start and end <= before and len(offsets) == 1:
                if (applying := tuple(time < end for time in firsts)) not in per_day:
                    per_day[applying] = self._count_singly(first, end)
                total += per_day[applying]
            else:
                total += self._count_singly(first, min(end, before))
            position = end

    def local(self, moment: float) -> str:
        """Spell a time in the schedule's own zone, for people. It has seconds if the schedule has."""
        clock = "%H:%M:%S" if any(_six_fields(one)[0].strip("0") for one in self.expressions) else "%H:%M"
        return datetime.datetime.fromtimestamp(moment, self._zone()).strftime(f"%a %Y-%m-%d {clock} %Z")

    def _zone(self) -> datetime.tzinfo:
        if self.timezone in ("localtime", "posixrules"):  # These zones differ from machine to machine.
            raise ValueError(self.timezone)
        if self.timezone == "UTC":
            return datetime.timezone.utc
        import zoneinfo  # It takes a hundredth of an idle tick.

        return zoneinfo.ZoneInfo(self.timezone)

    def _times(self, expression: str, start: float, *, reverse: bool = False) -> Iterator[int]:
        """Yield an expression's times from `start` on, or back. In an hour that repeats, some may be on its wrong side.

        cronsim runs a fixed time once on the days when DST changes, but only if it gets five fields. So it finds the
        minutes, and the seconds are added here.
        """
        second, *rest = _six_fields(expression)
        seconds = [0] if second == "0" else sorted(CronSim(expression, _SOME_DAY).seconds, reverse=reverse)
        minutes = self._minutes(" ".join(rest), int(start) - (0 if reverse else seconds[-1]), reverse=reverse)
        times = (minute + second for minute in minutes for second in seconds)
        return (time for time in times if time < start) if reverse else times

    def _minutes(self, five_fields: str, start: int, *, reverse: bool) -> Iterator[int]:
        zone = self._zone()
        for moment in CronSim(five_fields, datetime.datetime.fromtimestamp(start, zone), reverse=reverse):
            time = int(moment.timestamp())
            if time - 1 > start and datetime.datetime.fromtimestamp(time, zone).hour != moment.hour:
                # cronsim has jumped to a midnight that DST skips. It gets that right if it comes from just before.
                yield from self._minutes(five_fields, time - 1, reverse=reverse)
                return
            yield time

    def _count_singly(self, first: int, end: int) -> int:
        return sum(1 for _ in itertools.takewhile(lambda time: time < end, self.after(first - 1)))


def _six_fields(expression: str) -> list[str]:
    fields = _WORDS.get(expression, expression).split()
    return fields if len(fields) == 6 else ["0", *fields]


def _why_invalid(expression: str, zone: datetime.tzinfo) -> str | None:
    """Say what is wrong with an expression and what to write, as the end of a sentence that names it."""
    fields = _WORDS.get(expression, expression).split()
    if fields[:1] == ["@reboot"]:
        return "names no time, and a job starts once for the whole fleet; leave that line in the machine's crontab"
    if named := re.match(r"\s*(?:CRON_)?TZ=(\S{0,60})", expression):
        return f"cannot hold a time zone; leave that out, and write `timezone: {named[1]}` beside the schedule"
    if len(fields) not in (5, 6):
        wrong = "is no known word" if expression.startswith("@") else "has the wrong number of fields"
        return f"{wrong}; {_HOW_TO_WRITE}"
    try:
        return None if next(CronSim(" ".join(fields), _SOME_DAY.replace(tzinfo=zone)), None) else "never comes"
    except (CronSimError, ValueError) as error:
        six = " (of six fields, the first is the second)" if len(fields) == 6 else ""
        return f"is not valid, or never comes: {str(error).lower()}{six}; {_HOW_TO_WRITE}"


def _uneven_step(text: str, field: _Field) -> str | None:
    """Say what a field with a step really means, unless its times are that far apart or its range says where to end."""
    if not (match := re.fullmatch(r"(?:\*|\w+|([0-9]+)-([0-9]+))/([0-9]+)", text)):
        return None
    step, unit = int(match[3]), field.unit
    if match[1] and step <= int(match[2]) - int(match[1]):
        return None
    if step > field.size or (match[1] and field.size > step > 1):
        return f"comes once in each {field.period}, and not every {step} {unit}s"
    if field.size % step or (unit == "day" and step > 1):
        return f"does not keep {step} {unit}s between its times"
    return None
