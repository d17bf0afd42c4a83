"""Ticket steps: ticket mode, under the step's own settings and the limits on its agent."""

from pathlib import Path

from ..board.board import Board
from ..machine import locks
from ..machine.locks import Holds
from ..model.chain import Chain
from ..model.step import Step
from .site import Site
from .ticket_mode import Assignment, TicketMode, publish_board
from .verdicts import Verdict


def consider(site: Site, chain: Chain, step: Step, directory: Path, board: Board, holds: Holds) -> Verdict:
    if board.refs.unpublished and not holds.probe:
        publish_board(site, directory)  # The step may end on a change that only this clone has.
    mode = TicketMode(site, directory, board)
    assignment = mode.assign(step.get("ticket"), step.get("claim_names", ()))
    if not isinstance(assignment, Assignment):
        return assignment
    if name := assignment.agent.name:
        limits = {
            f"agent {name}": assignment.agent.concurrent,
            f"agent {name} {chain.name}": chain.limit("per_agent", name),
        }
        for key, limit in limits.items():
            if limit:
                holds.take(locks.local(site.state, key, f"the agent {name} is at its limit of {limit}", places=limit))
    return mode.work(assignment, step.get("timeout"))
