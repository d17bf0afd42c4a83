"""Does for one board what Perl karr's `karr-foundation` does without a command: work cards, then run a hook."""

import hashlib
import math
import time
from pathlib import Path
from typing import Any

from ..board.board import Board
from ..documents import checking, reader, schema
from ..documents.reader import Document
from ..execution.context import MachineContext
from ..execution.engine import Engine
from ..execution.events import Report, TickEvent
from ..execution.kinds.decisions import Defer
from ..execution.kinds.ticket.mode import TicketMode
from ..execution.options import TickOptions
from ..execution.ticked import Ticked
from ..execution.upkeep.retention import Retention
from ..local import state
from ..machine import child, locks, workdir
from ..model.planning.fan_out import slug
from ..model.step import DEFAULT_TIMEOUT
from . import plan as planning
from .actor import Actor
from .drain import GROUP, Drain, repo_name

_SCHEMA = "repo#/$defs/sweep"
_FLEET_WIDE = ("mode", "on_drained", "on_drained_max_runtime", "on_drained_max_rounds")


def sweep_settings(machine: MachineContext, directory: Path) -> dict[str, Any]:
    """Return a board's checked settings: those of its .karr file, over those of the config."""
    own = reader.read_file(directory / ".karr") if workdir.has_settings(directory) else Document(None)
    given = {} if own.value is None else workdir.settings(directory) | _sweep_keys(own)
    if "drain" in given:
        given.setdefault("mode", "drain" if given["drain"] else "single")
    values = machine.config.values
    inherited = {
        key: values[key] for key in _FLEET_WIDE if key in values and key not in (own.value or {}) and key not in given
    }
    return {**checking.checked(Document(inherited, str(machine.config.path)), _SCHEMA), **given}


def _sweep_keys(document: Document) -> dict[str, Any]:
    known = schema.load(_SCHEMA)["properties"]
    return {key: value for key, value in checking.checked(document, _SCHEMA).items() if key in known}


class BoardSweep:
    """One pass over one board. Its cards become the steps of a chain that only this machine runs."""

    def __init__(self, actor: Actor, directory: Path, board: Board, report: Report) -> None:
        self._actor, machine = actor, actor.machine
        self._machine, self._directory, self._board, self._report = machine, directory, board, report
        self._settings = sweep_settings(machine, directory)
        self._state_path = workdir.state_path(directory)
        self._runs = 0
        self._until = math.inf
        digest = hashlib.sha256(f"{machine.config.name} {directory}".encode(errors="replace")).hexdigest()[:6]
        group = {
            "for_each": {"cards": [repo_name(machine, directory)]},
            "runs_on": [machine.config.name],
            "retries": max(0, self._settings.get("max_attempts", 2) - 1),
        }
        self._drain = Drain(actor, f"sweep-{slug(directory.name)}-{digest}", group, {"planner": "karr-foundation"})

    def why_not(self) -> str | None:
        """Say why no agent may work on the board now, if none may."""
        agent = TicketMode(self._machine, self._directory, self._board).agent()
        return self._board.existing_config().disabled or (agent.reason if isinstance(agent, Defer) else None)

    def cards(self) -> list[str]:
        """Return the cards that a pass would begin with, in order."""
        plan = self._drain.plan()
        return [step.ticket for step in plan.steps if step.ticket][: self._most_runs] if plan else []

    def run(self, *, force: bool, echo: bool) -> Ticked | None:
        """Work the cards, and run the hook if none is left. Raises Busy if another pass is at work on the board."""
        with locks.HeldLocks() as held:
            held.take(locks.local(self._machine.state, self._drain.name, "another pass is at work on it"))
            ticked = self._work(echo)
            if not (self._machine.stop or (self._runs and state.read(self._state_path).get("last_error"))):
                self._run_hook(force)
            return ticked

    @property
    def _most_runs(self) -> int:
        most: int = self._settings.get("max_iterations", 50)
        return most if self._settings.get("mode", "drain") == "drain" else min(most, 1)

    def _is_over(self) -> bool:
        return self._runs >= self._most_runs or time.monotonic() >= self._until

    def _work(self, echo: bool) -> Ticked | None:
        hub, name = self._actor.begin("sweep"), self._drain.name
        self._until = time.monotonic() + (self._settings.get("max_runtime", DEFAULT_TIMEOUT) or math.inf)
        hub.pull(name)
        # Continue a chain that a run or time limit cut short, so a card's errors and stalls add up across passes.
        if hub.summary(name).is_still_going and GROUP in hub.chain(name).steps:
            self._drain.extend()
        elif plan := self._drain.plan():
            planning.store(self._actor, name, plan)
        else:
            return None
        engine = Engine(self._machine, TickOptions(name, echo=echo, is_over=self._is_over), self._count, Retention())
        return self._drain.run(engine, wait=False, is_over=self._is_over)

    def _count(self, event: TickEvent) -> None:
        self._runs += event.kind == "running"
        self._report(event)

    def _run_hook(self, force: bool) -> None:
        """Run `on_drained`, unless the board is unchanged since its last run or it has made work too often in a row."""
        if not (command := self._settings.get("on_drained")) or self._has_actionable_card():
            return
        memory, most = state.read(self._state_path), self._settings.get("on_drained_max_rounds", 3)
        rounds = int(state.number(memory, "on_drained_rounds"))
        if not force and (memory.get("on_drained_hash") == self._fingerprint() or 0 < most <= rounds):
            return
        variables = {"KARR_ROLE": "hook", "KARR_REPO": str(self._directory), "KARR_TASK": "", "PROMPT": ""}
        environment = self._machine.environment | variables | {"KARR_CLAIM": workdir.claim_name(self._directory)}
        timeout = self._settings.get("on_drained_max_runtime", DEFAULT_TIMEOUT)
        said = bytearray()
        with locks.HeldLocks() as held:
            held.take(workdir.lock(self._directory, shared=False))
            ended = child.run(
                child.Command(command, self._directory, environment, timeout),
                child.keeping_the_end(said),
                lambda: bool(self._machine.stop),
            )
            made_work = self._has_actionable_card()
            last = {"at": time.strftime("%Y-%m-%dT%H:%M:%S"), "exit": ended.code, "made_work": int(made_work)}
            guards = {"on_drained_hash": self._fingerprint(), "on_drained_rounds": rounds + 1 if made_work else 0}
            state.write(self._state_path, {**state.read(self._state_path), **guards, "last_on_drained": last})
        self._machine.boards.publish(self._directory)
        workdir.log(self._directory, f"ON-DRAINED {ended.detail} {said.decode(errors='replace')}")
        self._report(TickEvent("job", f"{self._directory}: on_drained ended with {ended.detail}"))

    def _has_actionable_card(self) -> bool:
        config = self._board.existing_config()
        return any(card.actionable(config) for card in self._board.cards())

    def _fingerprint(self) -> str:
        self._board.refs.reload()
        return hashlib.sha256(repr(sorted(self._board.refs.refs.items())).encode()).hexdigest()
