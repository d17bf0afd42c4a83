"""What a job with `each_machine` costs on a large fleet. It reads /proc, and so needs Linux."""

import collections
import contextlib
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from bench import PROGRAM, Bench, Figures, command, require
from workers import processor_seconds, working

_SETTLING = 180  # Seconds from storing the job until the measuring begins, on the half minute after that.


def hundred_workers(bench: Bench, count: int = 100, minutes: int = 30) -> Figures:
    """Real workers with the default config run a one-minute job. Pushes are counted as tried, refused ones included."""
    remote, folder = bench.repository(bare=True), bench.folder()
    clones, pushes = [bench.repository(remote) for _ in range(count)], folder / "pushes"
    for clone in clones:
        command(clone, "git", "config", "remote.origin.receivepack", f"date +%s >>'{pushes}'; git receive-pack")
    laptop, job = bench.repository(remote), folder / "job.json"
    note = 'echo "$KARR_SCHEDULED $(date +%s.%N) $KARR_CHAIN" >>runs'
    job.write_text(json.dumps({"name": "minutely", "schedule": "* * * * *", "each_machine": "web", "command": note}))
    with working(bench, clones) as pids:
        command(laptop, PROGRAM, "job", "add", job)
        time.sleep(_SETTLING + (30 - time.time() - _SETTLING) % 60)
        began, before = time.time(), [cost[0] for cost in _costs(pids)]
        time.sleep(minutes * 60)
        used, own, whole = zip(*_costs(pids), strict=True)
        ended = time.time()
        status = command(laptop, PROGRAM, "status", "--name", "minutely", "--json")
        history = command(laptop, PROGRAM, "history", "--name", "minutely", "--limit", 20, "--json")
    times = list(range(int(began // 60 + 1) * 60, int(ended), 60))
    runs = [[run for run in _runs(clone) if began < run[0] < ended] for clone in clones]
    require(all([run[0] for run in one] == times for one in runs), "a worker has missed or repeated a time")
    delays = sorted(started - scheduled for one in runs for scheduled, started in one)
    yield f"runs on {count} workers in {minutes} minutes", f"{len(delays):,} of {count * len(times):,}, none twice"
    yield "delay of a start, all on one computer", f"median {statistics.median(delays):.1f} s, most {delays[-1]:.1f} s"
    by_minute = collections.Counter(int(at - began) // 60 for at in _numbers(pushes) if began <= at < ended)
    yield "pushes a minute", f"mean {by_minute.total() / minutes:.1f}, most {max(by_minute.values(), default=0)}"
    yield "workers with results of another", f"{_holders_of_foreign_results(remote, clones)}"
    shares = [(after - first) / (ended - began) for first, after in zip(before, used, strict=True)]
    yield "share of a core for a worker, with its git", f"mean {statistics.mean(shares):.2%}, most {max(shares):.2%}"
    yield "resident memory of a worker", f"mean {statistics.mean(own):.0f} MB, most {max(own):.0f} MB"
    yield "proportional memory, with its git", f"mean {statistics.mean(whole):.0f} MB, most {max(whole):.0f} MB"
    require(len(json.loads(status.output)["machines"]) == count, "status lacks a machine")
    require(len({row["machine"] for row in json.loads(history.output)}) == count, "history lacks a machine")
    yield "status and history of all, from a laptop", f"{status.seconds:.1f} s and {history.seconds:.1f} s"


def _runs(clone: Path) -> Iterator[tuple[int, float]]:
    """Yield the scheduled time and the real one of each run in a clone."""
    for scheduled, started, _ in map(str.split, (clone / "runs").read_text().splitlines()):
        yield int(datetime.fromisoformat(scheduled).timestamp()), float(started)


def _numbers(path: Path) -> list[int]:
    return list(map(int, path.read_text().split()))


def _holders_of_foreign_results(remote: Path, clones: Sequence[Path]) -> int:
    """Count the clones that have a commit of another machine's results, whether or not a ref points at it."""
    published = [set(_git(remote, "rev-list", f"refs/karr-extra/own/w{n}/results")) for n in range(len(clones))]
    held = (set(_git(clone, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")) for clone in clones)
    # Workers that store the same job in the same second make equal commits, so only the unshared ones tell.
    owners = collections.Counter(commit for commits in published for commit in commits)
    unshared = {commit for commit, count in owners.items() if count == 1}
    return sum(bool(objects & (unshared - own)) for objects, own in zip(held, published, strict=True))


def _git(repository: Path, *words: str) -> list[str]:
    return command(repository, "git", *words).output.split()


def _cost(pid: int, children: Sequence[int]) -> tuple[float, float, float]:
    """Return a worker's processor seconds with its git's, its own resident megabytes, and both's proportional ones."""
    seconds, whole = processor_seconds(pid), _megabytes(pid, "Pss")
    for child in children:
        with contextlib.suppress(OSError, StopIteration):  # A fetch may have ended.
            seconds, whole = seconds + processor_seconds(child), whole + _megabytes(child, "Pss")
    return seconds, _megabytes(pid, "Rss"), whole


def _costs(pids: Sequence[int]) -> list[tuple[float, float, float]]:
    children = collections.defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    return [_cost(pid, children[pid]) for pid in pids]


def _megabytes(pid: int, key: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1024
