"""Stores the last tick's pull and push failures, so that `status` can show them without contacting the remote."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from ...local import state
from ..context import MachineContext

_FILE = "obstacles.json"


class Obstacles(NamedTuple):
    """What was in the way of the last tick."""

    hub: str | None
    boards: Mapping[str, str]
    """The cause for each board that could not be pulled, by its directory."""


def remember(machine: MachineContext, trouble: str | None) -> None:
    """Replace the stored obstacles with this tick's. A failed write is ignored: it only costs an explanation."""
    found = {
        str(directory): f"its board could not be pulled: {why}" for directory, why in machine.boards.unreachable.items()
    }
    found |= {"": trouble} if trouble else {}
    with contextlib.suppress(OSError):
        if found != state.read(machine.state / _FILE):
            with state.editing(machine.state / _FILE) as stored:
                stored.clear()
                stored.update(found)


def recall(machine: MachineContext) -> Obstacles:
    stored = state.read(machine.state / _FILE)
    return Obstacles(stored.pop("", None), stored)
