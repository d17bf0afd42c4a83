"""How quickly the web page answers, and what open browsers cost the remote."""

import contextlib
import json
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench import PROGRAM, Bench, Figures, command, line, require, steps

from karr_foundation import ChainStore, Executor, Git, Jobs, __version__
from karr_foundation.hub.hub import Hub
from karr_foundation.hub.layout import machine_ref
from karr_foundation.model import own_jobs, stamps

_JOBS, _PAST_CHAINS, _LONG = 200, 10, 1000
_MACHINES, _OWN_JOBS, _LOG_LINES = 100, 10, 2**24 // 80
_WATCH_SECONDS, _REFRESH = 30, 3


def pages(bench: Bench) -> Figures:
    clone = bench.repository()
    with Git(clone) as git:
        hub = Hub(git, lambda warning: None)
        for number in range(_OWN_JOBS):
            Jobs(hub).add({"name": f"job{number}", "schedule": "0 0 29 2 *", "each_machine": "web", "command": "true"})
        _add_machines(hub)
        for number in range(_OWN_JOBS, _JOBS):
            Jobs(hub).add({"name": f"job{number}", "schedule": "0 0 29 2 *", "steps": steps(line(10))})
            for _ in range(_PAST_CHAINS):
                ChainStore(hub, name=f"job{number}").write_chain(steps(line(10), state="done"), keep=10)
        chain = steps(line(_LONG))
        chain[_LONG // 2]["command"] = "false"
        ChainStore(hub, name="long").write_chain(chain)
        Executor(ChainStore(hub)).run()
    wanted = {
        f"home, with {_JOBS} jobs and {_MACHINES} machines": ("/", f"{_MACHINES} done"),
        "a job": ("/jobs/job77", "s9"),
        "a job on each machine": ("/jobs/job7", f"web{_MACHINES - 1}"),
        "the machines": ("/machines", f"web{_MACHINES - 1}"),
        f"a chain of {_LONG:,} steps, half of them run": ("/chains/long", f"s{_LONG // 2}"),
        "the same with every step listed": ("/chains/long?all=1", f"s{_LONG - 1}"),
        "one of its steps": ("/chains/long/steps/s7", "/bin/true"),
    }
    with _serving(clone) as (load, _):
        for label, (path, words) in wanted.items():
            first = load(path, words)
            [usual] = bench.medians(partial(load, path, words), repeat=4 * bench.repeat + 1)
            yield label, f"{usual * 1000:.0f} ms; the first time {first * 1000:.0f} ms"


def browsers(bench: Bench) -> Figures:
    """Each browser is a thread that asks for the home page as often as the page's script does."""
    clone = bench.repository(bench.repository(bare=True))
    bench.run(clone, steps(line(10)))

    def watch(load: Callable[[str, str], float], number: int) -> None:
        time.sleep(number * _REFRESH / 10)
        while time.monotonic() < until:
            load("/", "Nothing needs you")
            time.sleep(_REFRESH)

    for count in (1, 10):
        bench.count_trips(clone)
        with _serving(clone) as (load, _), ThreadPoolExecutor(count) as pool:
            until = time.monotonic() + _WATCH_SECONDS
            watching = pool.map(partial(watch, load), range(count))
            time.sleep(_WATCH_SECONDS)
            fetches = len(bench.trips())
            list(watching)
        yield f"{count} open for {_WATCH_SECONDS} s", f"{fetches} fetches"


def long_log(bench: Bench) -> Figures:
    """Chromium opens the page of a step with 16 MiB of coloured output, on a server in a clone that has not run it."""
    from playwright.sync_api import sync_playwright

    remote = bench.repository(bare=True)
    printing = f"seq -f \"$(printf '\\033[32mline\\033[0m') %065g\" {_LOG_LINES}"
    bench.run(bench.repository(remote), steps(line(1), command=printing, share_output="full"))
    path, last = "/chains/_default/steps/s0", f"#L{_LOG_LINES}"
    times: dict[str, list[float]] = {}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for _ in range(bench.repeat):
            command(clone := bench.repository(remote), PROGRAM, "sync")
            for label in ("the log's end, with its fetch", "the log's end, once the clone has fetched it"):
                with _serving(clone) as (load, address), browser.new_page() as page:
                    page.goto(address)
                    began = time.perf_counter()
                    page.goto(address.partition("/?")[0] + path)
                    page.wait_for_function(
                        f"() => document.querySelector('{last}')?.getBoundingClientRect().bottom < innerHeight"
                    )
                    times.setdefault(label, []).append(time.perf_counter() - began)
                    times.setdefault("a search of all of it", []).append(load(f"{path}?q=0{_LOG_LINES}", "1 line with"))
    for label, seconds in times.items():
        yield label, f"{statistics.median(seconds):.2f} s; at worst {max(seconds):.2f} s"


def _add_machines(hub: Hub) -> None:
    """Store the records that workers would have written after one good run of each of the hub's jobs."""
    now = time.time()
    run = {"id": stamps.chain_id(now), "created": stamps.stamp(now), "state": "done", "seconds": 1}
    summaries = {job.name: {"version": own_jobs.version(job), "last": run, "success": run} for job in hub.jobs.all()}
    record = {"labels": ["web"], "seen": stamps.stamp(now), "version": __version__, "own_jobs": summaries}
    records = {machine_ref(f"web{n}"): json.dumps(record | {"name": f"web{n}"}).encode() for n in range(_MACHINES)}
    hub.decide(lambda: hub.refs.publish(records))


@contextlib.contextmanager
def _serving(clone: Path) -> Iterator[tuple[Callable[[str, str], float], str]]:
    """Yield a function that times the loading of a page which must hold some words; and the server's address."""
    with subprocess.Popen([PROGRAM, "web", "--port", "0", "--json"], cwd=clone, stdout=subprocess.PIPE) as server:
        assert server.stdout
        started = json.loads(server.stdout.readline())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.addheaders = [("X-Karr-Token", started["token"])]

        def load(path: str, words: str) -> float:
            began = time.perf_counter()
            with direct.open(f"http://127.0.0.1:{started['port']}{path}") as response:
                require(words.encode() in response.read(), f"{path} lacks {words}")
            return time.perf_counter() - began

        try:
            yield load, started["url"]
        finally:
            server.terminate()
