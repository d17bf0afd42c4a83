"""This checkout against earlier releases, which are installed from the project's history."""

import functools
from collections.abc import Callable
from pathlib import Path

from bench import PROGRAM, Bench, Figures, command, line, require, steps
from workloads import idle_clone

_LONG = 10_000


def against_0_2(bench: Bench) -> Figures:
    """Each release has a clone of its own, made by itself. Ours has checked its documents before, as under cron."""
    old = bench.release("0.2")
    clones = {program: idle_clone(bench, program) for program in (PROGRAM, old)}
    for name in ("chain", "status"):
        contenders = [functools.partial(_seconds, clone, program, name) for program, clone in clones.items()]
        ours, theirs, cold = bench.medians(*contenders, _with_no_cache(bench, contenders[0]), repeat=bench.repeat * 4)
        yield f"`{name}` with nothing to do, against 0.2", _compared(ours, theirs)
        yield "the same, with no cache of checks", _compared(cold, theirs)


def against_0_1(bench: Bench) -> Figures:
    file, programs = bench.file(steps(line(_LONG))), (PROGRAM, bench.release("0.1"))
    hubs: dict[str, Path] = {}

    def plan(program: str) -> float:
        hubs[program] = bench.repository()
        return _seconds(hubs[program], program, "plan", file)

    def status(state: str, program: str) -> float:
        shown = command(hubs[program], program, "status")
        require(f"{_LONG:,} {state}" in shown.output, f"{program} does not show {_LONG:,} {state} steps")
        return shown.seconds

    def side_by_side(work: Callable[[str], float]) -> str:
        return _compared(*bench.medians(*(_with_no_cache(bench, functools.partial(work, each)) for each in programs)))

    yield f"`plan` of {_LONG:,} steps, against 0.1", side_by_side(plan)
    yield "`status` of them while they are pending", side_by_side(functools.partial(status, "pending"))
    for program in programs:
        command(hubs[program], program, "chain")
    yield "`status` of them once they are done", side_by_side(functools.partial(status, "done"))


def _seconds(directory: Path, *words: object) -> float:
    return command(directory, *words).seconds


def _with_no_cache(bench: Bench, work: Callable[[], float]) -> Callable[[], float]:
    return lambda: bench.with_no_cache(work)


def _compared(ours: float, theirs: float) -> str:
    return f"{ours:.3f} s against {theirs:.3f} s: {ours / theirs:.2f}x"
