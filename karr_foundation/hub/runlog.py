"""The logs of runs, and their retention."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..documents.checking import shown
from ..errors import KarrError
from ..git import segments
from ..git.namespace import Namespace
from ..local import observations
from ..model import stamps
from ..model.log_entry import LogEntry
from .layout import LOGS

KEEP_DAYS = 14
KEEP_RUNS = 500

_RUN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9A-Za-z_]+")


def now_stamp() -> str:
    return stamps.stamp(time.time())


def log_of(run: str) -> str:
    """Return the first ref of a run's log, or refuse text that names no run."""
    if not isinstance(run, str) or not _RUN.fullmatch(run):
        raise KarrError(f"{shown(run)} is not the name of a run, such as 2026-08-17-142530a3f91c")
    return LOGS + run


class RunLogs:
    """Reads and prunes the logs of all runs. Entries are plain dicts here, since any program may write them."""

    def __init__(self, refs: Namespace) -> None:
        self._refs = refs

    def runs(self) -> dict[str, list[str]]:
        """Return the segments of each run, oldest first."""
        found: dict[str, list[str]] = {}
        for name in sorted(self._refs.names(LOGS), key=segments.split):
            run = segments.split(name)[0][len(LOGS) :]
            if _RUN.fullmatch(run):
                found.setdefault(run, []).append(name)
        return found

    def has(self, run: str) -> bool:
        return log_of(run) in self._refs.refs

    def entries(self, run: str) -> list[dict[str, Any]]:
        return segments.entries(self._refs, segments.segments(self._refs, log_of(run)))

    def newest_first(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """Yield each run with its entries, which are read only when their turn comes."""
        for run, names in reversed(self.runs().items()):
            yield run, segments.entries(self._refs, names)

    def append(self, run: str, entries: Sequence[Mapping[str, Any]], limit: int) -> None:
        """Add a library caller's entries to a log, in this clone only."""

        def write() -> None:
            self._refs.record(segments.appended(self._refs, segments.newest(self._refs, log_of(run)), entries, limit))

        self._refs.decide(write, pull=False)

    def prune(self, keep_days: float = KEEP_DAYS, keep_runs: int = KEEP_RUNS, *, by_clock: bool) -> list[str]:
        """Drop expired runs here and on the remote, in a push of their own. 0 means no limit.

        Without `by_clock`, a day's runs expire by age only once this clone has also known them for `keep_days`.
        """
        if min(keep_days, keep_runs) < 0:
            raise KarrError("keep_days and keep_runs cannot be negative; 0 means no limit")

        def drop() -> list[str]:
            runs = self.runs()
            oldest_day = stamps.stamp(max(0, time.time() - keep_days * 86400))[:10] if keep_days else ""
            surplus = len(runs) - keep_runs if keep_runs else 0
            known = observations.observe(self._refs.git.state_directory, "days of runs", {run[:10] for run in runs})
            old = {day for day, age in known.items() if day < oldest_day and (by_clock or age >= keep_days * 86400)}
            gone = [run for number, run in enumerate(runs) if number < surplus or run[:10] in old]
            if gone:
                self._refs.publish(dict.fromkeys(name for run in gone for name in runs[run]))
            return gone

        return self._refs.decide(drop, pull=False)


class RunWriter:
    """Writes the log of one run. The log is created with its first entry, so an idle run has no log."""

    def __init__(self, refs: Namespace, *, host: str | None = None, by: str | None = None) -> None:
        """A tick gives its `host`, and a person's command says `by` whom it is."""
        self.run = stamps.run_id(time.time())
        self._refs = refs
        self._host = host
        self._by = by
        self._segment = log_of(self.run)

    @property
    def opened(self) -> bool:
        return log_of(self.run) in self._refs.refs

    def writes(self, entries: Iterable[LogEntry]) -> dict[str, bytes]:
        """Return the writes that add these entries, to be stored along with the change that they describe."""
        entries = list(entries)
        if not entries:
            return {}
        if not self.opened:
            pid = os.getpid() if self._host else None
            start = LogEntry(
                event="start", ts=now_stamp(), chain=entries[0].chain, host=self._host, pid=pid, by=self._by
            )
            entries.insert(0, start)
        writes = segments.appended(self._refs, self._segment, (entry.fields for entry in entries))
        if (first := next(iter(writes))) in self._refs.refs:
            self._segment = first
        return writes
