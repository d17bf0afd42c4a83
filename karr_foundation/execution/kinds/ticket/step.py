"""Decides on a ticket step: which of its phases comes next, and whether this machine may run that phase."""

import time

from ....board.board import Board
from ....errors import InvalidDocument
from ....machine import locks
from ....machine.agents import Agent
from ....model.question import on_step, outlook
from ....model.running.attempt import Outcome
from ....model.work import Work
from ...ended_claims import has_ended
from .. import commands
from ..decisions import Decision, Defer, Finish, GoStale, ReadyStep
from ..workplaces.card_worktree import CardWorktree
from ..workplaces.checkout import SharedCheckout, here
from . import rules
from .phases import Phases


def consider(ready: ReadyStep) -> Decision:
    """Hand the step's card to an agent if it needs work and an agent is free, or finish work that is handed off."""
    machine, chain, step, directory, held = ready
    work, now = step.work, time.time()
    elsewhere = None
    if work.where not in (None, here(ready)):
        elsewhere = Defer(f"its work so far is in {work.where} (`retry --force` gives that up)", "skipped")
        if work.phase != "agent":
            return elsewhere
    asked = on_step(machine.questions(), chain, step.id) if work.suspended else []
    if any(question.answer(now) is None for question in asked):
        return Defer(outlook(step, asked, now).detail, "left pending")
    if step.is_suspended_card and (window := chain.progress.windows.get(step.member.group)) and window.is_full:
        return Defer(f"it has its answer, and waits for a place in {step.member.group}", "left pending")
    board = commands.lock_and_precheck(ready)
    assert board is not None, "a ticket step without a board is deferred"
    if not isinstance(board, Board):
        return board
    # Push the board first, or the step might end because of a change that only this clone has.
    if board.refs.unpublished and not held.probing and (why := machine.boards.publish(directory)):
        return Defer(f"its board is not pushed yet: {why}")
    try:
        card, config = board.card(step.ticket), board.existing_config()
    except InvalidDocument as error:
        return GoStale(f"card {step.ticket} is unreadable: {error.problems[0]}")
    if not card:
        return GoStale(f"card {step.ticket} is not on the board")

    ready = commands.with_settings(ready)
    workplace = CardWorktree(ready, board, card) if step.worktree else SharedCheckout(ready, board.git, card)
    phases = Phases(ready, board, workplace)
    if work.is_handed_off or rules.was_handed_off_unseen(step, card, config):
        if obstacle := elsewhere or workplace.obstacle():
            return obstacle
        if held.probing:
            return Finish(Outcome("done", f"card {card.id} is handed off; what is left is to check and push its work"))
        if not work.is_handed_off and (flawed := phases.turned_down(work := phases.handed_off(work, card)[0])):
            return Finish(flawed, is_attempt=False)
        return _after_the_hand_off(ready, phases, work)
    if step.is_for_a_card_item and config.holds_back(card.status):
        return GoStale(f"card {card.id} has been moved to {card.status}")
    ours = set(step.claim_names)
    if card.live_claim(config, now) not in ("", *ours) and has_ended(machine.hub, card):
        ours.add(card.claimed_by)
    if decision := rules.before_run(card, config, ours, now, work):
        return decision
    if isinstance(run := phases.mode.assign(card, ours), Defer):
        return run
    _take_a_place(ready, run.agent)
    return workplace.obstacle() or commands.with_variables(ready, phases.agent_command(run, asked))


def _after_the_hand_off(ready: ReadyStep, phases: Phases, work: Work) -> Decision:
    if work.phase == "verify" and ready.step.verify:
        return commands.with_variables(ready, phases.check_command(work))
    outcome = phases.deliver(work)
    return Defer(outcome.detail) if outcome.ending == "continued" else Finish(outcome, is_attempt=False)


def _take_a_place(ready: ReadyStep, agent: Agent) -> None:
    """Take a place under each limit on how many runs of a named agent this machine has at once."""
    machine, chain, _, _, held = ready
    if name := agent.name:
        limits = {
            f"agent {name}": agent.concurrent,
            f"agent {name} {chain.name}": chain.header.limits.per_agent.get(name),
        }
        for key, limit in limits.items():
            if limit:
                held.take(locks.local(machine.state, key, f"the agent {name} is at its limit of {limit}", places=limit))
