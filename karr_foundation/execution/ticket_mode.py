"""Ticket mode: one agent run on one card, with the cooldown, stall counts and auto-block around it."""

import contextlib
import functools
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ..board import edits
from ..board.board import Board
from ..board.card import Card
from ..board.config import BoardConfig
from ..errors import InvalidDocument, KarrError
from ..machine import agent_output, agents, availability, state, workdir
from ..machine.agents import Agent
from ..machine.child import Exit
from ..model.attempt import Outcome
from ..model.stamps import span
from ..model.step import DEFAULT_TIMEOUT, updated
from . import prompts, ticket_rules
from .site import Site
from .verdicts import Leave, Settle, Stale, Work


class Run(NamedTuple):
    card: Card
    config: BoardConfig
    agent: Agent
    claim_name: str
    ours: Collection[str]


class TicketMode:
    """The caller has pulled the board, and holds its `.karr.lock` from `assign` until the work is judged."""

    def __init__(self, site: Site, directory: Path, board: Board) -> None:
        self._site = site
        self._directory = directory
        self._board = board

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return workdir.settings(self._directory)

    def assign(self, ticket: str, ours: Collection[str] = ()) -> Leave | Stale | Settle | Run:
        """`ours` are the names under which earlier runs for the same step claimed the card."""
        site, now, config = self._site, time.time(), self._board.existing_config()
        try:
            card = self._board.card(ticket)
        except InvalidDocument as error:
            return Stale(f"card {ticket} is unreadable: {error.problems[0]}")
        if not card:
            return Stale(f"card {ticket} is not on the board")
        if verdict := ticket_rules.before_run(card, config, ours, now):
            return verdict
        if self._board.read_only:
            return Leave("the board is marked read-only here (git config karr.readonly)")
        try:
            assigned = functools.partial(agents.assignment, site.config, self._directory, site.warn)
            outage = functools.partial(availability.outage, site.config, now=now)
            agent = agents.choose(site.command, site.config, self._settings, site.agents, assigned, outage)
        except agents.Unavailable as why:
            return Leave(str(why))
        memory = state.read(path := workdir.state_path(self._directory))
        if (rest := state.number(memory, "cooldown_until") - now) > 0:
            until = f"for {span(int(rest) + 1)}, or until {path} is deleted"
            return Leave(f"the board is in cooldown ({memory.get('last_error')}) {until}")
        # Under a new name the agent could not touch the card that its last run left claimed.
        name = card.claimed_by if card.claimed_by in ours else workdir.claim_name(self._directory)
        return Run(card, config, agent, name, {*ours, name})

    def work(self, run: Run, timeout: int | None = None) -> Work:
        card, config, agent, name, _ = run
        opening = self._settings.get("prompt") or self._site.config.get("default_prompt")
        variables = {
            "KARR_ROLE": "agent",
            "KARR_TASK": str(card.id),
            "KARR_CLAIM": name,
            "PROMPT": prompts.ticket(opening, card, config),
        }
        if timeout is None:
            timeout = self._settings.get("max_runtime", DEFAULT_TIMEOUT)
        logged = self._board.activity("agent", card.id)
        judge = functools.partial(self._judge, run, dict(self._board.refs.refs), logged)
        return Work(agent.command, self._directory, variables, timeout, name, agent.kind == "claude-code", judge)

    def _judge(
        self, run: Run, refs: dict[str, str], logged: list[dict[str, Any]], ended: Exit, output: bytes
    ) -> Outcome:
        before, config, agent = run[:3]
        names = [entry.get("agent") for entry in self._board.activity("agent", before.id) if entry not in logged]
        report = agent_output.report(output)
        error = self._error(ended, report, output, board_moved=refs != self._board.refs.refs)
        self._site.boards.publish(self._directory)
        after = None
        with contextlib.suppress(InvalidDocument):
            after = self._board.card(before.id)
        outcome = ticket_rules.after_run(before, after, config, error, timed_out=ended.timed_out)
        if report and outcome.verdict == "errored":
            outcome = outcome._replace(detail=f"{outcome.detail} (it reported: {agent_output.ending(report)})")
        if after and after.claimed_by != before.claimed_by and after.claimed_by in names:
            outcome = outcome._replace(claim_name=after.claimed_by)
        who = f"agent={agent.name}" if agent.name else f"command={agent.command}"
        tag = "COMMON-ERROR" if error else "STALL" if outcome.verdict == "errored" else "RESULT"
        workdir.log(self._directory, f"TICKET task#{before.id} {who}")
        workdir.log(self._directory, f"END elapsed={round(ended.seconds)}s exit={ended.code}")
        workdir.log(self._directory, f"{tag} {error or outcome.detail}")
        if not ended.stopped:
            availability.record(self._site.config, agent, error, time.time(), self._site.warn)
            try:
                outcome = self._remember(run, outcome, error, ended, report)
            except (KarrError, OSError) as trouble:
                self._site.warn(f"after the agent's run in {self._directory}: {trouble}")
        return outcome

    def _error(
        self, ended: Exit, report: agent_output.Report | None, output: bytes, *, board_moved: bool
    ) -> str | None:
        if ended.timed_out or ended.stopped:
            return None
        if ended.error:
            return ended.detail
        if report or ended.code or board_moved:
            return agent_output.common_error(report, ended.code)
        return agent_output.trouble(output, self._settings.get("error_patterns", ()))

    def _remember(
        self,
        run: Run,
        outcome: Outcome,
        error: str | None,
        ended: Exit,
        report: agent_output.Report | None,
    ) -> Outcome:
        path, card = workdir.state_path(self._directory), run.card
        memory = state.read(path)
        stalls = state.section(memory, "attempts")
        count = 0
        if outcome.verdict == "errored" and ticket_rules.may_block(card, run.ours):
            stalls[str(card.id)] = count = int(state.number(stalls, str(card.id))) + 1
        blocking = count >= max(1, self._settings.get("max_attempts", 2))
        if blocking or not (count or error):
            stalls.pop(str(card.id), None)
        level = int(state.number(memory, "cooldown_level"))
        minutes = min(
            self._settings.get("cooldown_base", 1) * 2 ** min(level, 40), self._settings.get("cooldown_max", 64)
        )
        changes = {
            "last_run": time.strftime("%Y-%m-%dT%H:%M:%S"),
            "last_exit": ended.code,
            "last_error": error,
            "last_result": agent_output.summary(report) if report else None,
            "cooldown_level": level + 1 if error else 0,
            "cooldown_until": int(time.time() + minutes * 60) if error else 0,
        }
        state.write(path, updated(memory, changes))
        if blocking and self._auto_block(run, count):
            return outcome._replace(verdict="failed", detail=f"{outcome.detail}; it is now blocked")
        return outcome

    def _auto_block(self, run: Run, stalls: int) -> bool:
        reason = f"auto-block: no progress after {stalls} attempts (foundation)"

        def block(card: Card, config: BoardConfig) -> Card:
            open_and_ours = not card.blocked and card.status not in config.terminal
            return edits.blocked(card, reason) if open_and_ours and ticket_rules.may_block(card, run.ours) else card

        card = self._board.edit(run.card.id, block, edits.Editor(time.time(), run.claim_name), None, "agent")
        self._site.boards.publish(self._directory)
        workdir.log(self._directory, f"{'AUTOBLOCK' if card.blocked else 'AUTOBLOCK-SKIP'} task#{card.id}")
        return card.block_reason == reason
