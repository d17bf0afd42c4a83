"""Writes the logs of runs to the hub, and reads them from there and from the archive."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..documents.checking import shown
from ..errors import GitError, KarrError
from ..git import segments
from ..model import stamps
from ..model.log_entry import LogEntry
from . import log_pruning
from .layout import LOGS
from .log_archive import RUN, LogArchive
from .refs import HubRefs

KEEP_DAYS = 14
KEEP_RUNS = 500


def now_stamp() -> str:
    return stamps.stamp(time.time())


def log_of(run: str) -> str:
    """Return the first ref of a run's log, or refuse text that names no run."""
    if not isinstance(run, str) or not RUN.fullmatch(run):
        raise KarrError(f"{shown(run)} is not the name of a run, such as 2026-08-17-142530a3f91c")
    return LOGS + run


class RunLogs:
    """Reads and prunes the logs of all runs. Entries are plain dicts here, since any program may write them."""

    def __init__(self, refs: HubRefs) -> None:
        self.may_fetch = True
        """Whether reading fetches the archive. Otherwise it shows this clone's copy."""
        self._refs = refs
        self._archive = LogArchive(refs.git, refs.warn)
        self._fetched_beside: Collection[str] = ()

    def runs(self) -> list[str]:
        """Return the runs that have a log, oldest first."""
        self._renew_archive()
        return sorted({*log_pruning.in_hub(self._refs), *self._archive.runs()})

    def has(self, run: str) -> bool:
        """Say whether a run's log begins in the hub."""
        return log_of(run) in self._refs.refs

    def entries(self, run: str) -> list[dict[str, Any]]:
        names = segments.segments(self._refs, log_of(run))
        self._renew_archive()
        return self._entries(run, names)

    def newest_first(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """Yield each run with its entries, which are read only when their turn comes."""
        in_hub = log_pruning.in_hub(self._refs)
        for run in reversed(self.runs()):
            yield run, self._entries(run, in_hub.get(run, ()))

    def between(self, first: float, last: float) -> Iterator[list[dict[str, Any]]]:
        """Yield the entries of each run that began within these epoch times, oldest first."""
        in_hub, (oldest, newest) = log_pruning.in_hub(self._refs), map(stamps.run_id, (first - 1, last + 1))
        for run in (run for run in self.runs() if oldest <= run <= newest):
            yield self._entries(run, in_hub.get(run, ()))

    def expect_changes(self) -> None:
        """Have the next reading fetch the archive again."""
        self._fetched_beside = ()

    def append(self, run: str, entries: Sequence[Mapping[str, Any]], limit: int) -> None:
        """Add a library caller's entries to a log, in this clone only."""

        def write() -> None:
            self._refs.record(segments.appended(self._refs, segments.newest(self._refs, log_of(run)), entries, limit))

        self._refs.decide(write, pull=False)

    def prune(
        self, keep_days: float = KEEP_DAYS, keep_runs: int = KEEP_RUNS, *, by_clock: bool, thorough: bool = False
    ) -> list[str]:
        """Drop expired runs here and on the remote, and return them; and move older logs to the archive.

        A limit of 0 is no limit. Without `by_clock`, a day's runs expire by age only once this clone has also known
        them for `keep_days`. With neither that nor `thorough`, the archive may keep a few runs too many for a while.
        A failure to write the archive raises nothing; see `trouble`.
        """
        if min(keep_days, keep_runs) < 0:
            raise KarrError("keep_days and keep_runs cannot be negative; 0 means no limit")
        pruning = log_pruning.Pruning(self._refs, self._archive, keep_days, keep_runs, by_clock)
        return pruning.run(thorough=thorough or by_clock)

    def trouble(self) -> str | None:
        """Say why this clone could not move old logs out of the hub when it last tried. This asks no remote."""
        return log_pruning.trouble(self._refs)

    def _renew_archive(self) -> None:
        """Fetch the archive, unless there is none or the hub's logs are those beside which it was last fetched."""
        if log_pruning.ARCHIVED not in self._refs.refs or (names := {*self._refs.names(LOGS)}) == self._fetched_beside:
            return
        self._fetched_beside = names
        if self.may_fetch:
            try:
                return self._archive.refs.pull()
            except GitError as error:
                self._refs.warn(f"older run logs may be missing: {error}")
        self._archive.refs.reload()

    def _entries(self, run: str, in_hub: Collection[str]) -> list[dict[str, Any]]:
        texts = self._refs.read_many(in_hub)
        for segment in self._archive.runs().get(run, ()):
            texts[LOGS + segment] = segments.merge_lines(texts.get(LOGS + segment, b""), self._archive.read(segment))
        return [entry for name in sorted(texts, key=segments.split) for entry in segments.parsed(texts[name])]


class RunWriter:
    """Writes the log of one run. The log is created with its first entry, so an idle run has no log."""

    def __init__(self, refs: HubRefs, *, host: str | None = None, by: str | None = None) -> None:
        """A tick gives its `host`, and a person's command says `by` whom it is."""
        self.run = stamps.run_id(time.time())
        self._refs = refs
        self._host = host
        self._by = by
        self._segment = log_of(self.run)
        self._last_writes: Sequence[str] = ()

    @property
    def opened(self) -> bool:
        return any(name in self._refs.refs for name in (log_of(self.run), self._segment, *self._last_writes))

    def writes(self, entries: Iterable[LogEntry]) -> dict[str, bytes]:
        """Return the writes that add these entries, to be stored along with the change that they describe."""
        entries = list(entries)
        if not (entries and self._refs.keeps_logs):
            return {}
        if not self.opened:
            pid = os.getpid() if self._host else None
            start = LogEntry(
                event="start", ts=now_stamp(), chain=entries[0].chain, host=self._host, pid=pid, by=self._by
            )
            entries.insert(0, start)
        # The last writes may not have landed, and the segments before them may have moved to the archive.
        self._segment = next((name for name in reversed(self._last_writes) if name in self._refs.refs), self._segment)
        writes = segments.appended(self._refs, self._segment, (entry.fields for entry in entries))
        self._last_writes = list(writes)
        return writes
