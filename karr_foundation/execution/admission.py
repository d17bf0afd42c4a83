"""Considers one ready step on this machine: the gates that all kinds share, then the kind's own."""

import time
from pathlib import Path

from ..board.board import Board
from ..errors import KarrError
from ..machine import locks, workdir
from ..machine.config import host_name
from ..machine.locks import Holds
from ..model import outputs, stamps
from ..model.attempt import Outcome
from ..model.chain import Chain
from ..model.reasons import retry_wait
from ..model.step import Step
from . import facts, question, shell, ticket
from .site import Site
from .verdicts import Leave, Settle, Stale, Verdict, Work


def consider(site: Site, chain: Chain, step: Step, holds: Holds) -> Verdict:
    """Takes the step's locks into `holds`, or raises Busy. With probing holds, nothing is pulled or written."""
    if step.wants_a_plan:
        return Leave(
            "waits for a new plan" if step.kind == "plan" else f"the kind {step.kind} is unknown", "left pending"
        )
    if missing := [label for label in step.get("runs_on", ()) if label not in site.config.labels]:
        return Leave(f"needs a machine with the label {', '.join(missing)}, which {host_name()} lacks", "skipped")
    try:
        needs_place = step.kind != "question" or ("repo" in step.fields and facts.asks_the_board(step))
        directory = site.directory(step.get("repo")) if needs_place else None
    except KarrError as error:
        return Leave(str(error), "skipped")
    if wait := retry_wait(step, time.time()):
        return Leave(f"its retry is due in {stamps.span(int(wait) + 1)}", "left pending", wait)
    try:
        if directory and step.kind != "question":
            return _command_step(site, chain, step, directory, holds)
        board = _board(site, step, directory, holds) if directory else None
        failure = facts.precheck_failure(site, chain, step, board)
        return Stale(failure) if failure else question.consider(site, chain, step)
    except KarrError as error:
        site.warn(f"step {step.id} cannot run here: {error}")
        return Leave(str(error))


def _command_step(site: Site, chain: Chain, step: Step, directory: Path, holds: Holds) -> Verdict:
    if limit := chain.limit("concurrent"):
        holds.take(
            locks.local(site.state, f"chain {chain.name}", f"the chain's limit of {limit} is reached", places=limit)
        )
    shared = step.kind == "shell" and step.get("lock") == "shared"
    holds.take(locks.local(site.state, str(directory), f"{directory} is locked by another step", shared=shared))
    board = _board(site, step, directory, holds)
    config = board.config() if board else None
    if config and config.disabled:
        return Leave(config.disabled)
    if step.kind == "ticket" and not config:
        return Leave(f"{directory} has no board (`board init` makes one)")
    for place in _perl_locked(step, directory, board.git.directory if board and config else None):
        if board and not holds.probe:
            workdir.keep_out_of_status(board.git)
        holds.take(workdir.lock(place, shared=shared))
    if failure := facts.precheck_failure(site, chain, step, board):
        return Stale(failure)
    if board and step.kind == "ticket":
        verdict = ticket.consider(site, chain, step, directory, board, holds)
    else:
        verdict = shell.consider(site, step, directory)
    if not isinstance(verdict, Work):
        return verdict
    try:
        inputs = outputs.inputs(step, chain.steps)
    except KarrError as error:
        return Settle(Outcome("failed", str(error)))
    variables = {**step.get("env", {}), **verdict.variables, **inputs}
    return verdict._replace(variables={name: shell.as_utf8(value) for name, value in variables.items()})


def _perl_locked(step: Step, directory: Path, board_top: Path | None) -> list[Path]:
    """Where the step takes `.karr.lock`. A mere subfolder gets none, but a repository has one agent at a time."""
    if step.kind == "ticket" and board_top:
        return sorted({board_top, directory})
    return [directory] if directory == board_top or workdir.has_settings(directory) else []


def _board(site: Site, step: Step, directory: Path, holds: Holds) -> Board | None:
    depends = step.kind == "ticket" or facts.asks_the_board(step)
    try:
        board = site.boards.at(directory, ask_again=depends)
    except KarrError:
        if depends:
            raise
        return None  # Git refuses a repository of another user; a plain command can still run there.
    if board and not holds.probe:
        site.boards.refresh(board, needed=depends)
    return board
