"""The logs of runs, and their retention."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..documents.checking import shown
from ..errors import KarrError
from ..git import segments
from ..git.namespace import Namespace
from ..model import stamps
from .refs import LOGS

KEEP_DAYS = 14
KEEP_RUNS = 500

_RUN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9A-Za-z_]+")

Entry = Mapping[str, Any]


def entry(event: str, **fields: Any) -> dict[str, Any]:
    known = {key: value for key, value in fields.items() if value is not None}
    return {"event": event, "ts": stamps.stamp(time.time()), **known}


def log_of(run: str) -> str:
    if not isinstance(run, str) or not _RUN.fullmatch(run):
        raise KarrError(f"{shown(run)} is not the name of a run, such as 2026-08-17-142530a3f91c")
    return LOGS + run


class RunLogs:
    def __init__(self, refs: Namespace) -> None:
        self._refs = refs

    def runs(self) -> dict[str, list[str]]:
        """The segments of each run, oldest first."""
        found: dict[str, list[str]] = {}
        for name in sorted(self._refs.names(LOGS), key=segments.split):
            run = segments.split(name)[0][len(LOGS) :]
            if _RUN.fullmatch(run):
                found.setdefault(run, []).append(name)
        return found

    def entries(self, run: str) -> list[dict[str, Any]]:
        return self.read(segments.segments(self._refs, log_of(run)))

    def read(self, names: list[str]) -> list[dict[str, Any]]:
        return segments.entries(self._refs, names)

    def append(self, run: str, entries: Sequence[Entry], limit: int) -> None:
        def write() -> None:
            self._refs.record(segments.appended(self._refs, segments.newest(self._refs, log_of(run)), entries, limit))

        self._refs.decide(write, pull=False)

    def prune(self, keep_days: float = KEEP_DAYS, keep_runs: int = KEEP_RUNS) -> list[str]:
        """Drop expired runs here and on the remote, in a push of their own. 0 means no limit."""
        if min(keep_days, keep_runs) < 0:
            raise KarrError("keep_days and keep_runs cannot be negative; 0 means no limit")

        def drop() -> list[str]:
            runs = self.runs()
            oldest_day = stamps.stamp(max(0, time.time() - keep_days * 86400))[:10] if keep_days else ""
            surplus = len(runs) - keep_runs if keep_runs else 0
            gone = [run for number, run in enumerate(runs) if number < surplus or run[:10] < oldest_day]
            if gone:
                self._refs.publish(dict.fromkeys(name for run in gone for name in runs[run]))
            return gone

        return self._refs.decide(drop, pull=False)


class RunWriter:
    """The log of one run. It exists only once something has been written along with it."""

    def __init__(self, refs: Namespace, **start: Any) -> None:
        self.run = stamps.run_id(time.time())
        self._refs = refs
        self._start = start
        self._segment = log_of(self.run)

    @property
    def opened(self) -> bool:
        return log_of(self.run) in self._refs.refs

    def writes(self, entries: Iterable[Entry]) -> dict[str, bytes]:
        """What to write, beside the change that the entries describe."""
        entries = list(entries)
        if not entries:
            return {}
        if not self.opened:
            entries.insert(0, entry("start", chain=entries[0].get("chain"), **self._start))
        writes = segments.appended(self._refs, self._segment, entries)
        if (first := next(iter(writes))) in self._refs.refs:
            self._segment = first
        return writes
