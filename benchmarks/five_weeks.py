"""Whether a worker's idle costs, its clone and its state files grow in 35 days of three one-minute jobs."""

import functools
import os
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from bench import PROGRAM, Bench, Figures, command, require
from simulated_site import Site, megabytes

from karr_foundation import Git
from karr_foundation.hub.hub import Hub

_EARLY, _LATE = 2, 35
_HOURS_AT_ONCE = 6
_TICKS = 10


class _Cost(NamedTuple):
    seconds: float
    processor: float


def one_minute_jobs(bench: Bench, share: float = 0.1) -> Figures:
    """Two sites run, one to each of the two days, so that their idle ticks can then take turns."""
    early, late = Site(bench, share), Site(bench, share)
    fetched: dict[tuple[int, int], list[int]] = {}
    sizes: dict[int, float] = {}

    def measure_fetches(site: Site, day: int) -> None:
        for protocol in (2, 0):
            fetched.setdefault((day, protocol), []).append(_bytes_of_a_fetch(bench, site, protocol))

    for site, last in ((early, _EARLY), (late, _LATE)):
        # A pack stands for several hours' packs, so fewer of them must start git's gc as often as it really comes.
        command(site.clone, "git", "config", "gc.autoPackLimit", 50 // _HOURS_AT_ONCE)
        with site.present():
            site.begin()
            for day in range(1, last + 1):
                if day == last:
                    command(site.clone, "git", "config", "--unset", "gc.autoPackLimit")
                    site.pass_a_day(1, functools.partial(measure_fetches, site, day))
                else:
                    site.pass_a_day(_HOURS_AT_ONCE, lambda: None)
                sizes[day] = megabytes(site.clone / ".git/objects")
                if day == last or day % 7 == 0:
                    yield f"day {day}", _stored(site)
    yield "chains that really ran", f"{late.chains_run}, which wrote {late.objects_a_minute:.0f} objects a minute"
    peaks = (max(sizes[day] for day in range(first, first + 7)) for first in range(1, _LATE, 7))
    yield "the most that the objects took in each week", " / ".join(f"{peak:.0f}" for peak in peaks) + " MB"
    yield "the longest packing, with git's gc", f"{late.longest_upkeep:.1f} s of processor time"
    for protocol in (2, 0):
        before, after = fetched[_EARLY, protocol], fetched[_LATE, protocol]
        mean, most = (
            f"{f(before):,.0f} and {f(after):,.0f}: {f(after) / f(before):.2f}x" for f in (statistics.mean, max)
        )
        yield f"bytes of an idle fetch in protocol {protocol}, days 2 and 35", f"mean {mean}; most {most}"
    for label, measure in (("a worker's idle tick", _worker_ticks), ("an idle `chain`", _command_ticks)):
        rounds = [[_idle(site, measure) for site in (early, late)] for _ in range(2 * bench.repeat)]
        for field, words in (("seconds", "on the clock"), ("processor", "processor time")):
            first, second = (statistics.median(getattr(c, field) for c in costs) for costs in zip(*rounds, strict=True))
            figure = f"{first * 1000:.0f} ms and {second * 1000:.0f} ms: {second / first:.2f}x"
            yield f"{label}, days 2 and 35, {words}", figure
    for site in (early, late):
        site.hub.close()


def with_all_objects(bench: Bench) -> Figures:
    """Git's gc then has ten times as much to do, which takes most of the time."""
    return one_minute_jobs(bench, share=1)


def _stored(site: Site) -> str:
    folder = site.hub.state_directory
    refs = [len(command(at, "git", "for-each-ref").output.splitlines()) for at in (site.remote, site.clone)]
    loose = command(site.clone, "git", "count-objects").output.split()[0]
    files = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    objects, printed = megabytes(site.clone / ".git/objects"), megabytes(*folder.glob("output*"))
    return (
        f"{refs[0]} refs on the remote, {refs[1]} in the clone; objects {objects:.0f} MB, {loose} loose; "
        f"state files {files / 1024:.0f} KB; output {printed:.1f} MB"
    )


def _bytes_of_a_fetch(bench: Bench, site: Site, protocol: int) -> int:
    """Count what passes in both directions during a pull that brings nothing."""
    site.hub.pull()
    (wire := bench.root / "wire").write_bytes(b"")
    tap = f"tap() {{ tee -a '{wire}' | git upload-pack \"$1\" | tee -a '{wire}'; }}; tap"
    settings = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "protocol.version", "GIT_CONFIG_VALUE_0": str(protocol)}
    settings |= {"GIT_CONFIG_KEY_1": "remote.origin.uploadpack", "GIT_CONFIG_VALUE_1": tap}
    with mock.patch.dict(os.environ, settings), Git(site.clone) as git:
        Hub(git).pull()
    require(b"jobs/one" in wire.read_bytes(), "the fetch was not seen")
    return wire.stat().st_size


def _idle(site: Site, measure: Callable[[Site], _Cost]) -> _Cost:
    with site.present():
        before = site.hub.ids()
        cost = measure(site)
        site.hub.pull()
    require(site.hub.ids() == before, "a tick that should be idle has started a job")
    return cost


def _now() -> _Cost:
    return _Cost(time.perf_counter(), sum(os.times()[2:4]) + time.process_time())


def _worker_ticks(site: Site) -> _Cost:
    """Return the mean cost of a worker's ticks after its first."""
    ends: list[_Cost] = []

    def goes_on() -> bool:
        ends.append(_now())
        return len(ends) <= _TICKS

    site.work(goes_on)
    return _Cost(*((last - first) / _TICKS for first, last in zip(ends[0], ends[-1], strict=True)))


def _command_ticks(site: Site) -> _Cost:
    """Return the mean cost of the command, start-up included. It gets the site's wall clock."""
    (site.config.parent / "sitecustomize.py").write_text(f"import time\ntime.time = lambda: {time.time()}\n")
    with mock.patch.dict(os.environ, PYTHONPATH=str(site.config.parent), KARR_CONFIG=str(site.config)):
        began = _now()
        for _ in range(2):
            command(site.clone, PROGRAM, "chain")
    return _Cost(*((last - first) / 2 for first, last in zip(began, _now(), strict=True)))
