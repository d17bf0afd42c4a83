"""Tells people of each event once: through the `notify` command, and through what `--quiet` prints."""

import contextlib
import json
import shlex
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Warn
from ..local import state
from ..model.reporting.alerts import Alerts
from . import child, locks

TIMEOUT = 60
MAX_WAITING = 1000
_RETRY_EVERY = 10
_MOST_UNSEEN = 500  # Frequent jobs make new keys without end, so only this many older ones are remembered.

# Hours after which an unseen key is forgotten. A warning that comes back after a day is printed again. Events are
# remembered longer, since they go unseen while ticks work on other chains.
_FORGET_NEWS, _FORGET_EVENTS = 24, 24 * 35


def unprinted(folder: Path, keys: Iterable[str]) -> list[str]:
    """Return those of `keys` that `--quiet` has not printed before, and note them all as printed."""
    with state.editing(folder / "quiet.json") as content:
        return _unheard(state.section(content, "told"), keys, _FORGET_NEWS)


def enqueue(folder: Path, alerts: Alerts) -> bool:
    """Queue the alerts that are new here, and say whether there were any.

    Each is kept whole, so it is delivered even after its chain is replaced.
    """
    with state.editing(folder / "notify.json") as content:
        told, queue = state.section(content, "told"), _waiting_in(content)
        for key in (new := _unheard(told, alerts, _FORGET_EVENTS)):
            if len(queue) < MAX_WAITING:
                queue.append(alerts[key].fields)
            else:
                del told[key]  # A later tick sees it again.
        content["waiting"] = queue
    return bool(new)


def waiting(folder: Path) -> list[Mapping[str, Any]]:
    """Return the events that the notify command has not accepted yet."""
    return _waiting_in(state.read(folder / "notify.json"))


def _waiting_in(content: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    events = content.get("waiting")
    return [event for event in events if isinstance(event, dict)] if isinstance(events, list) else []


class Failure(NamedTuple):
    """Says since when the notify command has been failing, and why."""

    why: str
    since: float


class Courier:
    """Runs the notify command for each waiting event, on a thread of its own, so that a slow one holds up no step."""

    def __init__(
        self, folder: Path, command: Callable[[], child.Command | None], warn: Warn, must_stop: Callable[[], bool]
    ) -> None:
        self._failure: Failure | None = None
        self._folder, self._command, self._warn, self._must_stop = folder, command, warn, must_stop
        self._urgent: list[Mapping[str, Any]] = []
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_wanted = False
        self._retry_at = 0.0

    @property
    def failure(self) -> Failure | None:
        """Why events are not being delivered, as this process or an earlier tick has found."""
        stored = state.section(state.read(self._folder / "notify.json"), "failing")
        return Failure(str(stored.get("why")), state.number(stored, "since")) if stored else self._failure

    def start(self) -> None:
        """Deliver what is waiting, after any delivery that is under way."""
        with self._lock:
            self._is_wanted, self._retry_at = True, time.monotonic() + _RETRY_EVERY
            if not self._thread and (command := self._command()):
                thread = threading.Thread(target=self._work, args=(command,), daemon=True)
                thread.start()
                self._thread = thread

    def retry(self) -> None:
        """Deliver what an earlier delivery has left, unless one was started a moment ago."""
        if time.monotonic() >= self._retry_at and not self._thread and (self._urgent or waiting(self._folder)):
            self.start()

    def send_without_disk(self, event: Mapping[str, Any]) -> None:
        """Deliver a short event even if the disk is full. If the command fails, the event is queued if it can be."""
        self._urgent.append(event)
        self.start()

    def finish(self) -> None:
        """Wait until the deliveries that were started have ended."""
        if thread := self._thread:
            thread.join()

    def _work(self, command: child.Command) -> None:
        while True:
            with self._lock:
                if not self._is_wanted:
                    self._thread = None
                    return
                self._is_wanted = False
            try:
                if self._deliver_urgent(command):
                    self._deliver_queue(command)
            except locks.Busy:
                pass
            except OSError as error:
                self._failed(f"cannot run the notify command: {error}")

    def _deliver_urgent(self, command: child.Command) -> bool:
        """Deliver the events that are only in memory, and say whether the command has taken them all."""
        while self._urgent:
            piped = f"printf '%s\\n' {shlex.quote(json.dumps(self._urgent[0]))} | {{ {command.text}\n}}"
            if self._run(command._replace(text=piped)).code != 0:
                with state.editing(self._folder / "notify.json") as content:
                    content["waiting"] = [*_waiting_in(content), self._urgent[0]]
                del self._urgent[0]
                return False
            del self._urgent[0]
        return True

    def _deliver_queue(self, command: child.Command) -> None:
        """Run the command for each waiting event. If the command fails, the event waits for a later delivery."""
        with locks.HeldLocks() as held:
            held.take(locks.local(self._folder, "notify", "another tick is delivering"))
            for event in waiting(self._folder):
                if self._must_stop():
                    break
                with tempfile.NamedTemporaryFile("w") as file:
                    print(json.dumps(event), file=file, flush=True)
                    ended = self._run(command._replace(stdin=file.name))
                if ended.code == 0:
                    with state.editing(self._folder / "notify.json") as content:
                        content["waiting"] = [other for other in _waiting_in(content) if other != event]
                elif ended.timed_out:
                    break
            if self.failure and not waiting(self._folder):
                self._failure = None
                with state.editing(self._folder / "notify.json") as content:
                    content.pop("failing", None)

    def _run(self, command: child.Command) -> child.Exit:
        said = bytearray()
        ended = child.run(command, child.keeping_the_end(said), self._must_stop)
        if ended.code != 0:
            last = " ".join(said.decode(errors="replace").strip().splitlines()[-1:])
            self._failed(f"the notify command failed and will be tried again: {ended.detail} {last}".rstrip())
        return ended

    def _failed(self, why: str) -> None:
        self._failure = self._failure or Failure(why, time.time())
        with contextlib.suppress(OSError), state.editing(self._folder / "notify.json") as content:
            content.setdefault("failing", self._failure._asdict())
        self._warn(why)


def _unheard(told: dict[str, Any], keys: Iterable[str], hours: int) -> list[str]:
    """Return the keys that are not in `told`, note them all there, and forget what was last seen `hours` ago."""
    hour, keys = int(time.time() // 3600), list(keys)
    new = [key for key in keys if key not in told]
    told.update(dict.fromkeys(keys, hour))
    unseen = sorted((seen, key) for key in told if (seen := state.number(told, key)) < hour - 1)
    for position, (seen, key) in enumerate(unseen):
        if seen < hour - hours or position < len(unseen) - _MOST_UNSEEN:
            del told[key]
    return new
