"""The older run logs, which lie in at most two refs outside the hub's namespace.

A ref is a line of commits, and each commit is one *batch*: it adds segments, and names the runs that have expired. No
commit is rewritten. Once a ref holds an expired run a new ref is begun, and the older one goes when all of it has
expired.
"""

import functools
import json
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..documents.writer import dump_json
from ..errors import Warn
from ..git import segments
from ..git.namespace import Commit
from ..git.repository import Git
from ..model import stamps
from .extra import ExtraRefs

RUN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9A-Za-z_]+")

_REF = re.compile("[0-9]{6}")


class Copy(NamedTuple):
    """One version of a segment in the archive."""

    ref: str
    batch: str
    """The commit that holds the segment, as a file of the segment's name."""
    origin: str
    """The commit that the segment's ref had in the hub."""


class _Index(NamedTuple):
    runs: dict[str, dict[str, list[Copy]]]
    """The copies of each segment of each run that has not expired."""
    expiring: set[str]
    """The refs that hold a segment of an expired run."""


class LogArchive:
    """Reads and adds to the archive, as `refs` last saw it. A segment is named as in the hub, without `log/`."""

    def __init__(self, git: Git, warn: Warn) -> None:
        self.refs = ExtraRefs(git, "log", warn)
        self._git = git
        self._indexed: tuple[dict[str, str], _Index] = {}, _Index({}, set())

    def runs(self) -> Mapping[str, Mapping[str, list[Copy]]]:
        """Return the copies of each segment of each run."""
        return self._index().runs

    def holds(self, segment: str, origin: str) -> bool:
        """Say whether the archive has the version of a segment that the commit `origin` stores."""
        return any(copy.origin == origin for copy in self._copies(segment))

    def read(self, segment: str) -> bytes:
        """Return the lines of a segment. One that was written to again after it had moved has several copies."""
        texts = (self._git.read_file(copy.batch, segment) or b"" for copy in self._copies(segment))
        return functools.reduce(lambda earlier, later: segments.merge_lines(later, earlier), texts, next(texts, b""))

    def change(self, adding: Mapping[str, tuple[str, bytes]], expired: Collection[str]) -> None:
        """Add segments, each given with its commit in the hub and its lines, and drop runs. This is one push."""
        self.refs.decide(lambda: self.refs.publish(self._changes(adding, expired)), pull=False)

    def _changes(self, adding: Mapping[str, tuple[str, bytes]], expired: Collection[str]) -> dict[str, Commit | None]:
        index, tips = self._index(), self._tips()
        new = {segment: pair for segment, pair in adding.items() if not self.holds(segment, pair[0])}
        dropped = index.runs.keys() & expired
        if not (new or dropped):
            return {}
        needed = _refs_of(index, index.runs.keys() - dropped)
        # A later ref stays even if it holds no run, since its batches may drop runs of an earlier one.
        kept = [ref for ref in tips if needed and ref >= min(needed)]
        changes: dict[str, Commit | None] = dict.fromkeys(tips.keys() - kept)
        if kept or new:
            begins = not kept or (len(kept) == 1 and kept[0] in index.expiring | _refs_of(index, dropped))
            ref = f"{int(max(tips, default=0)) + 1:06d}" if begins else kept[-1]
            origins = {segment: origin for segment, (origin, _) in new.items()}
            files = {segment: text for segment, (_, text) in new.items()}
            files["data"] = dump_json({"token": stamps.token(), "segments": origins, "dropped": sorted(dropped)})
            changes[ref] = Commit(self._git.store_files(files, tips.get(ref)))
        return changes

    def _copies(self, segment: str) -> list[Copy]:
        return self._index().runs.get(segments.split(segment)[0], {}).get(segment, [])

    def _tips(self) -> dict[str, str]:
        return {ref: tip for ref, tip in sorted(self.refs.refs.items()) if _REF.fullmatch(ref)}

    def _index(self) -> _Index:
        if self._indexed[0] != (tips := self._tips()):
            index = _Index({}, set())
            for ref, tip in tips.items():
                batches = self._git.ancestry(tip)
                for batch, payload in zip(batches, self._git.read_many(batches), strict=True):
                    self._take_in(index, ref, batch, payload)
            self._indexed = tips, index
        return self._indexed[1]

    def _take_in(self, index: _Index, ref: str, batch: str, payload: bytes | None) -> None:
        try:
            listed = json.loads(payload or b"")
            origins, dropped = dict(listed["segments"].items()), index.runs.keys() & listed["dropped"]
        except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
            self.refs.warn(f"unreadable batch of logs, passed over: commit {batch} of {self.refs.layout.shared}{ref}")
            return
        index.expiring.update(_refs_of(index, dropped))
        for run in dropped:
            del index.runs[run]
        for segment, origin in origins.items():
            if segment.isprintable() and RUN.fullmatch(run := segments.split(segment)[0]):
                index.runs.setdefault(run, {}).setdefault(segment, []).append(Copy(ref, batch, str(origin)))


def _refs_of(index: _Index, runs: Collection[str]) -> set[str]:
    return {copy.ref for run in runs for copies in index.runs[run].values() for copy in copies}
