"""Finds the items of the fan-outs that depend on the fleet or on boards, when a chain starts."""

import functools
import itertools
import time
from collections.abc import Collection, Mapping
from typing import Any

from ..board import picking, review
from ..board.card import Card
from ..board.edits import check_listed
from ..documents.checking import shown, suggestion
from ..errors import KarrError
from ..git.branches import Branches, of_card
from ..git.repository import Git
from ..model.card_names import card_item, card_of
from ..model.planning.fan_out import Finder, Found
from .context import MachineContext
from .ended_claims import has_ended


def finder(machine: MachineContext, name: str) -> Finder:
    """Return the `Finder` for planning the chain of that name on this machine. The caller has pulled the hub."""

    def find(group: str, selector: Mapping[str, Any]) -> Found:
        if "cards" in selector:
            return cards(machine, name, selector)
        known = [record.name for record in machine.hub.machines.all()]
        for unknown in (other for other in selector.get("except", ()) if not machine.hub.machines.find(other)):
            machine.warn(
                f"step {group}: `except` names {shown(unknown)}, which is no machine{suggestion(unknown, known)}"
            )
        return Found(machine.hub.machines.select(selector))

    return find


def cards(machine: MachineContext, name: str, selector: Mapping[str, Any], planned: Collection[str] = ()) -> Found:
    """Pull the selector's boards, and return their cards, interleaved by board, except for the `planned` items."""
    backlogs = {repo: _backlog(machine, name, repo, selector, planned) for repo in dict.fromkeys(selector["cards"])}
    turns = itertools.zip_longest(*([card_item(repo, id) for id in b.cards] for repo, b in backlogs.items()))
    found = Found(
        [item for turn in turns for item in turn if item],
        {
            card_item(r, id): [card_item(r, o) for o in others]
            for r, b in backlogs.items()
            for id, others in b.after.items()
        },
        {card_item(repo, id): why for repo, backlog in backlogs.items() for id, why in backlog.left_out.items()},
    )
    for item, why in found.left_out.items():
        machine.warn(f"card {item} is left out: {why}")
    return found


def _backlog(
    machine: MachineContext, name: str, repo: str, selector: Mapping[str, Any], planned: Collection[str]
) -> picking.Backlog:
    if not (board := machine.boards.at(machine.directory(repo), ask_again=True)):
        raise KarrError(f"{repo} is in no git repository, so it has no board")
    machine.boards.require_answer(board.git)
    board.pull()
    config, now, statuses = board.existing_config(), time.time(), selector.get("status", ())
    if config.disabled:
        machine.warn(f"no card of {repo} is taken: {config.disabled}")
        return picking.Backlog((), {}, {})
    if len(selector["cards"]) == 1:  # With several boards, a status need not exist on each.
        for status in statuses:
            check_listed("status", status, config.statuses)
    others = (chain for chain in machine.hub.live_chains() if chain.name != name and chain.is_still_going())
    steps = (
        step
        for chain in others
        for step in chain.having("pending", "running")
        if not chain.progress.can_never_run(step)
    )
    taken = {step.ticket for step in steps if step.traits.works_card and step.repo == repo}
    taken |= {card_of(item)[1] for item in selector.get("except", ()) if card_of(item)[0] == repo}

    def is_free(card: Card) -> bool:
        return str(card.id) not in taken and (not card.live_claim(config, now) or has_ended(machine.hub, card))

    own = {id for board_name, id in map(card_of, planned) if board_name == repo}
    present = machine.hub.live_chain(name)
    waiting = present.having("pending") if present else ()
    suspended = {step.ticket for step in waiting if step.is_suspended_card and step.repo == repo}
    branches = functools.cache(lambda: _fetched_branches(board.git))

    def has_delivered(card: Card) -> bool:
        tip = branches().tips.get(of_card(card.id))
        return is_free(card) and tip not in (None, review.Mark.on(card, review.SENT_BACK).commit)

    surroundings = picking.Surroundings(board.git.directory.name, suspended, has_delivered)
    return picking.backlog(list(board.cards()), config, statuses, is_free, own, surroundings)


def _fetched_branches(git: Git) -> Branches:
    (branches := Branches(git)).fetch()
    return branches
