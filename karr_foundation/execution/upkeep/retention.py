"""Keeps the hub and this machine's output small."""

from typing import NamedTuple

from ...hub import runlog
from ...machine import output_retention
from ..context import MachineContext


class Retention(NamedTuple):
    """Says how many days of runs, and at most how many runs, are kept. 0 means no limit.

    The same numbers hold for the local output of the chains of each name.
    """

    days: float = runlog.KEEP_DAYS
    runs: int = runlog.KEEP_RUNS


class Pruned(NamedTuple):
    """What a prune has done."""

    runs: list[str]
    """The runs whose logs went."""
    questions: list[int]
    """The numbers of the questions that went."""
    trouble: str | None
    """Why old logs could not be moved out of the hub, as when the remote refuses `refs/karr-extra/`."""


def prune(machine: MachineContext, keep: Retention, *, by_clock: bool = False, thorough: bool = False) -> Pruned:
    """Drop old run logs and questions, and the output of old chains. For the two options, see `RunLogs.prune`."""
    from ...hub import output_reader  # An idle tick does not need this.

    hub = machine.hub
    output_retention.prune(machine.state, [*map(str, hub.ids().values())], keep.days, keep.runs)
    output_reader.drop_downloads(hub.repository, only_if_old=not thorough)
    runs = hub.logs.prune(keep.days, keep.runs, by_clock=by_clock, thorough=thorough)
    questions = hub.mailbox.prune(by_clock=False, pull=False)
    return Pruned(runs, questions, hub.logs.trouble())
