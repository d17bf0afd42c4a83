"""What workers cost: a hop between two, one that idles, one that runs for long, and `exec` over many.

Processor time and memory are read from /proc, so those two workloads need Linux.
"""

import contextlib
import importlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

from bench import PROGRAM, Bench, Figures, command, line, require, require_done, steps

_HOPS = 40
_IDLE_SECONDS = 120
_CHAIN_LENGTH = 500
_CROWD = 32
_PATIENCE = 300


@contextlib.contextmanager
def working(bench: Bench, clones: Sequence[Path], settings: str = "") -> Iterator[list[int]]:
    """Run the workers w0, w1 and so on in these clones, and yield their process ids once all are known.

    `settings` are further lines for the config of each.
    """
    workers: list[subprocess.Popen[bytes]] = []
    try:
        for number, clone in enumerate(clones):
            config = bench.folder() / "config.yml"
            config.write_text(f"machine: w{number}\nlabels: [web]\n{settings}")
            workers.append(subprocess.Popen([PROGRAM, "work", "--quiet", "--config", config], cwd=clone))
        limit = time.monotonic() + _PATIENCE
        while len(json.loads(command(clones[0], PROGRAM, "machine", "list", "--json").output)) < len(clones):
            require(time.monotonic() < limit, "not every worker has written its record")
            time.sleep(1)
        yield [worker.pid for worker in workers]
        require(all(worker.poll() is None for worker in workers), "a worker has ended")
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.wait()


@contextlib.contextmanager
def on_gitea() -> Iterator[str]:
    """Yield the URL of an empty repository on the Gitea that the tests use."""
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    with importlib.import_module("tests.support.hosts").gitea() as host:
        host.new_repository()
        yield host.clone(SimpleNamespace(clone=lambda _, url: url), "")


def hop(bench: Bench) -> Figures:
    """Two workers take turns along a line. A hop lasts from the start of one command to the start of the next."""

    def measure(remote: str) -> str:
        clones, starts = [bench.repository(), bench.repository()], bench.folder() / "starts"
        for clone in clones:
            command(clone, "git", "remote", "add", "origin", remote)
        chain = steps(line(_HOPS + 2), command=f"date +%s.%N >>'{starts}'")
        with working(bench, clones):
            command(clones[0], PROGRAM, "plan", bench.file([s | {"runs_on": f"w{n % 2}"} for n, s in enumerate(chain)]))
            limit = time.monotonic() + _PATIENCE
            # `wait` would pull in a worker's clone, and so tell it the news.
            while not starts.exists() or len(starts.read_text().split()) < len(chain):
                require(time.monotonic() < limit, "the line has not ended")
                time.sleep(0.5)
            command(clones[0], PROGRAM, "wait", "--timeout", _PATIENCE)
        require_done(clones[0], len(chain))
        first, *hops = (b - a for a, b in itertools.pairwise(map(float, starts.read_text().split())))
        return (
            f"median {statistics.median(hops):.2f} s, mean {statistics.mean(hops):.2f} s, longest {max(hops):.2f} s; "
            f"{first:.1f} s for the first, to a worker that was idle"
        )

    yield f"{_HOPS} hops, local remote", measure(str(bench.repository(bare=True)))
    if os.environ.get("TEST_GITEA"):
        with on_gitea() as url:
            yield f"{_HOPS} hops, Gitea", measure(url)


def idle(bench: Bench) -> Figures:
    """The processor time includes that of the git processes that the worker starts, the remote's side among them."""
    clone = bench.repository(bench.repository(bare=True))
    bench.run(clone, steps(line(10)))
    bench.count_trips(clone)
    with working(bench, [clone]) as (pid,):
        time.sleep(5)
        trips, used = len(bench.trips()), processor_seconds(pid)
        time.sleep(_IDLE_SECONDS)
        trips, used = len(bench.trips()) - trips, processor_seconds(pid) - used
    yield "requests a minute", f"{trips * 60 / _IDLE_SECONDS:.1f}"
    yield "share of a core", f"{used / _IDLE_SECONDS:.2%}"


def memory(bench: Bench, early: int = 2_000, late: int = 20_000) -> Figures:
    """One worker without a remote runs chain after chain of the same length."""
    clone, length = bench.repository(), min(early, _CHAIN_LENGTH)
    chain, resident = bench.file(steps(line(length))), {}
    with working(bench, [clone]) as (pid,):
        for count in range(length, late + 1, length):
            command(clone, PROGRAM, "plan", chain)
            command(clone, PROGRAM, "wait", "--timeout", _PATIENCE)
            require_done(clone, length)
            resident[count] = resident_megabytes(pid)
    yield f"resident after {early:,} steps", f"{resident[early]:.1f} MB"
    yield f"resident after {late:,} steps", f"{resident[late]:.1f} MB ({resident[late] / resident[early]:.2f}x)"


def exec_on_many(bench: Bench) -> Figures:
    """Count each worker's pushes, refused ones included, from the start of `exec` until all have settled."""
    remote, counts = bench.repository(bare=True), bench.folder()
    clones = [bench.repository(remote) for _ in range(_CROWD)]
    for clone in clones:
        command(
            clone, "git", "config", "remote.origin.receivepack", f"echo >>'{counts / clone.name}'; git receive-pack"
        )
    with working(bench, clones):
        time.sleep(5)
        for clone in clones:
            (counts / clone.name).write_text("")
        ran = command(bench.repository(remote), PROGRAM, "exec", "--on", "web", "--json", "--", "echo $KARR_ITEM")
        time.sleep(15)
        pushes = [len((counts / clone.name).read_text()) for clone in clones]
    answered = [one for one in json.loads(ran.output) if one["output"].strip() == one["machine"]]
    require(len(answered) == _CROWD, f"{len(answered)} of {_CROWD} workers answered")
    yield f"pushes a machine, over {_CROWD} workers", f"mean {statistics.mean(pushes):.2f}, most {max(pushes)}"
    yield "time until all have answered", f"{ran.seconds:.1f} s"


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # User and system, its own and its children's.


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
