"""Removes the worktrees that failed or lost steps have left, once no chain needs them and if they hold no work."""

import contextlib
import math
from collections.abc import Collection, Iterable
from pathlib import Path

from ....errors import KarrError
from ....git import branches
from ....git.repository import Git, Patience
from ....git.setup import Setup
from ....git.submodules import Submodules
from ....machine import locks
from ....machine.config import worktrees_folder
from ....model.chain import Chain
from .folders import folder_name, lock_of


def in_use(chains: Iterable[Chain]) -> set[str]:
    """Return the folder names of the worktrees that these chains may go on with, or that a person may inspect."""
    steps = (step for chain in chains for step in chain.steps.values())
    return {folder_name(step) for step in steps if step.worktree and step.state != "done"}


def remove_all_but(names: Collection[str], patience: Patience) -> None:
    """Remove this user's other worktrees that are safe to remove. One that cannot be examined stays."""
    for top in sorted(worktrees_folder().glob("*/*")):
        if top.name not in names and patience.lasts(math.inf):
            with contextlib.suppress(KarrError, OSError, locks.Busy):
                _remove_if_empty_of_work(top)


def _remove_if_empty_of_work(top: Path) -> None:
    git = Git(top, named=False)
    if not ((top / ".git").is_file() and git.directory == top.resolve()):
        return
    with locks.HeldLocks() as held:
        held.take(lock_of(git, top.name))  # A step of another hub may be at work there.
        setup = Setup(git, top)
        has_changes = not setup.has_failed and set(setup.checkout.changes()) - setup.changed()
        if not (has_changes or setup.checkout.has_own_commits(branches.PREFIX) or Submodules(git, top).with_work()):
            setup.checkout.remove_worktree(top)
