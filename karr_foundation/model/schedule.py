"""The times at which a job is to start. All times are whole epoch seconds."""

import datetime
import heapq
import itertools
import zoneinfo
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


class Schedule(NamedTuple):
    """Cron expressions in one time zone. A time that several of them name comes once."""

    expressions: tuple[str, ...]
    timezone: str = "UTC"

    def problems(self) -> Iterator[Problem]:
        """Find what is wrong with the schedule. The other methods need one that has no problem."""
        try:
            zone = self._zone()
        except (KeyError, ValueError, OSError):
            hint = suggestion(self.timezone, zoneinfo.available_timezones()) or "; write one such as Europe/Berlin"
            yield Problem(("timezone",), f"there is no time zone {shown(self.timezone)}{hint}")
            zone = datetime.timezone.utc
        for number, expression in enumerate(self.expressions):
            what = f"the schedule {shown(expression)}"
            try:
                if (
                    next(CronSim(_WORDS.get(expression, expression), datetime.datetime(2001, 1, 1, tzinfo=zone)), None)
                    is None
                ):
                    yield Problem(("schedule", number), f"{what} never comes")
            except (CronSimError, ValueError) as error:
                how = f"write minute, hour, day, month and weekday, or one of: {', '.join(_WORDS)}"
                yield Problem(("schedule", number), f"{what} is not valid, or never comes: {str(error).lower()}; {how}")

    def after(self, moment: float) -> Iterator[int]:
        """Yield the times that are later than `moment`, in order."""
        merged = heapq.merge(*(self._times(expression, moment) for expression in self.expressions))
        return (time for time, _ in itertools.groupby(merged) if time > moment)

    def latest(self, now: float) -> int | None:
        """Return the last time that is not later than `now`."""
        earlier = (next(self._times(expression, int(now) + 1, reverse=True), None) for expression in self.expressions)
        found = max((time for time in earlier if time is not None and time <= now), default=None)
        if found is not None and datetime.datetime.fromtimestamp(int(now), self._zone()).fold:
            # When DST ends and an hour repeats, cronsim searches back by wall clock and misses the first pass.
            return max(itertools.takewhile(lambda time: time <= now, self.after(found)), default=found)
        return found

    def local(self, moment: float) -> str:
        """Spell a time in the schedule's own zone, for people."""
        return datetime.datetime.fromtimestamp(moment, self._zone()).strftime("%a %Y-%m-%d %H:%M %Z")

    def _zone(self) -> datetime.tzinfo:
        if self.timezone in ("localtime", "posixrules"):  # These zones differ from machine to machine.
            raise ValueError(self.timezone)
        return datetime.timezone.utc if self.timezone == "UTC" else zoneinfo.ZoneInfo(self.timezone)

    def _times(self, expression: str, start: float, *, reverse: bool = False) -> Iterator[int]:
        moment = datetime.datetime.fromtimestamp(int(start), self._zone())
        return (int(time.timestamp()) for time in CronSim(_WORDS.get(expression, expression), moment, reverse=reverse))
