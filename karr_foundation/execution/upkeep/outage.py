"""Remembers across ticks that the hub cannot be pulled, so that cron does not mail the same error each minute."""

import contextlib
import time

from ...errors import GitError
from ...local import state
from ...model.stamps import span
from ..context import MachineContext

_FILE = "outage.json"
_REMIND_AFTER = 3600


def failed(machine: MachineContext, error: GitError) -> str | None:
    """Note that a tick's first pull failed. Returns a suffix for the error, or None if it was reported recently."""
    now, kind = time.time(), type(error).__name__
    try:
        with state.editing(machine.state / _FILE) as outage:
            if outage.get("kind") != kind:
                outage.update(kind=kind, since=now, told=now)
                return ""
            if 0 <= now - state.number(outage, "told") < _REMIND_AFTER:
                return None
            outage["told"] = now
            return f" (for {span(int(now - state.number(outage, 'since')))} now)"
    except OSError:
        return ""


def ended(machine: MachineContext) -> str | None:
    """Note that a pull has worked. Returns a message if that ends an outage."""
    with contextlib.suppress(OSError):
        if outage := state.read(machine.state / _FILE):
            (machine.state / _FILE).unlink()
            return f"the hub can be pulled again, after {span(int(time.time() - state.number(outage, 'since')))}"
    return None
