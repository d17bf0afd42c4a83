"""Ticket mode: one agent run on one card, with the cooldown, stall counts and auto-block around it."""

import contextlib
import functools
import math
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ....board import edits
from ....board.board import Board
from ....board.card import Card
from ....board.config import BoardConfig
from ....errors import InvalidDocument, KarrError
from ....local import state
from ....machine import agent_output, agents, availability, limit_resets, workdir
from ....machine.agents import Agent
from ....machine.child import Exit
from ....model.record import updated
from ....model.running.attempt import Outcome
from ....model.stamps import span, stamp
from ....model.step import DEFAULT_TIMEOUT
from ...context import MachineContext
from ..decisions import Defer
from . import rules

_LONGEST_REFUSAL = 60  # A run with no price that has taken longer may well have cost something.


class Assignment(NamedTuple):
    """One card, and the agent that is about to work it."""

    card: Card
    config: BoardConfig
    agent: Agent
    claim_name: str
    ours: Collection[str]
    """Every name under which a run for this step has claimed the card."""


class BeforeRun(NamedTuple):
    """The board's refs, and the card's entries in the activity log, before an agent's run."""

    refs: dict[str, str]
    logged: list[dict[str, Any]]


class TicketMode:
    """Works cards in one directory for ticket steps, keeping the files that Perl karr keeps there.

    The caller has pulled the board, and holds its `.karr.lock` from `assign` until the work is judged.
    """

    def __init__(self, machine: MachineContext, directory: Path, board: Board) -> None:
        self._machine = machine
        self._directory = directory
        self._board = board

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return workdir.settings(self._directory)

    def assign(self, card: Card, ours: Collection[str]) -> Defer | Assignment:
        """Find an agent for a card. `ours` are the names under which the fleet's ended runs have claimed it."""
        if isinstance(agent := self.agent(), Defer):
            return agent
        # Reuse the name: under a new name the agent could not edit the card that its last run left claimed.
        name = card.claimed_by if card.claimed_by in ours else workdir.claim_name(self._directory)
        return Assignment(card, self._board.existing_config(), agent, name, {*ours, name})

    def has_agent(self) -> bool:
        """Say whether any agent is configured for the board, available or not."""
        machine, settings = self._machine, self._settings
        named = (
            settings.get("agent")
            or machine.config.default_agent
            or agents.assignment(machine.config, self._directory, machine.warn)
        )
        literal = machine.agent_command or machine.config.default_command or settings.get("command")
        return bool(named or literal or {**machine.config.values, **settings}.get("claude"))

    def agent(self) -> Defer | Agent:
        """Return the agent that would work a card of this board now, or say why none would."""
        machine, now = self._machine, time.time()
        if self._board.read_only:
            return Defer("the board is marked read-only here (git config karr.readonly)")
        try:
            assigned = functools.partial(agents.assignment, machine.config, self._directory, machine.warn)
            outage = functools.partial(availability.outage, machine.config, now=now)
            agent = agents.choose(
                machine.agent_command, machine.config, self._settings, machine.agents, assigned, outage
            )
        except agents.Unavailable as why:
            return Defer(str(why), topic="no agent")
        memory = state.read(path := workdir.state_path(self._directory))
        if (rest := state.number(memory, "cooldown_until") - now) > 0:
            until = f"for {span(int(rest) + 1)}, or until {path} is deleted"
            return Defer(f"the board is in cooldown ({memory.get('last_error')}) {until}", topic="cooldown")
        return agent

    @property
    def opening(self) -> str | None:
        """The first paragraph of the prompt, if the repository or the config gives one."""
        return self._settings.get("prompt") or self._machine.config.default_prompt

    @property
    def timeout(self) -> int:
        return int(self._settings.get("max_runtime", DEFAULT_TIMEOUT))

    def before(self, card: Card) -> BeforeRun:
        """Take a snapshot of the board before an agent's run on this card."""
        logged = self._board.activity("agent", card.id)
        return BeforeRun(dict(self._board.refs.refs), logged)

    def judge(self, run: Assignment, earlier: BeforeRun, ended: Exit, output: bytes, seen: rules.Signs) -> Outcome:
        """Judge the run by its card and what the caller has `seen`, and update the cooldown and the stall counts."""
        refs, logged = earlier
        before, config, agent = run[:3]
        entries = self._board.activity("agent", before.id)[len(logged) :]
        names = [entry.get("agent") for entry in entries]
        report = agent_output.report(output)
        has_worked = seen.has_changed_code or refs != self._board.refs.refs
        card_error = None if ended.stopped or ended.timed_out else agent_output.card_error(report, ended.code, output)
        error = None if card_error else self._error(ended, report, output, has_worked=has_worked)
        self._machine.boards.publish(self._directory)
        after = None
        with contextlib.suppress(InvalidDocument):
            after = self._board.card(before.id)
        limit = agent_output.limit_met(report, output) if error else None
        resets = limit_resets.reset_time(output, time.time()) if limit else None
        if limit and not report:
            error = limit
        if resets:
            error = f"{error}; it rests until {stamp(resets)}"
        cost = agent_output.figure(report, "cost_usd")
        signs = seen._replace(
            common_error=error,
            card_error=card_error,
            timed_out=ended.timed_out,
            has_handed_off=any(entry.get("action") == "handoff" for entry in entries),
            was_refused=bool(limit) and (ended.seconds < _LONGEST_REFUSAL if cost is None else not cost),
        )
        outcome = rules.after_run(before, after, config, signs)
        if report and outcome.ending == "errored":
            outcome = outcome._replace(detail=f"{outcome.detail} (it reported: {agent_output.ending(report)})")
        if after and after.claimed_by != before.claimed_by and after.claimed_by in names:
            outcome = outcome._replace(claim_name=after.claimed_by)
        who = f"agent={agent.name}" if agent.name else f"command={agent.command}"
        tag = "COMMON-ERROR" if error else "STALL" if outcome.ending == "errored" else "RESULT"
        workdir.log(self._directory, f"TICKET task#{before.id} {who}")
        workdir.log(self._directory, f"END elapsed={round(ended.seconds)}s exit={ended.code}")
        workdir.log(self._directory, f"{tag} {error or outcome.detail}")
        if not ended.stopped:
            availability.record(self._machine.config, agent, error, time.time(), self._machine.warn, resets)
            try:
                outcome = self._count_run(run, outcome, error, ended, report, resets)
            except (KarrError, OSError) as trouble:
                self._machine.warn(f"after the agent's run in {self._directory}: {trouble}")
        return outcome

    def _error(self, ended: Exit, report: agent_output.Report | None, output: bytes, *, has_worked: bool) -> str | None:
        """Name the trouble with the agent itself, such as a rate limit, if the run shows any."""
        if ended.timed_out or ended.stopped:
            return None
        if ended.error:
            return ended.detail
        if report or ended.code or has_worked:
            return agent_output.common_error(report, ended.code)
        return agent_output.trouble(output, self._settings.get("error_patterns", ()))

    def _count_run(
        self,
        run: Assignment,
        outcome: Outcome,
        error: str | None,
        ended: Exit,
        report: agent_output.Report | None,
        resets: float | None,
    ) -> Outcome:
        """Update the directory's cooldown and stall counts, and block a card that has stalled too often."""
        path, card = workdir.state_path(self._directory), run.card
        memory = state.read(path)
        stalls = state.section(memory, "attempts")
        count = 0
        if outcome.ending == "errored" and rules.may_block(card, run.ours):
            stalls[str(card.id)] = count = int(state.number(stalls, str(card.id))) + 1
        blocking = count >= max(1, self._settings.get("max_attempts", 2))
        if blocking or not (count or error):
            stalls.pop(str(card.id), None)
        level = int(state.number(memory, "cooldown_level"))
        minutes = min(
            self._settings.get("cooldown_base", 1) * 2 ** min(level, 40), self._settings.get("cooldown_max", 64)
        )
        until: float = int(time.time() + minutes * 60)
        if resets and not level:  # If a reset has not helped, the usual back-off applies too.
            until = min(until, resets)
        if resets and not run.agent.name:  # A named agent rests by itself, and another may take the board meanwhile.
            until = max(until, resets)
        changes = {
            "last_run": time.strftime("%Y-%m-%dT%H:%M:%S"),
            "last_exit": ended.code,
            "last_error": error,
            "last_result": agent_output.summary(report) if report else None,
            "cooldown_level": level + 1 if error else 0,
            "cooldown_until": math.ceil(until) if error else 0,
        }
        state.write(path, updated(memory, changes))
        if blocking and self._auto_block(run, count):
            return outcome._replace(ending="failed", detail=f"{outcome.detail}; it is now blocked")
        return outcome

    def _auto_block(self, run: Assignment, stalls: int) -> bool:
        """Block the card if it is still ours, and say whether that happened."""
        reason = f"auto-block: no progress after {stalls} attempts (foundation)"

        def block(card: Card, config: BoardConfig) -> Card:
            open_and_ours = not card.blocked and card.status not in config.terminal
            return edits.blocked(card, reason) if open_and_ours and rules.may_block(card, run.ours) else card

        card = self._board.edit(run.card.id, block, edits.Editor(time.time(), run.claim_name), None, "agent")
        self._machine.boards.publish(self._directory)
        workdir.log(self._directory, f"{'AUTOBLOCK' if card.blocked else 'AUTOBLOCK-SKIP'} task#{card.id}")
        return card.block_reason == reason
