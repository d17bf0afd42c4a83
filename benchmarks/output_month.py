"""Whether the refs and the disk space of shared output stay bounded in 30 simulated days.

The clock begins tomorrow. A log counts as ended at its claim's time or its file's, whichever is later, so the files'
real times then play no part in its age.
"""

import collections
import os
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from bench import Bench, Figures, command, require
from output_wire import OUTPUT_REFS, Clone, blob_id, random_output, reached_by_output_refs
from simulated_site import DAY, HOUR, megabytes
from year import later

from karr_foundation import ChainStore, Executor, Git, Jobs
from karr_foundation.hub.output_reader import drop_downloads

_DAYS, _REPORTED = 30, (7, 15, 21, 30)
_EVERY = 4  # The frequent job runs once in so many hours.
_OFTEN_SIZE, _NIGHTLY_SIZE = 100_000, 50_000
_MOST_REFS = 8


class _Stored(NamedTuple):
    """Says what the shared logs take after a tick."""

    refs: int
    log_bytes: int
    folder: float

    def __str__(self) -> str:
        return f"{self.refs} refs with {self.log_bytes:,} bytes of logs; shared-output {self.folder:.1f} MB"


def two_budgets(bench: Bench) -> Figures:
    """The first budget holds less than a day's output, and the second is never reached."""
    for kibibytes in (600, 200 * 1024):
        for measure, figure in _month(bench, kibibytes * 1024):
            yield f"keep_output {kibibytes:,} KiB, {measure}", figure


def _month(bench: Bench, budget: int) -> Figures:
    site, first = _Site(bench, budget), (time.time() // DAY + 1) * DAY
    stored, packed = list[_Stored](), list[float]()
    with mock.patch("time.time", return_value=first - 60):
        site.add_jobs()
    for day in range(1, _DAYS + 1):
        for hour in range(0, 24, _EVERY):
            elapsed = (day - 1) * DAY + hour * HOUR
            with (
                mock.patch("time.time", return_value=first + elapsed),
                mock.patch("time.monotonic", partial(later, time.monotonic, elapsed)),
            ):
                moves = site.moves
                stored.append(site.tick(is_night=hour == 0))
                if site.moves > moves or hour + _EVERY == 24:
                    site.require_nightly_log()
            require(stored[-1].log_bytes <= budget, f"on day {day} the logs exceed the budget")
        command(site.remote, "git", "gc", "--quiet", "--prune=now")
        packed.append(megabytes(site.remote))
        if day in _REPORTED:
            yield f"day {day}", f"{stored[-1]}; remote {packed[-1]:.1f} MB; {site.uploaded()}"
    most = _Stored._make(map(max, zip(*stored, strict=True)))
    most = most._replace(refs=max(most.refs, site.most_refs_listed))
    require(most.refs <= _MOST_REFS, f"the machine has had {most.refs} output refs")
    yield "the most", f"{most}; remote {max(packed):.1f} MB"
    again = sum(site.uploads_of[id] - 1 for id in site.sizes)
    yield "logs", f"{len(site.sizes)} in {site.pushes} pushes, {site.moves} of which move a log; {again} uploaded again"


class _Site:
    """A machine with a frequent job and a nightly one, its remote, and another clone that reads the nightly log."""

    def __init__(self, bench: Bench, budget: int) -> None:
        self.remote, self._copies = bench.repository(bare=True), bench.folder()
        self._writer = Clone(bench, self.remote, f"share_output: full\nkeep_output: {budget}")
        self._reader = bench.repository(self.remote)
        self.sizes: dict[str, int] = {}
        """The size of each log that has been printed, by its blob's id."""
        self.uploads_of = collections.Counter[str]()
        self.pushes = self.moves = self.most_refs_listed = self._sent = self._sent_in_all = 0
        self._nightly = b""

    def add_jobs(self) -> None:
        jobs = ("often", f"0 */{_EVERY} * * *", _OFTEN_SIZE), ("nightly", "0 0 * * *", _NIGHTLY_SIZE)
        with Git(self._writer.path) as git:
            for name, schedule, size in jobs:
                step = {"id": name, "command": random_output(size, self._copies)}
                Jobs(git).add({"name": name, "schedule": schedule, "timezone": "UTC", "steps": [step]})

    def tick(self, *, is_night: bool) -> _Stored:
        with mock.patch.dict(os.environ, KARR_CONFIG=str(self._writer.config)), Git(self._writer.path) as git:
            Executor(ChainStore(git)).run()
        printed = {copy.suffix[1:]: _take(copy) for copy in list(self._copies.iterdir())}
        require(printed.keys() == {"often", *["nightly"] * is_night}, f"a tick has run {list(printed)}")
        self._nightly = printed.get("nightly", self._nightly)
        self.sizes |= (new := {blob_id(log): len(log) for log in printed.values()})
        self._count_uploads()
        # Under protocol 2 a remote also serves a blob that no ref keeps, so reading alone would prove too little.
        kept = reached_by_output_refs(self.remote) & self.sizes.keys()
        require({*new, blob_id(self._nightly)} <= kept, "no ref keeps the latest log of a job")
        refs = command(self.remote, "git", "for-each-ref", OUTPUT_REFS).output.splitlines()
        folder = megabytes(self._writer.path / ".git/karr-chain/shared-output")
        return _Stored(len(refs), sum(self.sizes[id] for id in kept), folder)

    def require_nightly_log(self) -> None:
        """Download the nightly job's latest log anew into the other clone, and compare it."""
        with Git(self._reader) as git:
            drop_downloads(git, only_if_old=False)
            store = ChainStore(git, name="nightly")
            store.sync()
            require(store.output("nightly") == self._nightly, "the nightly log differs")

    def uploaded(self) -> str:
        logs, everything = (sent / sum(self.sizes.values()) for sent in (self._sent, self._sent_in_all))
        return f"uploaded {logs:.3f}x of what was printed, {everything:.3f}x with the hub's pushes"

    def _count_uploads(self) -> None:
        """Each push begins with a list of the remote's refs, which shows those that exist only within a tick."""
        pushes = [connection for connection in self._writer.traffic() if connection.is_push]
        self._sent_in_all += sum(len(push.sent) for push in pushes)
        for upload in (push for push in pushes if push.is_upload):
            blobs = [blob for blob, _ in upload.blobs()]
            self.uploads_of.update(map(blob_id, blobs))
            self.moves += any(b'"carrying"' in blob for blob in blobs)
            self.pushes, self._sent = self.pushes + 1, self._sent + len(upload.sent)
            listed = upload.received.partition(b"\n0000")[0].count(OUTPUT_REFS.encode())
            self.most_refs_listed = max(self.most_refs_listed, listed)


def _take(path: Path) -> bytes:
    content = path.read_bytes()
    path.unlink()
    return content
