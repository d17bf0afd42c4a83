"""Finds the alerts of chains that have gone into the history since this machine last looked."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

from ...local import state
from ...model import stamps
from ...model.reporting import alerts as rules
from ...model.reporting.alerts import Alerts
from ...model.step import Step
from ..context import MachineContext

_FILE = "history.json"


@contextlib.contextmanager
def unseen(machine: MachineContext, only: str | None, last_lines: Callable[[Step], Sequence[str]]) -> Iterator[Alerts]:
    """Yield unseen alerts, and mark them seen unless the block raises. A clone's first call only sets a baseline."""
    history, path = machine.hub.history, machine.state / _FILE
    stored, tips = state.read(path), history.tips()
    is_first, seen = "names" not in stored, state.section(stored, "names")
    moved = [
        name for name, tip in tips.items() if seen.get(name, [None])[0] != tip and (is_first or only in (None, name))
    ]
    found: Alerts = {}
    marks = {}
    for name in moved:
        last_token, entries = seen.get(name, [None, None])[1], history.all_entries(name)
        new = []
        for entry in itertools.islice(entries, 1 if is_first else None):
            if entry.token == last_token:
                break
            new.append(entry)
        marks[name] = [tips[name], new[0].token if new else last_token or ""]
        for entry in () if is_first else reversed(new):
            if not (chain := history.chain(entry)).is_exec:  # Whoever starts an `exec` is watching.
                found |= rules.chain_alerts(chain, stamps.seconds(entry.ended_at) or 0, last_lines)
    yield found
    if marks or is_first or seen.keys() - tips.keys():
        with state.editing(path) as content:
            content["names"] = {
                name: mark for name, mark in (state.section(content, "names") | marks).items() if name in tips
            }
