"""Tells people of each event once: through the `notify` command, and through what `--quiet` prints."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import Warn
from ..local import state
from ..model.reporting.alerts import Alerts
from . import child, locks

TIMEOUT = 60
MAX_WAITING = 1000

# Hours after which an unseen key is forgotten. A warning that comes back after a day is printed again. Events are
# remembered longer, since they go unseen while ticks work on other chains.
_FORGET_NEWS, _FORGET_EVENTS = 24, 24 * 35


def unprinted(folder: Path, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that `--quiet` has not printed before, and note them all as printed."""
    with state.editing(folder / "quiet.json") as content:
        return _unheard(state.section(content, "told"), keys, _FORGET_NEWS)


def enqueue(folder: Path, alerts: Alerts) -> None:
    """Queue the alerts that are new here. Each is kept whole, so it is delivered even after its chain is replaced."""
    with state.editing(folder / "notify.json") as content:
        told, queue = state.section(content, "told"), waiting_in(content)
        for key in _unheard(told, alerts, _FORGET_EVENTS):
            if len(queue) < MAX_WAITING:
                queue.append(alerts[key].fields)
            else:
                del told[key]  # A later tick sees it again.
        content["waiting"] = queue


def waiting(folder: Path) -> list[Mapping[str, Any]]:
    """Return the events that the notify command has not accepted yet."""
    return waiting_in(state.read(folder / "notify.json"))


def waiting_in(content: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    events = content.get("waiting")
    return [event for event in events if isinstance(event, dict)] if isinstance(events, list) else []


def deliver(folder: Path, command: child.Command, warn: Warn, must_stop: Callable[[], bool]) -> None:
    """Run the command for each waiting event. If the command fails, the event waits for a later tick."""
    held = locks.HeldLocks()
    try:
        held.take(locks.local(folder, "notify", "another tick is delivering"))
        for event in waiting(folder):
            if must_stop():
                break
            said = bytearray()
            with tempfile.NamedTemporaryFile("w") as file:
                print(json.dumps(event), file=file, flush=True)
                ended = child.run(command._replace(stdin=file.name), child.keeping_the_end(said), must_stop)
            if ended.code == 0:
                with state.editing(folder / "notify.json") as content:
                    content["waiting"] = [other for other in waiting_in(content) if other != event]
                continue
            last = " ".join(said.decode(errors="replace").strip().splitlines()[-1:])
            warn(f"the notify command failed and will be tried again: {ended.detail} {last}".rstrip())
            if ended.timed_out:
                break
    except locks.Busy:
        pass
    except OSError as error:
        warn(f"cannot run the notify command: {error}")
    finally:
        held.release()


def _unheard(told: dict[str, Any], keys: Iterable[str], hours: int) -> list[str]:
    """Return the keys that are not in `told`, note them all there, and forget what was last seen `hours` ago."""
    hour, keys = int(time.time() // 3600), list(keys)
    new = [key for key in keys if key not in told]
    told.update(dict.fromkeys(keys, hour))
    for key in [key for key in told if state.number(told, key) < hour - hours]:
        del told[key]
    return new
