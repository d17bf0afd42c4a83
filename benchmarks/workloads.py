"""The workloads that are compared with a peer or a floor."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bench as graphs
import peers
from bench import PROGRAM, Bench, Figures, Graph, command, require, require_done, steps
from workers import on_gitea

from karr_foundation import ChainStore, Git
from karr_foundation.git.repository import RefUpdate


def line(bench: Bench) -> Figures:
    return _against_peers(bench, graphs.line(100), 1)


def wide(bench: Bench) -> Figures:
    return _against_peers(bench, graphs.independent(200), 2)


def _against_peers(bench: Bench, graph: Graph, jobs: int) -> Figures:
    ours, luigi, make = bench.medians(
        lambda: bench.run(bench.repository(), steps(graph), jobs),
        lambda: peers.luigi(bench.folder(), graph, jobs),
        lambda: peers.make(bench.folder(), graph, jobs),
    )
    [snakemake] = bench.medians(lambda: peers.snakemake(bench.folder(), graph, jobs), repeat=min(3, bench.repeat))
    yield f"`run`, {len(graph)} steps, {jobs} at once", f"{ours:.2f} s"
    for name, seconds in (("Luigi", luigi), ("Snakemake", snakemake), ("make", make)):
        yield name, f"{seconds:.2f} s; we take {ours / seconds:.2f}x"


def remote_line(bench: Bench) -> Figures:
    chain = steps(graphs.line(100))

    def clone() -> Path:
        return bench.repository(bench.repository(bare=True))

    def bare_pushes() -> float:
        repository = clone()
        with Git(repository) as git:
            commits = [git.store([b"%d" % n])[0] for n in range(100)]
        pushes = (command(repository, "git", "push", "origin", f"{oid}:refs/bench/{oid}") for oid in commits)
        return sum(push.seconds for push in pushes)

    ours, floor = bench.medians(lambda: bench.run(clone(), chain), bare_pushes)
    bench.count_trips(counted := clone())
    bench.run(counted, chain)
    yield "`run`, line of 100", f"{ours:.2f} s; {len(bench.trips()) / 100:.2f} round trips a step"
    yield "100 bare `git push` calls", f"{floor:.2f} s; we take {ours / floor:.2f}x"


def gitea_step(bench: Bench) -> Figures:
    """A step costs what a line of twelve takes beyond a line of two, divided by ten."""
    if not os.environ.get("TEST_GITEA"):
        yield "a step on Gitea", "not measured: $TEST_GITEA names no program"
        return
    with on_gitea() as url, Git(clone := bench.repository()) as git:
        command(clone, "git", "remote", "add", "origin", url)

        def step() -> float:
            short, long = (bench.run(clone, steps(graphs.line(size))) for size in (2, 12))
            return (long - short) / 10

        def push() -> float:
            commits = [git.store([os.urandom(8)])[0] for _ in range(5)]
            return sum(command(clone, "git", "push", "origin", f"+{oid}:refs/bench/one").seconds for oid in commits) / 5

        ours, floor = bench.medians(step, push)
    yield "a step, against a push of one ref", f"{ours:.2f} s against {floor:.2f} s: {ours / floor:.2f}x"


def slow_remote(bench: Bench) -> Figures:
    def trips() -> float:
        bench.count_trips(clone := bench.repository(bench.repository(bare=True)), delay=0.1)
        bench.run(clone, steps(graphs.independent(200)), jobs=8)
        return len(bench.trips())

    yield "200 steps, 8 jobs, answers after 100 ms", f"{bench.medians(trips)[0] / 200:.3f} round trips a step"


def four_machines(bench: Bench) -> Figures:
    def fleet_of(size: int) -> float:
        remote = bench.repository(bare=True)
        clones = [bench.repository(remote) for _ in range(size)]
        chain = [{**step, "command": "sleep 1", "repo": str(bench.folder())} for step in steps(graphs.independent(80))]
        command(clones[0], PROGRAM, "plan", bench.file(chain))
        began = time.perf_counter()
        with ThreadPoolExecutor(size) as pool:
            list(pool.map(lambda clone: command(clone, PROGRAM, "chain"), clones))
        seconds = time.perf_counter() - began
        require_done(remote, 80)
        return seconds

    one, [four] = fleet_of(1), bench.medians(lambda: fleet_of(4), repeat=min(3, bench.repeat))
    yield "80 one-second steps, 1 machine (one run)", f"{one:.1f} s"
    yield "4 machines", f"{four:.1f} s; {one / four:.2f}x as fast"


def idle_clone(bench: Bench, program: str = PROGRAM) -> Path:
    """A clone with a remote, 100 done steps and 500 run logs."""
    clone = bench.repository(bench.repository(bare=True))
    command(clone, program, "run", bench.file(steps(graphs.line(100))))
    require_done(clone, 100)
    with Git(clone) as git:
        store = ChainStore(git, auto_prune=False)
        for _ in range(500 - len(store.run_ids())):
            store.log_run(store.new_run_id(), event="start")
        store.sync()
        require(len(store.run_ids()) == 500, "the hub does not have 500 run logs")
    command(clone, program, "chain")
    return clone


def idle(bench: Bench) -> Figures:
    clone = idle_clone(bench)
    refspec = "+refs/karr-foundation/*:refs/karr-local/foundation-fetched/origin/*"
    ours, imports, fetch = bench.medians(
        lambda: command(clone, PROGRAM, "chain").seconds,
        lambda: command(clone, sys.executable, "-c", "import sh, yaml").seconds,
        lambda: command(clone, "git", "fetch", "--quiet", "--prune", "--no-auto-gc", "origin", refspec).seconds,
        repeat=bench.repeat * 4,
    )
    bench.count_trips(clone)
    command(clone, PROGRAM, "chain")
    trips = bench.trips()
    yield "tick: 100 done steps, 500 logs", f"{ours:.3f} s; {trips.count('fetch')} fetch, {trips.count('push')} push"
    yield "`import sh, yaml`, plus the fetch", f"{imports:.3f} + {fetch:.3f} s; we take {ours / (imports + fetch):.2f}x"


def prechecks(bench: Bench) -> Figures:
    alone, shared = _board(bench.repository()), _board(bench.repository(bench.repository(bare=True)))
    plain = steps(graphs.line(100), repo=str(bench.folder()))

    def checked(board: Path) -> float:
        asking = {"repo": str(board), "precheck": "ticket_status == todo"}
        return bench.run(bench.repository(), [{**step, **asking, "ticket": n * 10 + 1} for n, step in enumerate(plain)])

    floor, local, pulled = bench.medians(
        lambda: bench.run(bench.repository(), plain), lambda: checked(alone), lambda: checked(shared)
    )
    yield "100 plain steps", f"{floor:.2f} s"
    yield "with prechecks, board of 1,000 cards", f"{local:.2f} s; {local / floor:.2f}x"
    yield "the same, board with a remote", f"{pulled:.2f} s; {pulled / floor:.2f}x"


def _board(repository: Path) -> Path:
    command(repository, PROGRAM, "board", "init")
    with Git(repository) as git:
        cards = git.store([b"---\nid: %d\ntitle: A card\nstatus: todo\n---\n" % n for n in range(1, 1001)])
        git.update_refs([RefUpdate(f"refs/karr/tasks/{n}/data", oid) for n, oid in enumerate(cards, 1)])
    command(repository, PROGRAM, "board", "sync")
    return repository
