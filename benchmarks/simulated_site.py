"""A worker with three one-minute jobs, and its remote, on a clock that skips ahead.

The worker really runs the last minutes of each day. For the other minutes, what its first ones left behind is stored
again under new ids, and the product's own upkeep then deals with that.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from bench import Bench, command, require

from karr_foundation import Git, Jobs
from karr_foundation.execution.context import MachineContext
from karr_foundation.execution.options import TickOptions
from karr_foundation.execution.upkeep import retention
from karr_foundation.execution.worker.loop import Worker
from karr_foundation.hub import retired
from karr_foundation.hub.hub import Hub
from karr_foundation.hub.runlog import RunWriter
from karr_foundation.local import state
from karr_foundation.machine import config, notify, output, output_retention
from karr_foundation.model import stamps
from karr_foundation.model.log_entry import LogEntry
from karr_foundation.model.record import replace
from karr_foundation.model.reporting import alerts

MINUTE, HOUR, DAY = 60, 3600, 86400
JOBS = ("one", "two", "three")
REAL_MINUTES = 3

_SAMPLED_MINUTES = 10
_GIT_KEEPS = 14 * DAY
_CONFIG = "machine: site\nnotify: cat >/dev/null\nnotify_on: [chain_done, step_failed]\n"


class Site:
    """One clone and its remote. Call its methods only within `present`."""

    def __init__(self, bench: Bench, share: float) -> None:
        """`share` is the part of the skipped minutes' unreachable git objects that is written."""
        self.remote = bench.repository(bare=True)
        self.clone = bench.repository(self.remote)
        self.config = bench.folder() / "config.yml"
        self.config.write_text(_CONFIG)
        self.warnings: list[str] = []
        self.chains_run = 0
        self.objects_a_minute = 0.0
        self.longest_upkeep = 0.0
        self.hub = Hub(Git(self.clone), self.warnings.append)
        self.machine = MachineContext(self.hub, config.load(self.config))
        self._share = share
        self._now = (time.time() // DAY - 40) * DAY
        self._elapsed = 0.0
        self._real_times: list[tuple[float, int]] = []
        self._documents: list[bytes] = []
        self._entries: list[LogEntry] = []

    @contextlib.contextmanager
    def present(self) -> Iterator[None]:
        """Give this process the site's clocks. Its wall clock moves only when it is told to."""
        self._real_time = time.time
        with (
            mock.patch("time.time", new=lambda: self._now),
            mock.patch("time.monotonic", new=lambda real=time.monotonic: real() + self._elapsed),
        ):
            yield

    def begin(self) -> None:
        """Add the jobs, have the worker run them for some minutes, and keep what that wrote as the pattern."""
        self._skip(DAY - (_SAMPLED_MINUTES + 1) * MINUTE)
        for name in JOBS:
            Jobs(self.hub).add({"name": name, "schedule": "* * * * *", "steps": [{"id": "work", "command": "date"}]})
        self._skip(MINUTE)
        self._run_jobs(_SAMPLED_MINUTES)
        listing = command(self.clone, "git", "cat-file", "--batch-all-objects", "--batch-check").output.splitlines()
        self.objects_a_minute = len(listing) / _SAMPLED_MINUTES
        commits = [line.split()[0] for line in listing if " commit " in line]
        self._documents = sorted(filter(None, self.hub.repository.read_many(commits)))
        logged = (entry for run in self.hub.logs.runs() for entry in self.hub.logs.entries(run))
        self._entries = [LogEntry.of(entry) for entry in logged if entry["event"] == "step"]

    def pass_a_day(self, hours_at_once: int, after_upkeep: Callable[[], None]) -> None:
        """Go on to the end of the next day. The upkeep is done each time that so many hours have passed."""
        self._skip(-self._now % DAY)
        for hour in range(1, 25):
            self._replay(60 - REAL_MINUTES * (hour == 24))
            if hour % hours_at_once == 0:
                self._write_unreachable(hours_at_once * 60)
                self._keep_up()
                after_upkeep()
        self._run_jobs(REAL_MINUTES)
        command(self.remote, "git", "-c", "gc.cruftPacks=true", "gc", "--quiet", "--prune=now")

    def work(self, goes_on: Callable[[], bool]) -> None:
        """Run a worker that never rests, for as long as `goes_on` is true after each of its ticks."""

        def after_tick(_: object) -> None:
            if not goes_on():
                self._elapsed += HOUR
            worker.call()

        worker = Worker(self.machine, TickOptions(jobs=0, seconds=HOUR), lambda event: None, after_tick)
        worker.work()
        require(not self.warnings, f"the worker has warned: {self.warnings}")

    def _run_jobs(self, minutes: int) -> None:
        hub, last = self.hub, self._now + (minutes - 1) * MINUTE

        def goes_on() -> bool:
            if any(job.due_time(self._now) or hub.summary(job.name).state != "done" for job in hub.jobs.all()):
                return True
            for name in JOBS:
                printed = output.last_lines(hub.state_directory, hub.chain(name).steps["work"], 1)
                is_new = hub.header(name).created == stamps.stamp(self._now)
                require(is_new and bool(printed), f"{name} has not run at {stamps.stamp(self._now)}")
                self.chains_run += 1
            self._skip(MINUTE if self._now < last else MINUTE / 2)
            return self._now <= last

        self.work(goes_on)

    def _replay(self, minutes: int) -> None:
        """Store the log, output, retired chains and told events of one run of the worker, which lasts an hour."""
        hub, folder = self.hub, self.hub.state_directory
        chains = [(name, stamps.chain_id(self._now + n * MINUTE)) for n in range(minutes) for name in JOBS]
        writer, pattern = RunWriter(hub.refs, host="site"), itertools.cycle(self._entries)
        self._skip(minutes * MINUTE)
        now, each = stamps.stamp(self._now), len(self._entries) // (_SAMPLED_MINUTES * len(JOBS))
        entries = [replace(next(pattern), chain=id, name=name, ts=now) for name, id in chains for _ in range(each)]
        hub.decide(lambda: hub.refs.record(writer.writes([*entries, LogEntry(event="end", ts=now)])), pull=False)
        for name, id in chains:
            output_retention.file_under(folder, name, id)
            output.folder(folder, id).mkdir()
            output.path_of(folder, id, "work", 1).write_text(now)
        retired.add(hub.repository, [id for _, id in chains])
        notify.enqueue(folder, {f"done {id} 1": alerts.about(name, id, "chain_done", "done") for name, id in chains})
        with state.editing(folder / "notify.json") as content:
            content["waiting"] = []

    def _write_unreachable(self, minutes: int) -> None:
        """Store variants of the pattern's documents as one pack. A document is three objects."""
        count, documents = int(self.objects_a_minute * minutes * self._share / 3), self._documents
        variants = (documents[n * len(documents) // count] + os.urandom(24).hex().encode() for n in range(count))
        self.hub.repository.store(list(variants))

    def _keep_up(self) -> None:
        """Prune and pack. Git goes by the times of files, so it is told when it really was two weeks ago here."""
        self._real_times.append((self._now, int(self._real_time())))
        expired = max((real for moment, real in self._real_times if moment <= self._now - _GIT_KEEPS), default=0)
        command(self.clone, "git", "config", "gc.pruneExpire", f"@{expired} +0000" if expired else "never")
        self.hub.sync(pull=False)
        retention.prune(self.machine, retention.Retention())
        before = sum(os.times()[:4])
        self.machine.housekeeper.do_all()
        self.longest_upkeep = max(self.longest_upkeep, sum(os.times()[:4]) - before)

    def _skip(self, seconds: float) -> None:
        self._now += seconds
        self._elapsed += seconds


def megabytes(*paths: Path) -> float:
    """Return the disk space that these files and folders take."""
    return sum(int(command(path.parent, "du", "-sk", path).output.split()[0]) for path in paths) / 1024
