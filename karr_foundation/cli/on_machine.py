"""Gives the reading commands one machine's own hub in place of the real one, as `--on MACHINE` asks."""

import functools
import time
from collections.abc import Sequence

from ..documents.checking import shown, suggestion
from ..errors import KarrError
from ..execution.context import MachineContext
from ..hub import own_hubs
from ..hub.hub import Hub
from ..model.job import Job
from ..model.own_jobs import on_machines
from ..model.stamps import span
from ..model.words import listed
from .context import Context

_READING = ("status", "history", "show", "output", "graph", "export")


class OnMachine(Context):
    """A command's context, with a machine's own hub as its `hub`."""

    def __init__(self, real: Context, machine: str) -> None:
        super().__init__(real.command, real.arguments, real.terminal)
        self.on, self._real, self.warnings = machine, real, real.warnings
        real.derived.append(self)

    @functools.cached_property
    def hub(self) -> Hub:
        return own_hubs.of_machine(self._real.hub, self.on)

    @functools.cached_property
    def machine(self) -> MachineContext:
        return MachineContext(self.hub, self._real.config, takes_steps=False)

    def command_line(self, arguments: Sequence[str], name: str = "") -> str:
        """Return a command for this machine's chain. That cannot be steered, so a mend is a start or a cancel."""
        if arguments[0] == "machine":
            return super().command_line(arguments)
        if arguments[0] in _READING:
            return super().command_line([arguments[0], "--on", self.on, *arguments[1:]], name)
        command = ["cancel"] if self.hub.summary(name).is_still_going else ["job", "start", name]
        return super().command_line([*command, "--on", self.on], name)

    def tell_age(self) -> None:
        """Say how old the view is, unless it is the machine's own."""
        if (published := own_hubs.published_at(self.hub)) is not None:
            self.say((f"As {self.on} published it, {span(max(0, int(time.time() - published)))} ago.", "dim"))


def own_job(context: Context) -> Job | None:
    """Return the job with `each_machine` that `--name` picks, unless `--on` or `--chain` picks one chain of it."""
    is_whole = context.name and context["--on"] is None and context["--chain"] is None
    job = context.hub.jobs.find(context.name) if is_whole else None
    return job if job and job.each_machine else None


def refreshed(context: Context, *, or_all: bool = False) -> tuple[Context, bool]:
    """Pull, and return the context that has the chains which the command is about, and whether that is up to date.

    A job that runs on one machine needs no `--on`. With `or_all`, the caller shows all machines of a job by itself.
    """
    if (machine := context["--on"]) is None:
        fresh = context.refresh(context.name)
        if or_all or not (job := context.hub.jobs.find(context.name)) or not job.each_machine or _is_in_hub(context):
            return context, fresh
        names = [place.record.name for place in on_machines(job, context.hub.machines.all())]
        if len(names) != 1:
            where = f"--on MACHINE picks one of: {listed(names, 20)}" if names else "no known worker has its labels"
            raise KarrError(f"each machine runs the job {job.name} by itself; {where}")
        machine = names[0]
    there = OnMachine(context, machine)
    fresh = there.refresh()
    if own_hubs.is_empty(there.hub):
        context.refresh()
        if context.hub.machines.find(machine):
            raise KarrError(f"{machine} has published no run of a job with `each_machine`; `health` says if it cannot")
        hint = suggestion(machine, (record.name for record in context.hub.machines.all()))
        raise KarrError(f"no machine {shown(machine)} is known{hint}")
    return there, fresh


def _is_in_hub(context: Context) -> bool:
    """Say whether the command is about a chain of the real hub, from before its job had `each_machine`."""
    from ..views import history  # Most commands need not wait for this import.

    if (given := context["--chain"]) is None:
        return context.hub.summary(context.name).is_still_going
    return bool(history.matching(context.hub, given, context.name))
