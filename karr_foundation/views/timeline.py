"""Lays the steps of a chain out in time, by the machine that ran each."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model import stamps
from ..model.chain import Chain
from ..model.step import Step, natural_order

_MOST_ROWS = 8  # If a machine has run more steps than this at once, their bars overlap.


class Bar(NamedTuple):
    """One step's last attempt. `start` and `length` are fractions of the whole timeline."""

    step: Step
    start: float
    length: float
    seconds: float
    row: int


class Lane(NamedTuple):
    machine: str
    bars: Sequence[Bar]
    rows: int


class Timeline(NamedTuple):
    """One lane for each machine. Start times are whole seconds, so a bar moves by up to 1 s to follow its needs."""

    lanes: Sequence[Lane]
    seconds: float
    began: float | None = None

    @classmethod
    def of(cls, chain: Chain, steps: Sequence[Step], now: float) -> "Timeline":
        """Lay out `steps`, which are in running order."""
        spans: dict[str, tuple[float, float]] = {}
        for step in (step for step in steps if step.traits.runs_command and step.claim.holder):
            if (started := stamps.seconds(step.started)) is not None:
                start = max([started, *(min(spans[need][1], started + 1) for need in step.needs if need in spans)])
                end = now if step.state == "running" and not chain.is_past else start + (step.result.seconds or 0)
                spans[step.id] = start, max(start, end)
        if not spans:
            return cls((), 0)
        first = min(start for start, _ in spans.values())
        whole = max(1, max(end for _, end in spans.values()) - first)
        bars: dict[str, list[Bar]] = {}
        free_from: dict[str, list[float]] = {}
        for id, (start, end) in sorted(spans.items(), key=lambda pair: pair[1]):
            rows = free_from.setdefault(machine := str(chain.steps[id].claim.holder), [])
            row = next(
                (number for number, free in enumerate(rows) if free <= start + 0.5), min(len(rows), _MOST_ROWS - 1)
            )
            rows[row : row + 1] = [end]
            bar = Bar(chain.steps[id], (start - first) / whole, (end - start) / whole, end - start, row)
            bars.setdefault(machine, []).append(bar)
        lanes = [Lane(name, bars[name], len(free_from[name])) for name in sorted(bars, key=natural_order)]
        return cls(lanes, whole, first)
