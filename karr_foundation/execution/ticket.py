"""Ticket steps: ticket mode, under the step's own settings and the limits on its agent."""

from pathlib import Path

from ..board.board import Board
from ..machine import locks
from ..machine.locks import Holds
from ..model.chain import Chain
from ..model.step import Step
from .site import Site
from .ticket_mode import Run, TicketMode
from .verdicts import Verdict


def consider(site: Site, chain: Chain, step: Step, directory: Path, board: Board, holds: Holds) -> Verdict:
    if board.refs.unpublished and not holds.probe:
        site.boards.publish(directory)  # The step may end on a change that only this clone has.
    mode = TicketMode(site, directory, board)
    run = mode.assign(step.get("ticket"), step.get("claim_names", ()))
    if not isinstance(run, Run):
        return run
    if name := run.agent.name:
        limits = {
            f"agent {name}": run.agent.concurrent,
            f"agent {name} {chain.name}": chain.limit("per_agent", name),
        }
        for key, limit in limits.items():
            if limit:
                holds.take(locks.local(site.state, key, f"the agent {name} is at its limit of {limit}", places=limit))
    return mode.work(run, step.get("timeout"))
