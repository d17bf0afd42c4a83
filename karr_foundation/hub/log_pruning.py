"""Drops the run logs that have expired, and moves the older of the rest from the hub to the archive."""

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..documents.builder import MAX_BYTES
from ..documents.writer import dump_json
from ..errors import CloneBusy, GitError, will_pass
from ..git import segments
from ..git.namespace import Namespace
from ..local import observations, state
from ..model import stamps
from .layout import LOGS
from .log_archive import RUN, LogArchive

ARCHIVED = LOGS + "archived"
"""This ref says that there is an archive. It never changes, so any copy of the hub shares a log with the remote."""

STAYING = 16
"""So many finished segments stay in the hub. A move is due when there are twice as many."""

_MOST_MOVED = 150  # A move is about a megabyte at most, so that a long backlog holds up no tick.
_ABANDONED_AFTER = 2 * 3600
_RETRY_AFTER = 3600
_TROUBLE = "log-archive.json"


class HubLog(NamedTuple):
    """The part of one run's log that lies in the hub."""

    segments: Sequence[str]
    has_ended: bool
    written: float
    """The epoch time of its last entry, or 0 if that gives none."""


def due_to_move(logs: Sequence[HubLog], now: float) -> list[str]:
    """Return the segments to move, given the logs in order. Those that a writer may still need are left alone.

    A writer needs its first segment, and its last two. A run that is long silent may have crashed, or may be waiting
    for a long step, so it counts as finished only when many more such runs have piled up.
    """
    silent = [log for log in logs if not log.has_ended and now - log.written > _ABANDONED_AFTER]
    abandoned = {log.segments[0] for log in silent[:-STAYING]}
    finished = [
        segment
        for log in logs
        for segment in (log.segments if log.has_ended or log.segments[0] in abandoned else log.segments[1:-2])
        if segment != logs[0].segments[0]  # A copy of the hub from before the first move shares this one with it.
    ]
    return finished[:-STAYING][:_MOST_MOVED] if len(finished) >= 2 * STAYING else []


def in_hub(refs: Namespace) -> dict[str, list[str]]:
    """Return the refs that each run has in the hub, oldest first."""
    found: dict[str, list[str]] = {}
    for name in sorted(refs.names(LOGS), key=segments.split):
        if RUN.fullmatch(run := segments.split(name)[0][len(LOGS) :]):
            found.setdefault(run, []).append(name)
    return found


def trouble(refs: Namespace) -> str | None:
    """Say why this clone's last try to move logs has failed, if it has."""
    return str(state.read(refs.git.state_directory / _TROUBLE).get("trouble") or "") or None


class Pruning:
    """One application of a retention to the hub and the archive.

    The archive is written first and read back, and only then do the refs leave the hub. A crash or a race in between
    leaves a segment in both places, which readers merge and the next move clears up.
    """

    def __init__(self, refs: Namespace, archive: LogArchive, keep_days: float, keep_runs: int, by_clock: bool) -> None:
        self._refs, self._archive = refs, archive
        self._keep_days, self._keep_runs, self._by_clock = keep_days, keep_runs, by_clock
        self._trouble_file = refs.git.state_directory / _TROUBLE

    def run(self, *, thorough: bool) -> list[str]:
        """Prune, and return the runs that went. Unless it is `thorough`, the archive waits until a push is worth it."""
        self._refs.catch_up()
        if has_archive := ARCHIVED in self._refs.refs:
            self._archive.refs.catch_up()
        gone: set[str] = set()
        while True:
            moved: Mapping[str, str] = {}
            if not ((thorough and has_archive) or self._archive_is_due()):
                self._trouble_file.unlink(missing_ok=True)
            elif thorough or not self._is_resting():
                moved = self._update_archive(gone, waits=thorough)
            gone.update(self._take_from_hub(moved))
            if not (thorough and len(moved) == _MOST_MOVED):
                return sorted(gone)

    def _archive_is_due(self) -> bool:
        too_old, expired = self._expired()
        archived = self._archive.runs().keys()
        has_expired = bool(archived & too_old) or len(archived & expired) >= STAYING
        return bool(has_expired or self._archive.refs.unpublished or self._moving(expired))

    def _update_archive(self, gone: set[str], *, waits: bool) -> dict[str, str]:
        """Add to `gone` the runs that leave the archive, and return the hub's refs that it now holds, with commits."""
        archive, refs = self._archive, self._refs
        try:
            with archive.refs.locked(None if waits else 0):
                archive.refs.pull()
                expired = self._expired()[1]
                dropped, texts = expired & archive.runs().keys(), refs.read_many(self._moving(expired))
                moved = {name: refs.refs[name] for name, text in texts.items() if len(text) <= MAX_BYTES}
                archive.change({name[len(LOGS) :]: (origin, texts[name]) for name, origin in moved.items()}, dropped)
                gone |= dropped
                if moved:
                    archive.refs.pull()
                if moved and not archive.refs.refs:
                    raise GitError("the remote takes the push, but hides those refs (hideRefs?)")
        except CloneBusy:
            return {}
        except GitError as error:
            why = f"old run logs cannot be moved to {archive.refs.layout.shared}, and stay in the hub: {error}"
            with contextlib.suppress(OSError), state.editing(self._trouble_file) as content:
                content.update(trouble=why, refused_at=0 if will_pass(error) else time.time())
            return {}
        self._trouble_file.unlink(missing_ok=True)
        return {name: origin for name, origin in moved.items() if archive.holds(name[len(LOGS) :], origin)}

    def _take_from_hub(self, moved: Mapping[str, str]) -> list[str]:
        """Delete the refs of expired runs, and those of `moved` that are still as they were. Returns those runs."""
        refs = self._refs

        def delete() -> list[str]:
            runs = in_hub(refs)
            gone = [*self._expired()[1] & runs.keys()]
            changes: dict[str, bytes | None] = {name: None for run in gone for name in runs[run]}
            changes |= {name: None for name, origin in moved.items() if refs.refs.get(name) == origin}
            if moved and ARCHIVED not in refs.refs:
                detail = f"older logs are under {self._archive.refs.layout.shared}"
                changes[ARCHIVED] = dump_json({"event": "archived", "detail": detail, "token": stamps.token()})
            if changes:
                refs.publish(changes)
            return gone

        return refs.decide(delete, pull=False)

    def _expired(self) -> tuple[set[str], set[str]]:
        """Return the runs that have expired by age, and all that have expired."""
        runs, seconds = sorted({*in_hub(self._refs), *self._archive.runs()}), self._keep_days * 86400
        oldest_day = stamps.stamp(max(0, time.time() - seconds))[:10] if seconds else ""
        known = observations.observe(self._refs.git.state_directory, "days of runs", {run[:10] for run in runs})
        old_days = {day for day, age in known.items() if day < oldest_day and (self._by_clock or age >= seconds)}
        too_old = {run for run in runs if run[:10] in old_days}
        return too_old, too_old.union(runs[: -self._keep_runs] if self._keep_runs else ())

    def _moving(self, expired: Collection[str]) -> list[str]:
        runs = [names for run, names in in_hub(self._refs).items() if run not in expired]
        if sum(map(len, runs)) < 2 * STAYING:
            return []
        logs, texts = [], self._refs.read_many([names[-1] for names in runs])
        for names in runs:
            last = next(iter(segments.parsed(texts[names[-1]].rstrip(b"\n").rpartition(b"\n")[2])), {})
            logs.append(HubLog(names, last.get("event") == "end", stamps.seconds(last.get("ts")) or 0))
        return [name for name in due_to_move(logs, time.time()) if name not in self._refs.unpublished]

    def _is_resting(self) -> bool:
        """Say whether the remote has refused a move so lately that it is not worth asking again."""
        return state.age(self._trouble_file, "refused_at") < _RETRY_AFTER
