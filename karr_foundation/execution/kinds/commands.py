"""What shell and ticket steps have in common: a directory to lock, a board to check, and variables to pass."""

import contextlib
import functools
import os
from pathlib import Path

from ...board.board import Board
from ...board.card import Card
from ...errors import KarrError
from ...local import state
from ...machine import locks, secrets, workdir
from ...machine.child import as_utf8
from ...model import environment, outputs
from ...model.planning import sizes
from ...model.running.attempt import Outcome
from ...model.step import Step
from . import facts
from .decisions import Defer, Finish, GoStale, NeededSource, ReadyStep, RunCommand

_ROOM_FOR_ARGUMENTS = 2**17
_STEP_SETTINGS = ("verify", "setup", "protect", "allow_empty")
_LONGEST_TITLE = 1000


def lock_and_precheck(ready: ReadyStep) -> Board | Defer | GoStale | None:
    """Take the step's locks and check its precheck. If it may go on, return its directory's board, if any."""
    machine, chain, step, directory, held = ready
    if limit := chain.header.limits.concurrent:
        busy = f"the chain's limit of {limit} is reached"
        held.take(locks.local(machine.state, f"chain {chain.name}", busy, places=limit))
    shared = step.worktree or (step.lock == "shared" and not step.traits.works_card)
    if step.in_source:
        busy = f"the source of {chain.name} is locked by another step"
        held.take(locks.local(machine.state, f"source {chain.name}", busy, shared=shared))
    elif not step.worktree:
        held.take(
            locks.local(machine.clone_state, str(directory), f"{directory} is locked by another step", shared=shared)
        )
    board = facts.board_of(ready)
    config = board.config() if board else None
    if config and config.disabled:
        return Defer(config.disabled)
    if step.traits.works_card and not config and board and board.is_unfetched:
        return Defer(facts.unfetched_words(directory))
    if step.traits.works_card and not config:
        return Defer(f"{directory} has no board (`board init` makes one)")
    for locked in _karr_lock_directories(ready, board.git.directory if board and config else None):
        if board and not held.probing:
            workdir.keep_out_of_status(board.git)
        held.take(workdir.lock(locked, shared=shared))
    if not step.work.is_in_mid_card and (failure := facts.precheck_failure(ready, board)):
        return GoStale(failure)
    return board


def with_settings(ready: ReadyStep) -> ReadyStep:
    """Give the step those keys of its directory's `.karr` that it does not set itself.

    An agent without a worktree can edit that very file, so its step keeps the keys that it has begun with.
    """
    settings = workdir.settings(ready.directory)
    taken = {key: settings[key] for key in _STEP_SETTINGS if key in settings}
    if not (ready.step.worktree or ready.locks.probing):
        with state.editing(ready.machine.clone_state / "step-settings.json") as begun:
            last, step = state.section(begun, str(ready.directory)), f"{ready.step.chain} {ready.step.id}"
            taken = state.section(last, "keys") if ready.step.token and last.get("step") == step else taken
            last |= {"step": step, "keys": taken}
    return ready._replace(step=Step.of({**taken, **ready.step.fields})) if taken else ready


def with_variables(ready: ReadyStep, command: RunCommand) -> RunCommand | Finish:
    """Add the parameters, the step's `env` and secrets, what its needs pass on, its `grace` and its source.

    A value that is missing or too big fails the step. An unreadable secret raises, which leaves the step pending.
    """
    machine, chain, step, _, held = ready
    parameters = {**chain.header.params, **step.item_variables, "KARR_SCHEDULED": chain.header.scheduled_in_zone}
    parameters |= _card_variables(ready)
    if tree := chain.header.source.tree:
        source = NeededSource(machine.source_copy(chain), tree, functools.partial(machine.hub.sources.files, tree))
        parameters["KARR_SOURCE"] = str(source.copy.directory)
        command = command._replace(
            source=source, directory=source.copy.directory if step.in_source else command.directory
        )
    try:
        own = environment.resolved(step.env, {**machine.environment, **parameters}, os.path.expanduser("~"))
        inputs = outputs.inputs(step, chain.steps)
        given = {**parameters, **own, **command.variables}
        room = os.sysconf("SC_ARG_MAX") - _ROOM_FOR_ARGUMENTS - sizes.variables_size({**machine.environment, **given})
        if room < 0:
            raise KarrError("the parameters and its `env` do not fit into an environment on this machine")
        if sizes.variables_size(inputs) > room:
            if not step.reads_inputs_file:
                raise KarrError("the outputs of its needs do not fit into an environment; read them from $KARR_INPUTS")
            inputs = {name: value for name, value in inputs.items() if not name.startswith("KARR_IN_")}
    except KarrError as error:
        return Finish(Outcome("failed", str(error)))
    variables = {name: as_utf8(value) for name, value in (given | inputs).items()}
    wanted = {} if held.probing else environment.secrets_in(step.env)
    values = machine.read_secrets(frozenset(wanted.values())) if wanted else {}
    for doubt in filter(None, (secrets.why_too_short(*secret) for secret in values.items())):
        machine.warn(doubt)
    return command._replace(
        variables=variables | {name: os.fsdecode(values[secret]) for name, secret in wanted.items()},
        inputs_json=outputs.inputs_json(step, chain.steps),
        secrets=tuple(values.values()),
        grace=step.grace,
    )


def card_title(card: Card) -> str:
    """Return the value of $KARR_CARD_TITLE. A variable can hold no NUL, and only so much text."""
    return card.text("title").replace("\0", "")[:_LONGEST_TITLE]


def _card_variables(ready: ReadyStep) -> dict[str, str]:
    """Return the number and the title of the card that a step works, or that its item is."""
    if not (ready.step.traits.works_card or ready.step.is_for_a_card_item):
        return {}
    title = ""
    with contextlib.suppress(KarrError):
        board = ready.machine.boards.at(ready.directory)
        if board and not (ready.step.traits.works_card or ready.locks.probing):
            with contextlib.suppress(KarrError):
                ready.machine.boards.refresh(board, needed=not board.card(ready.step.ticket))
        if card := board.card(ready.step.ticket) if board else None:
            title = card_title(card)
    return {"KARR_CARD": ready.step.ticket, "KARR_CARD_TITLE": title}


def _karr_lock_directories(ready: ReadyStep, board_top: Path | None) -> list[Path]:
    """Return the directories in which the step takes Perl karr's `.karr.lock`.

    A shell step takes it only where Perl karr would work: at the top of a board, or beside a `.karr` file. A ticket
    step always takes it at the top of its repository too, so that only one agent works there at a time.
    """
    if ready.step.in_source:
        return []
    if ready.step.traits.works_card and board_top:
        return sorted({board_top, ready.directory})
    return [ready.directory] if ready.directory == board_top or workdir.has_settings(ready.directory) else []
