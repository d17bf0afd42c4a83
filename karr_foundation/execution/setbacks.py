"""Sets aside the step, job or task whose push the remote turns down, so that all other work goes on."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..errors import GitError, RemoteError
from ..git.set_aside import SetAside, Setback
from ..hub import waits
from ..hub.hub import Hub
from ..local import state
from ..model import stamps

_FILE = "set-aside.json"
_UNFINISHED = ("pending", "running")
_PROBE_LASTS, _PROBE_LASTS_FOR_LOCKS = 10, 120  # Seconds for which a probe that has passed is believed.


class Subject(NamedTuple):
    """Something that can be set aside."""

    kind: Literal["step", "chain", "job", "task", "results"]
    name: str
    """The name of the chain or job. For a task or for results, it is what this machine cannot do, in words."""
    chain: str = ""
    """The id of the chain, if the subject ends along with one."""
    step: str = ""


PRUNING = Subject("task", "prune old logs")
HEARTBEAT = Subject("task", "renew its record")


class Setbacks(SetAside[Subject]):
    """Holds what this machine has set aside. A file passes that on to the next tick, which tries it all again."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        self._hub = hub
        self._probed_at = -math.inf
        self._stored = self._read()
        with contextlib.suppress(TypeError, ValueError):  # A tick mends a damaged file before it relies on it.
            for kind, name, chain, step, why, since in self._stored:
                self.setbacks[Subject(kind, name, chain, step)] = Setback(why, stamps.seconds(since) or 0)

    def is_local(self, error: Exception) -> bool:
        """Say whether a failed push concerns only its own refs. A probe shows whether the remote takes others."""
        if not (isinstance(error, RemoteError) and error.by_ref):
            return False
        if time.monotonic() - self._probed_at >= (_PROBE_LASTS_FOR_LOCKS if error.ref_locked else _PROBE_LASTS):
            try:
                self._hub.check_remote()
            except (GitError, OSError):
                waits.release(self._hub)
                return False
            self._probed_at = time.monotonic()
        return True

    def attempt(self, subject: Subject, work: Callable[[], object]) -> None:
        """Do some work unless it is set aside, and set it aside if the remote turns down only its push."""
        if self.wait(subject):
            return
        began = time.monotonic()
        try:
            work()
        except RemoteError as error:
            if not self.is_local(error):
                raise
            self.refused(subject, error, began)
        else:
            self.remove(subject)

    def refused(self, subject: Subject, error: Exception, began: float) -> None:
        """Set something aside after a refusal that `is_local`, and warn of it the first time."""
        if not (subject in self.setbacks and self.setbacks[subject].failures):
            self._hub.warn(str(error))
        self.add(subject, with_mend(error), began)

    def review(self, *, after_whole_tick: bool = False) -> None:
        """Take in the results that are held back, drop what no longer waits, and store the rest.

        A whole tick has tried all that still matters, so an earlier tick's entry that it has not renewed is dropped.
        """
        held_back = {Subject("results", f"push {name}"): found for name, found in waits.held_back(self._hub).items()}
        for subject, setback in held_back.items():
            self.setbacks[subject] = setback._replace(since=self.setbacks.get(subject, setback).since)
        for subject, setback in list(self.setbacks.items()):
            has_landed = subject.kind == "results" and subject not in held_back and setback.failures
            if has_landed or not self._still_waits(subject) or (after_whole_tick and not setback.failures):
                self.remove(subject)
        rows = [[*subject, found.why, stamps.stamp(found.since)] for subject, found in self.setbacks.items()]
        if rows != self._stored:
            with contextlib.suppress(OSError), state.editing(self._hub.state_directory / _FILE) as content:
                content["setbacks"] = self._stored = rows

    def _still_waits(self, subject: Subject) -> bool:
        hub = self._hub
        if subject.kind == "results":
            return bool(hub.unpublished)
        if subject.kind == "job":
            return bool((job := hub.jobs.find(subject.name)) and (job.queue.first or job.due_time(time.time())))
        if subject.kind == "task":
            return not subject.chain or subject.chain in (chain.id for chain in hub.live_chains())
        if not (chain := hub.live_chain(subject.name)) or chain.id != subject.chain:
            return False
        step = chain.steps.get(subject.step)
        return chain.is_still_going() if subject.kind == "chain" else bool(step and step.state in _UNFINISHED)

    def _read(self) -> list[list[Any]]:
        try:
            return list(state.read(self._hub.state_directory / _FILE).get("setbacks", ()))
        except (OSError, TypeError):
            return []


def with_mend(error: Exception) -> str:
    """Return a failure's message, with what to do about it if a lock file is the cause."""
    is_locked = isinstance(error, GitError) and error.ref_locked
    return f"{error}" + (" (if no git is running there, delete that lock file)" if is_locked else "")
