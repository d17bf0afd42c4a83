"""Opens a hub for a program, and makes the `Actor` through which that program changes it."""

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any

from ..documents.scalars import spelling
from ..errors import KarrError
from ..execution import items
from ..execution.context import MachineContext
from ..git.repository import Git
from ..hub.hub import Hub
from ..machine import config as configs
from ..model.planning.fan_out import Found
from ..model.steering import revisions
from ..operations.actor import Actor
from ..views import history, missing_output
from ..views.output import OutputFinder, Wanted, chosen_attempt

Fields = dict[str, Any]
Repository = Git | str | os.PathLike[str]


def open_hub(git: Repository | Hub) -> Hub:
    """Return the hub in a repository that a caller has given in any of the accepted ways."""
    return git if isinstance(git, Hub) else Hub(git if isinstance(git, Git) else Git(git))


def spelled(values: Mapping[str, Any] | None) -> dict[str, str]:
    """Return a caller's values for parameters as the text that `-p` would give."""
    return {name: spelling(value) for name, value in (values or {}).items()}


def output_of(hub: Hub, name: str, step_id: str, chain_id: str | None, attempt: int | None, *, agent: bool) -> bytes:
    """Return an attempt's output. Warns if a part of it is missing, and raises if all of it is."""
    chain = history.find(hub, chain_id, name) if chain_id else hub.existing(name)
    step = revisions.find(chain, step_id)
    wanted = Wanted.of(hub, chain, step, chosen_attempt(step, attempt, agent=agent))
    found = OutputFinder(hub.repository).find(wanted)
    if why := missing_output.explain(actor_on(hub).machine, wanted, found):
        if found.is_failure:
            raise KarrError(why)
        hub.warn(why)
    return found.content


def actor_on(hub: Hub, *, dry_run: bool = False) -> Actor:
    """Return an `Actor` for a program. The user's config is read only to find boards, so a bad config stops little."""

    def find_cards(name: str, selector: Mapping[str, Any]) -> Found:
        machine = MachineContext(hub, configs.load())
        with contextlib.closing(machine.boards):
            return items.cards(machine, name, selector)

    open_machine = functools.cache(lambda: MachineContext(hub, configs.Config(configs.default_path())))
    return Actor(open_machine, hub.warn, dry_run=dry_run, find_cards=find_cards)
