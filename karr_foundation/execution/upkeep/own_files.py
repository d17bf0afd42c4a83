"""Checks the files that this clone keeps for itself, before a tick relies on them."""

import itertools

from ...local import checking, files, observations
from ...model.words import listed
from ..context import MachineContext

_MOST_CHECKED = 200  # There is a folder of output for each past chain, and the newest sort last.


def ownership_problems(machine: MachineContext) -> list[str]:
    """Name the first few of the clone's state files that belong to another user, such as root after a `sudo` tick."""
    paths = itertools.islice(files.unusable(machine.state, depth=2, last=_MOST_CHECKED), 3)
    return [files.ownership_problem(path, machine.hub.directory) for path in paths]


def prepare(machine: MachineContext) -> None:
    """Warn of what is wrong with the clone, and mend what can be mended."""
    try:
        for problem in ownership_problems(machine):
            machine.warn(problem)
        checking.repair(machine.state, machine.warn)
        observations.migrate(machine.state)
    except OSError as error:
        machine.warn(f"cannot check {machine.state}: {error}")
    warn_if_alone(machine)


def warn_if_alone(machine: MachineContext) -> None:
    """Warn if the clone has a remote, but under a name that we do not use."""
    if others := machine.hub.unused_remotes:
        machine.warn(
            f"only origin is used, not {listed(others)}, so no other machine sees this hub; "
            f"to share it: git remote rename {others[0]} origin"
        )
