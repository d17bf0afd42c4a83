"""Works off the cards of boards as one ordinary chain, which grows by the cards that appear while it runs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..documents.reader import Document
from ..execution import items
from ..execution.context import MachineContext
from ..execution.engine import Engine
from ..execution.ticked import Ticked
from ..machine.trust import Signer
from ..model.chain import Chain
from ..model.planning import plan as plans
from ..model.planning.fan_out import Found
from ..model.running.spending import limit_reached
from . import amend
from .actor import Actor

GROUP = "card"


def repo_name(machine: MachineContext, directory: Path) -> str:
    """Return a step's `repo` for a directory: its bare name if the config knows that, since a name is portable."""
    return directory.name if machine.config.directories_named(directory.name) == [directory] else str(directory)


def boards_of_the_config(machine: MachineContext) -> list[Path]:
    """Return those of the config's repositories that have a board, or may have one on their remote."""
    boards = ((path, machine.boards.at(path)) for path in machine.config.repositories())
    return [
        path
        for path, board in boards
        if board and board.git.directory == path and (board.config() or board.is_unfetched)
    ]


class Drain:
    """One chain with one fan-out over cards. `group` has that fan-out's keys, and `header` the chain's."""

    def __init__(
        self,
        actor: Actor,
        name: str,
        group: Mapping[str, Any],
        header: Mapping[str, Any],
        sign: Signer | None = None,
    ) -> None:
        self.name = name
        self._actor, self._machine, self._sign = actor, actor.machine, sign
        self._selector = group["for_each"]
        self._document = Document({**header, "name": name, "steps": [{"id": GROUP, **group}]})

    def plan(self, going_on: Chain | None = None) -> plans.Plan | None:
        """Return the plan for the cards that can be picked now, after those of a chain that is `going_on`.

        Returns None if there is no new card.
        """
        plans.check(self._document, lacking_values=True)  # A bad key is named even if there is no card.
        self._actor.begin("drain").pull()
        kept = going_on.steps[GROUP].group if going_on else None
        new = items.cards(self._machine, self.name, self._selector, kept.items if kept else ())
        if not new.items:
            return None
        found = Found([*kept.items, *new.items], {**kept.after, **new.after}, new.left_out) if kept else new
        return plans.check(self._document, find=lambda group, selector: found)

    def extend(self) -> bool:
        """Add the cards that have appeared to the stored chain, and say whether there were any."""
        chain = self._machine.hub.chain(self.name)
        window = chain.progress.windows.get(GROUP)
        if not window or window.is_halted or chain.steps[GROUP].cancel or limit_reached(chain):
            return False
        if not (plan := self.plan(chain)):
            return False
        amend.store(self._actor, amend.Draft(chain, plan), self._sign)
        return True

    def run(self, engine: Engine, *, wait: bool, is_over: Callable[[], bool] = lambda: False) -> Ticked:
        """Work through the stored chain, and go on for as long as new cards turn up."""
        while True:
            ticked = engine.work_through(wait=wait)
            if self._machine.stop or ticked.trouble or is_over() or not self.extend():
                return ticked
