"""What queued starts and calling steps cost: pushes while they wait, the gaps between them, and a rush of starts."""

import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench import PROGRAM, Bench, Figures, require
from queue_site import Site

from karr_foundation import Git
from karr_foundation.hub.layout import JOB_COPIES, LAYOUT, job_ref, read_job, step_ref

_LEASE, _LEASES = 5, 4
_STEPS, _GAPS = 4, 10
_CLONES, _RUSH, _ROUNDS = 8, 100, 3
_CALL = {"id": "sub", "job": "called"}


def costs(bench: Bench) -> Figures:
    yield from _waiting(bench)
    yield from _between_starts(bench, "one worker", workers=1)
    yield from _between_starts(bench, "two workers", workers=2)
    yield from _after_a_call(bench, "one worker", called_on=0, queued_on=0)
    yield from _after_a_call(bench, "two workers, the call queued where the caller goes on", called_on=1, queued_on=0)
    yield from _after_a_call(bench, "two workers, the call queued where it runs", called_on=1, queued_on=1)
    yield from _rush(bench)


def _waiting(bench: Bench) -> Figures:
    """Count the pushes of two workers during several leases. Each case must then run to its end."""
    for label, started, paused in (
        ("a caller waits for a paused job", "caller", True),
        ("a caller waits for one long step", "caller", False),
        ("that step, started by hand", "called", False),
    ):
        yield f"{_LEASES} leases in which {label}", _pushes_of_a_wait(bench, started, paused=paused)


def _pushes_of_a_wait(bench: Bench, started: str, *, paused: bool) -> str:
    site, release = Site(bench, 2), bench.folder() / "release"
    site.add_job("called", [site.marking("long", 1, f"until [ -e '{release}' ]; do sleep 1; done")], paused=paused)
    site.add_job("caller", [_CALL])
    site.order("job", "start", started)
    with site.working(f"lease: {_LEASE}\n"):
        try:
            site.until(lambda: site.states(started) == {"running"}, f"the chain of {started} does not run")
            site.marks(0 if paused else 1)
            time.sleep(_LEASE / 2)
            trips, accepted = len(bench.trips()), len(site.log.pushes())
            time.sleep(_LEASES * _LEASE)
            tried, pushes = bench.trips()[trips:], site.log.pushes()[accepted:]
            site.marks(0 if paused else 1)
        finally:
            release.touch()
        if paused:
            site.order("resume", "--name", "called")
        site.until_done(started)
    site.marks(1)
    others = sum(push.moved.keys() != {step_ref("called", "long")} for push in pushes)
    return (
        f"{tried.count('push')} pushes tried, {len(pushes)} accepted, "
        f"{others} with more than the long step's claim; {tried.count('fetch')} fetches"
    )


def _between_starts(bench: Bench, label: str, workers: int) -> Figures:
    """The workers take turns along each chain, so with two a start begins on the one that did not end the last."""
    site, starts = Site(bench, workers), range(_GAPS + 1)
    steps = _in_line([site.marking(f"s{n}", n % workers) for n in range(_STEPS)])
    site.add_job("queued", steps, paused=True)
    site.queue("queued", starts)
    site.order("resume", "--name", "queued")
    orders = len(site.log.pushes())
    with site.working():
        marks = site.marks(len(starts) * _STEPS)
        site.until_done("queued")
    refused = bench.trips().count("push") - len(site.log.pushes()[orders:])
    expected = [(step["id"], number) for number in starts for step in steps]
    require([mark[:2] for mark in marks] == expected, "the starts did not run one after another, in order")
    chains = [[moment for _, _, moment in marks[at : at + _STEPS]] for at in range(0, len(marks), _STEPS)]
    hops = [later - earlier for chain in chains for earlier, later in itertools.pairwise(chain)]
    begun = site.log.chains_begun("queued")
    exists = (moment - last[-1] for last, moment in zip(chains[:-1], begun[1:], strict=True))
    runs = (following[0] - last[-1] for last, following in itertools.pairwise(chains))
    accepted = sum(chains[0][0] <= push.time < chains[-1][0] for push in site.log.pushes())
    yield f"{label}: a hop within a start", _spread(hops)
    yield f"{label}: from a start's last command until the next chain is on the remote", _spread(exists, hops)
    yield f"{label}: until that chain's first command", _spread(runs, hops)
    yield (
        f"{label}: pushes for each start of {_STEPS} steps",
        f"{accepted / _GAPS:.1f} accepted; {refused} refused in the whole run",
    )


def _after_a_call(bench: Bench, label: str, *, called_on: int, queued_on: int) -> Figures:
    """The step after each call is on w0, and a plain hop leads from it to the worker of the called step.

    The worker that ends the step before a call queues it. Any other worker learns of the call only by polling.
    """
    site = Site(bench, called_on + 1)
    site.add_job("called", [site.marking("inner", called_on)])
    steps = []
    for n in range(_GAPS + 1):
        steps += [site.marking(f"hop{n}", called_on), site.marking(f"before{n}", queued_on)]
        steps += [_CALL | {"id": f"sub{n}"}, site.marking(f"after{n}", 0)]
    site.add_job("caller", _in_line(steps))
    site.order("job", "start", "caller")
    with site.working():
        marks = site.marks(len(steps))
        site.until_done("caller")
    expected = ["inner" if "job" in step else step["id"] for step in steps]
    require([id for id, _, _ in marks] == expected, "the calls did not run between their neighbours")
    gaps = [later[2] - earlier[2] for earlier, later in itertools.pairwise(marks[3:])]  # The first round warms up.
    hops, returns = gaps[0::4], gaps[3::4]
    yield f"{label}: a hop within a caller", _spread(hops)
    yield f"{label}: from a called chain's last command to the step after the call", _spread(returns, hops)


def _rush(bench: Bench) -> Figures:
    """Many clones fill a paused job's queue, and a worker empties it. One clone then fills it again, for each round."""
    site, runs = Site(bench, 1), 0
    site.add_job("busy", [site.marking("only", 0)], paused=True)
    yield f"{_CLONES} clones queue {_RUSH} starts at once", _queue_at_once(bench, site)
    for filling in range(_ROUNDS):
        if filling:
            site.order("pause", "--name", "busy")
            site.queue("busy", range(filling * _RUSH, (filling + 1) * _RUSH))
        waiting, full = _waiting_numbers(site), _size_of_the_record(site)
        site.order("resume", "--name", "busy")
        with site.working():
            ran = [number for _, number, _ in site.marks(runs + len(waiting))[runs:]]
            site.until_done("busy")
        require(ran == waiting, "the starts did not run in the order of the queue")
        runs += len(ran)
        sizes = f"{full} while the last {len(waiting)} wait; {_size_of_the_record(site)} once they have run"
        yield f"the job's record after {runs} starts", sizes


def _queue_at_once(bench: Bench, site: Site) -> str:
    """Each clone runs its share of the commands one after another. A command that fails is not repeated."""
    clones = [bench.repository(site.remote) for _ in range(_CLONES)]
    for clone in clones:
        bench.count_trips(clone)

    def queue_a_share(share: int) -> list[tuple[int, int | None, float]]:
        results = []
        for number in range(share, _RUSH, _CLONES):
            words = PROGRAM, "job", "start", "busy", "--queue", "--json", "-p", f"N={number}"
            began = time.perf_counter()
            ended = subprocess.run(words, cwd=clones[share], capture_output=True, check=False)
            place = None if ended.returncode else json.loads(ended.stdout)["start"]
            results.append((number, place, time.perf_counter() - began))
        return results

    began = time.perf_counter()
    with ThreadPoolExecutor(_CLONES) as pool:
        results = [result for share in pool.map(queue_a_share, range(_CLONES)) for result in share]
    seconds, trips = time.perf_counter() - began, bench.trips()
    told = sorted((place, number) for number, place, _ in results if place is not None)
    require(told == list(enumerate(_waiting_numbers(site), 1)), "the queue differs from what the commands have said")
    return (
        f"{seconds:.1f} s; {trips.count('push')} pushes tried, {trips.count('fetch')} fetches; "
        f"{_RUSH - len(told)} commands failed; a command took {_spread(took for _, _, took in results)}"
    )


def _waiting_numbers(site: Site) -> list[int]:
    job = read_job(_stored(site, job_ref("busy")), "busy")
    return [int(start.params["N"]) for start in job.queue.waiting]


def _size_of_the_record(site: Site) -> str:
    record, copy = (len(_stored(site, ref)) for ref in (job_ref("busy"), f"{JOB_COPIES}busy"))
    return f"{record:,} bytes and a copy of {copy:,}" if copy else f"{record:,} bytes"


def _stored(site: Site, name: str) -> bytes:
    with Git(site.remote) as git:
        return git.read(LAYOUT.shared + name) or b""


def _in_line(steps: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [steps[0], *({**step, "needs": last["id"]} for last, step in itertools.pairwise(steps))]


def _spread(times: Iterable[float], hops: Sequence[float] = ()) -> str:
    """Give the median and the longest of some times, and the median's ratio to that of any `hops`."""
    ordered = sorted(times)
    median = statistics.median(ordered)
    ratio = f" ({median / statistics.median(hops):.2f} hops)" if hops else ""
    return f"median {median:.2f} s{ratio}, longest {ordered[-1]:.2f} s"
