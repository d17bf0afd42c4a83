"""Removes the worktrees that failed or lost steps have left, once no chain needs them and if they hold no work."""

import contextlib
import math
from collections.abc import Collection, Iterable
from pathlib import Path

from ....errors import KarrError
from ....git.checkout import Checkout
from ....git.repository import Git, Patience
from ....machine import locks
from ....model.chain import Chain
from .worktree import BRANCHES, folder_name, home, lock_of


def in_use(chains: Iterable[Chain]) -> set[str]:
    """Return the folder names of the worktrees that these chains may go on with, or that a person may inspect."""
    steps = (step for chain in chains for step in chain.steps.values())
    return {folder_name(step) for step in steps if step.worktree and step.state != "done"}


def remove_all_but(names: Collection[str], patience: Patience) -> None:
    """Remove this user's other worktrees that are safe to remove. One that cannot be examined stays."""
    for top in sorted(home().glob("*/*")):
        if top.name not in names and patience.lasts(math.inf):
            with contextlib.suppress(KarrError, OSError, locks.Busy):
                _remove_if_empty_of_work(top)


def _remove_if_empty_of_work(top: Path) -> None:
    git, held = Git(top, named=False), locks.HeldLocks()
    if not ((top / ".git").is_file() and git.directory == top.resolve()):
        return
    try:
        held.take(lock_of(git, top.name))  # A step of another hub may be at work there.
        checkout = Checkout(git, top)
        if not (checkout.changes() or checkout.has_own_commits(BRANCHES)):
            checkout.remove_worktree(top, force=False)
    finally:
        held.release()
