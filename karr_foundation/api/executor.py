"""`Executor`, the library's way to tick."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..documents import schema
from ..errors import GitError, KarrError
from ..execution.context import MachineContext, find_hub
from ..execution.engine import Engine
from ..execution.events import EventKind, TickEvent
from ..execution.kinds import facts
from ..execution.options import TickOptions
from ..execution.ticked import Ticked
from ..execution.upkeep import health
from ..execution.upkeep.retention import Retention
from ..machine import config as configs
from ..machine.config import Config
from ..model import precheck
from ..model.step import Step
from ..views.dry_run import dry_run as foretell
from .store import ChainStore


class Event(NamedTuple):
    """What a `report` callback gets, once for each line that `chain` would print."""

    kind: EventKind
    text: str
    name: str = ""
    step: Step | None = None


class Executor:
    """Lets a program tick. It works on every chain of the hub, unless `name` or the store names one.

    The name "" stands for the default chain. Without a store, the hub is found as the command line finds it.
    """

    def __init__(
        self,
        store: ChainStore | None = None,
        *,
        hub: str | os.PathLike[str] | None = None,
        config: Config | str | os.PathLike[str] | None = None,
        name: str | None = None,
        jobs: int | None = None,
        seconds: float = math.inf,
        dry_run: bool = False,
        command: str | None = None,
        echo: bool = False,
        report: Callable[[Event], None] = lambda event: None,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise KarrError(f"jobs must be at least 1, not {jobs}")
        settings = config if isinstance(config, Config) else configs.load(config)
        self.store = store or ChainStore(find_hub(hub, settings), name=name)
        self.dry_run = dry_run
        self._machine = MachineContext(self.store.hub, settings, command)
        name = (self.store.name or None) if name is None else name
        self._options = TickOptions(name, jobs or settings.concurrent, seconds, echo)
        self._report = report

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        """End the hub's plumbing processes; they start again on the next use."""
        self.store.hub.close()

    @property
    def signal(self) -> int | None:
        """The signal that `interrupt` was given, if it has been called."""
        return self._machine.stop.signal

    def run(self) -> int:
        """Run one tick. Returns 1 if the hub could not be pulled, 128+n after `interrupt`, and otherwise 0."""
        try:
            if self.dry_run:
                for event in foretell(self._machine, self._options.name):
                    self._pass_on(event)
            else:
                self.tick()
        except GitError as error:
            self._machine.warn(f"nothing was run: {error}")
            return 1
        return 128 + self.signal if self.signal else 0

    def tick(self, *, persistent: bool = False) -> Ticked:
        """Run one tick, and raise if the hub cannot be pulled."""
        return self._engine().tick(persistent=persistent)

    def work_through(self, *, wait: bool) -> Ticked:
        """Tick until nothing more can happen here; with `wait`, until nothing more can happen anywhere."""
        return self._engine().work_through(wait=wait)

    def health(self) -> list[dict[str, Any]]:
        """Pull, and return all that needs a person, as `health --json` does. A failed pull is the first entry."""
        machine, unreachable = self._machine, None
        try:
            health.pull(machine.hub)
        except GitError as error:
            unreachable = str(error)
            machine.hub.reload()
        try:
            return [finding.plain() for finding in health.listed(machine, unreachable)]
        finally:
            machine.forget()

    def interrupt(self, signal: int) -> None:
        """End the running commands, publish, and return from `run`. Signal handlers and other threads may call this."""
        self._machine.interrupt(signal)

    def facts_for(self, step: Mapping[str, Any]) -> dict[str, str]:
        """Return the facts that the step's precheck may ask about, as this machine has them now."""
        machine, hub = self._machine, self._machine.hub
        typed = Step.of({"id": "", "kind": "", **schema.conform(step, schema.load("step"))})
        try:
            board = machine.boards.at(machine.directory(typed.repo), ask_again=True) if typed.repo else None
        except KarrError:
            board = None
        try:
            hub.reload()
            own = (name for name, id in hub.ids().items() if id == typed.chain)
            return facts.measure(machine, hub.chain(next(own, self._options.name or "")), typed, board, precheck.FACTS)
        finally:
            machine.forget()

    def _engine(self) -> Engine:
        """Make a new engine for each call, since a program may change the store's retention between calls."""
        keep = Retention(self.store.keep_days, self.store.keep_runs) if self.store.auto_prune else None
        return Engine(self._machine, self._options, self._pass_on, keep)

    def _pass_on(self, event: TickEvent) -> None:
        self._report(Event(event.kind, event.text, event.name, event.step))
