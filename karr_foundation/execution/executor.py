"""`Executor`: ticks, for the command line and for programs."""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..documents import schema
from ..errors import GitError, KarrError
from ..hub.store import ChainStore
from ..machine import config as configs
from ..machine.config import Config
from ..model import precheck
from ..model.alerts import Alerts
from ..model.step import Step
from ..model.wants import Want
from ..model.words import tallied
from . import aftermath, facts, preview
from .events import Alarm, Event, Report
from .site import Site, find_hub
from .tick import Options, Tick

_AFTER_SIGNAL = 10  # Seconds that the remote still gets.


class Ticked(NamedTuple):
    alerts: Alerts
    unattended: list[Want]
    """Wants that no coordinator here will take."""
    trouble: str | None
    again_at: float | None
    """When another tick could do more here, on the monotonic clock."""


class Executor:
    """Works on every chain of the hub, unless `name` or the store names one; "" is the default chain.

    Without a store, the hub is found as the command line finds it.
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
        report: Report = lambda event: None,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise KarrError(f"jobs must be at least 1, not {jobs}")
        settings = config if isinstance(config, Config) else configs.load(config)
        self.store = store or ChainStore(find_hub(hub, settings), name=name)
        self.dry_run = dry_run
        self._site = Site(self.store.hub, settings, command)
        name = (self.store.name or None) if name is None else name
        self._options = Options(name, jobs or settings.get("concurrent", 1), seconds, echo)
        self._report = report
        self._alarm = Alarm()

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        """End the hub's plumbing processes; they start again on the next use."""
        self.store.git.close()

    @property
    def signal(self) -> int | None:
        return self._alarm.signal

    def run(self) -> int:
        """One tick. Returns 1 if the hub could not be pulled, 128+n after `interrupt`, and otherwise 0."""
        try:
            if self.dry_run:
                preview.dry_run(self._site, self._options.name, self._report)
            else:
                self.tick()
        except GitError as error:
            self._site.warn(f"nothing was run: {error}")
            return 1
        return 128 + self.signal if self.signal else 0

    def interrupt(self, signal: int) -> None:
        """End the running commands, publish, and return from `run`. For signal handlers and other threads."""
        self._alarm.signal = self._alarm.signal or signal
        self._site.hub.git.hurry(_AFTER_SIGNAL)
        self._site.boards.hurry(_AFTER_SIGNAL / 2)
        self._alarm.ring()

    def facts_for(self, step: Mapping[str, Any]) -> dict[str, str]:
        """The facts that the step's precheck may ask about, as this machine has them now."""
        site = self._site
        typed = Step.of({"id": "", "kind": "", **schema.conform(step, schema.load("step"))})
        try:
            board = site.boards.at(site.directory(typed.get("repo")), ask_again=True) if typed.get("repo") else None
        except KarrError:
            board = None
        try:
            site.hub.refs.reload()
            own = (chain for chain in map(site.hub.chain, site.hub.names()) if chain.id == typed.get("chain"))
            chain = next(own, site.hub.chain(self._options.name or ""))
            return facts.measure(site, chain, typed, board, precheck.FACTS)
        finally:
            site.forget()

    def tick(self, *, persistent: bool = False) -> Ticked:
        """One tick. Raises if the hub cannot be pulled."""
        site = self._site
        messenger = aftermath.Messenger(site, self._options.name, self._alarm)
        tick = Tick(site, self._options, self._alarm, self._report, messenger.look)
        tick.picker.persistent = persistent
        try:
            tick.run()
            return self._conclude(tick, messenger)
        finally:
            tick.recovery.close()
            site.hub.git.give_up_at = math.inf
            site.forget()

    def work_through(self, *, wait: bool) -> Ticked:
        """Tick until nothing more can happen here; with `wait`, until nothing more can happen anywhere."""
        hub, name, pause = self._site.hub, self._options.name or "", 0.1
        ours, ticked = hub.chain(name).id, Ticked({}, [], None, None)
        while not self.signal:
            try:
                ticked = self.tick(persistent=True)
            except GitError as error:
                if not wait:
                    raise
                self._site.warn(str(error))
                ticked = ticked._replace(trouble=str(error), again_at=None)
            chain = hub.chain(name)
            if ours and chain.id != ours and "replans" not in chain.header:
                raise KarrError(f"chain {ours} was replaced or cleared before it was seen to finish")
            ours, again_at = chain.id, None if ticked.trouble else ticked.again_at
            ready = [step for step in chain.ready() if not step.wants_a_plan]
            open_ended = ready or chain.having("running") or chain.fault or hub.refs.unpublished
            if not ((again_at is not None and chain.ready()) or (wait and open_ended)):
                break
            if chain.overdue(time.time()) and (again_at is None or again_at > time.monotonic()):
                break
            pause = min(5, pause * 1.5) if again_at is None or again_at > time.monotonic() else 0.1
            until = min(math.inf if again_at is None else again_at, time.monotonic() + (pause if wait else 30))
            while time.monotonic() < until and not self.signal and not chain.overdue(time.time()):
                self._report(Event("progress", ""))
                self._alarm.wait(min(1, until - time.monotonic()))
        return ticked

    def _conclude(self, tick: Tick, messenger: aftermath.Messenger) -> Ticked:
        site, chains = self._site, tick.chains()
        for chain in chains:
            aftermath.name_problems(site, chain)
        with self._tolerated(tick):
            tick.ledger.close(aftermath.wants_of(site, chains))
        if site.hub.refs.unpublished:
            site.warn("results are stored in this clone, and the next tick will publish them")
        for chain in tick.chains():
            tally = tallied(tick.ledger.tallies[chain.name])
            idle = f"paused by {chain.header['paused']}" if chain.paused else "nothing ready"
            idle += "; it is done" if chain.state() == "done" else ""
            self._report(Event("summary", f"{chain.label}: {tally or idle}", chain.name))
        with self._tolerated(tick):
            messenger.look()
            messenger.finish()
        replanned, unattended = False, list[Want]()
        if not (self.signal or tick.trouble):
            with self._tolerated(tick):
                site.boards.publish_pending()
                if tick.ledger.log.opened and self.store.auto_prune:
                    aftermath.prune(site, self.store.keep_days, self.store.keep_runs)
            # The fleet shares one record of the coordinator's turn, so it covers every chain.
            everything = aftermath.wants_of(site, [site.hub.chain(name) for name in site.hub.names()])
            if any(self._options.name in (None, want.name) for want in everything):
                with self._tolerated(tick):
                    replanned, unattended = aftermath.call_planner(
                        site, everything, tick.recovery, self._alarm, self._report
                    )
        if site.hub.refs.wrote and not self.signal:
            site.hub.refs.wrote = False
            with self._tolerated(tick):
                site.hub.git.maintain()
        preview.remember_obstacles(site, tick.trouble)
        again_at = 0.0 if replanned or tick.ledger.advanced else tick.picker.due_at
        return Ticked(messenger.alerts, unattended, tick.trouble, again_at)

    @contextlib.contextmanager
    def _tolerated(self, tick: Tick) -> Iterator[None]:
        """Once the first pull has worked, a failure is reported and the tick goes on."""
        try:
            yield
        except (KarrError, OSError) as error:
            tick.trouble = tick.trouble or str(error)
            self._site.warn(str(error))
