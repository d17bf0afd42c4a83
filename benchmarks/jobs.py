"""What stored jobs, their histories and finished chains cost the other chains of a hub."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from bench import PROGRAM, Bench, Figures, command, line, require, steps
from year import backdate, later

from karr_foundation import ChainStore, Executor, Git, Jobs

_JOBS, _PAST_CHAINS, _LONG = 200, 3, 10_000
_DAY, _QUARTER = 86400, 900
_SAMPLED_DAYS, _STARTS_A_DAY = range(5, 366, 5), 12


def crowded_hub(bench: Bench) -> Figures:
    """The past chains are planned as done and folded by a tick, which leaves the refs that running them would."""
    clones = [bench.repository(bench.repository(bare=True)) for _ in range(2)]
    crowded = clones[1]
    with Git(crowded) as git:
        hub = ChainStore(git).hub
        for number in range(_JOBS):
            name = f"job{number}"
            for _ in range(_PAST_CHAINS):  # With `keep: 2` both refs of the history are in use.
                ChainStore(hub, name=name).write_chain(steps(line(10), state="done"), keep=2)
            Jobs(hub).add({"name": name, "schedule": "0 0 29 2 *", "steps": steps(line(10))})
            Executor(ChainStore(hub, name=name)).run()
        ChainStore(hub, name="long").write_chain(steps(line(_LONG), state="done"))
        Executor(ChainStore(hub)).run()
        require(len(ChainStore(hub, name="long").steps()) == _LONG, "the folded chain has lost steps")
    for clone in clones:  # A hub that has grown over months has been packed by git.
        for repository in (clone, Path(command(clone, "git", "remote", "get-url", "origin").output.strip())):
            command(repository, "git", "gc", "--quiet", "--prune=now")
    refs = len(command(crowded, "git", "ls-remote", "origin").output.splitlines())
    yield f"{_JOBS} jobs with histories and a finished chain of {_LONG:,}", f"{refs} shared refs"
    measures: dict[str, list[Callable[[], float]]] = {
        "a ten-step chain": [partial(bench.run, clone, steps(line(10))) for clone in clones],
        "an idle tick": [partial(_seconds_of_the_command, clone) for clone in clones],
    }
    for label, contenders in measures.items():
        empty, full = bench.medians(*contenders, repeat=2 * bench.repeat - 1)
        yield label, f"{full:.2f} s, against {empty:.2f} s in an empty hub: {full / empty:.2f}x"


def quarter_hourly_year(bench: Bench) -> Figures:
    """On every fifth day a tick starts twelve times in a row. The times in between are recorded as missed."""
    remote = bench.repository(bare=True)
    clone = bench.repository(remote)
    began, peak = time.time(), 0.0
    first = (began - 366 * _DAY) // _QUARTER * _QUARTER
    with mock.patch("time.time", return_value=first), Git(clone) as git:
        Jobs(git).add({"name": "often", "schedule": "*/15 * * * *", "steps": steps(line(3))})
    for day in _SAMPLED_DAYS:
        morning = first + day * _DAY
        command(clone, "git", "config", "--global", "gc.pruneExpire", f"@{int(morning - 14 * _DAY)} +0000")
        for start in range(_STARTS_A_DAY):
            with (
                mock.patch("time.time", return_value=morning + start * _QUARTER),
                mock.patch("time.monotonic", partial(later, time.monotonic, day * _DAY)),
                Git(clone) as git,
            ):
                Executor(ChainStore(git)).run()
                [last] = ChainStore(git, name="often").history(1)
            require(last["state"] == "done" and last["scheduled"] == last["created"], f"day {day}: {last}")
        here, there = backdate(clone / ".git", began, morning), backdate(remote, began, morning)
        peak = max(peak, here, there)
        if day in (90, 180, 365):
            with mock.patch("time.time", return_value=morning + start * _QUARTER), Git(clone) as git:
                [idle] = bench.medians(partial(_seconds_of_a_tick, git), repeat=11)
            refs = len(command(remote, "git", "for-each-ref").output.splitlines())
            disk = f"clone {here:.1f} MB, remote {there:.1f} MB"
            yield f"day {day}", f"{refs} shared refs; {disk}; idle tick {idle * 1000:.0f} ms without start-up"
    yield "the most that either took on any day", f"{peak:.1f} MB"


def sync_and_start(bench: Bench) -> Figures:
    """Sync a folder of 200 jobs with 5 MB of files that do not compress, and then start one job on a worker."""
    remote, team = bench.repository(bare=True), bench.repository()
    clone, worker = bench.repository(remote), bench.repository(remote)
    jobs = {f"job{number}": {"schedule": "0 0 29 2 *", "command": "test -s file49"} for number in range(_JOBS)}
    (team / "jobs.yml").write_text(json.dumps({"jobs": jobs}))
    bench.count_trips(clone)
    for label in ("first sync of 200 jobs and 5 MB", "sync after a change of the files", "sync of the same commit"):
        if "same" not in label:
            for number in range(50):
                (team / f"file{number}").write_bytes(os.urandom(100_000))
            command(team, "sh", "-c", "git add --all && git commit --quiet --message Change")
        before = len(bench.trips())
        seconds = command(clone, PROGRAM, "job", "sync", team).seconds
        trips = bench.trips()[before:]
        yield label, f"{seconds:.2f} s; {trips.count('push')} push, {trips.count('fetch')} fetches"
    command(worker, PROGRAM, "chain")
    sent, fetched = bench.folder() / "sent", bench.folder() / "fetched"
    command(worker, "git", "config", "remote.origin.receivepack", f"tee -a {sent} | git receive-pack")
    command(
        worker, "git", "config", "remote.origin.uploadpack", f'f() {{ git upload-pack "$1" | tee -a {fetched}; }}; f'
    )
    command(worker, PROGRAM, "job", "start", "job0")
    command(worker, PROGRAM, "chain")
    command(worker, PROGRAM, "status", "--name", "job0", "--check")
    sizes = f"{sent.stat().st_size / 1000:.0f} KB pushed, {fetched.stat().st_size / 1000:.0f} KB fetched"
    yield "a start, its tick and a status", sizes


def _seconds_of_the_command(clone: Path) -> float:
    return command(clone, PROGRAM, "chain").seconds


def _seconds_of_a_tick(git: Git) -> float:
    began = time.perf_counter()
    Executor(ChainStore(git)).run()
    return time.perf_counter() - began
