"""How costs grow with the length of a chain."""

import functools
import statistics
from pathlib import Path

from bench import PROGRAM, Bench, Figures, Timed, command, line, require_done, steps

_SIZES = (100, 1_000, 10_000)
_SAMPLE = 20


def scale(bench: Bench) -> Figures:
    def once(size: int) -> dict[str, Timed]:
        hub, file = bench.repository(), bench.file(steps(line(size)))
        timed = {"plan": command(hub, PROGRAM, "plan", file), "chain": command(hub, PROGRAM, "chain")}
        require_done(hub, size)
        return timed | {"status": command(hub, PROGRAM, "status")}

    runs = {size: [once(size) for _ in range(1 if size == _SIZES[-1] else min(3, bench.repeat))] for size in _SIZES}
    for name in ("plan", "chain", "status"):
        small, middle, large = (statistics.median(run[name].seconds for run in runs[size]) for size in _SIZES)
        times = f"{small:.2f} / {middle:.2f} / {large:.1f} s; {middle / small:.1f}x, then {large / middle:.1f}x"
        yield f"`{name}`, 100 / 1,000 / 10,000 steps", f"{times}; {runs[_SIZES[-1]][0][name].megabytes:.0f} MB"


def big_remote(bench: Bench) -> Figures:
    for size in _SIZES:
        remote = bench.repository(bare=True)
        clone = bench.repository(remote)
        chain = steps(line(size))
        chain[_SAMPLE]["runs_on"] = "no-machine"
        plan = functools.partial(command, clone, PROGRAM, "plan", bench.file(chain))
        bench.count_trips(clone)
        first, second = plan().seconds, plan().seconds
        pushes = bench.trips().count("push")
        yield f"plan {size:,} steps, and replace them", f"{first:.1f} s and {second:.1f} s; {pushes} pushes in all"
        for service in ("uploadpack", "receivepack"):
            command(clone, "git", "config", "--unset", f"remote.origin.{service}")
        loose = _step_cost(clone, remote)
        plan()
        command(remote, "git", "pack-refs", "--all")
        yield (
            f"a step among {size:,}",
            f"{loose:.0f} ms; {_step_cost(clone, remote):.0f} ms with the remote's refs packed",
        )


def live_step(bench: Bench) -> Figures:
    """The two sizes take turns, each on a new remote whose refs are not packed."""

    def cost(size: int) -> float:
        clone = bench.repository(remote := bench.repository(bare=True))
        chain = steps(line(size))
        chain[_SAMPLE]["runs_on"] = "no-machine"
        command(clone, PROGRAM, "plan", bench.file(chain))
        return _step_cost(clone, remote)

    small, large = bench.medians(lambda: cost(100), lambda: cost(1_000))
    yield "a step among 1,000, against one among 100", f"{large:.0f} ms against {small:.0f} ms: {large / small:.2f}x"


def _step_cost(clone: Path, remote: Path) -> float:
    """A tick that runs the first few steps, less one that finds nothing to do."""
    command(clone, PROGRAM, "sync")
    command(clone, PROGRAM, "prune")
    working, idle = (command(clone, PROGRAM, "chain").seconds for _ in range(2))
    require_done(remote, _SAMPLE)
    return (working - idle) / _SAMPLE * 1000
