"""Does the upkeep that needs no remote but can be slow, on a thread of its own, so that it holds up no step."""

import contextlib
import math
import threading
import time
from collections.abc import Collection, Sequence

from ...errors import KarrError
from ...git import packing
from ...git.repository import Git
from ...hub.hub import Hub
from ...local import observations
from ...machine.config import worktrees_folder
from . import spent_copies
from .spent_copies import Spent

_EVERY, _WORKTREES_EVERY = 30, 600


class Housekeeper:
    """Packs the clone, and removes the worktrees and sources that chains have left. Call it from the tick's thread."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._thread: threading.Thread | None = None
        self._writes = 0
        self._due_at = time.monotonic() + _EVERY
        self._worktrees_due_at = -math.inf

    def start_if_due(self) -> None:
        """Start a round if one is due. A long tick calls this as it goes."""
        if time.monotonic() >= self._due_at:
            self.start()

    def start(self) -> None:
        """Start a round, unless one is under way or there is no sign of anything to do."""
        if not (self._thread and self._thread.is_alive()) and self._has_work():
            self._writes, self._due_at = self._hub.writes, time.monotonic() + _EVERY
            thread = threading.Thread(target=self._work, args=self._prepare(), daemon=True)
            with contextlib.suppress(RuntimeError):  # This process may have no more threads; a later round will do.
                thread.start()
                self._thread = thread

    def finish(self) -> None:
        """Wait for the round that is under way. Git's gc goes on in the background, as it does after a commit."""
        if self._thread:
            self._thread.join()
        self._worktrees_due_at = -math.inf

    def do_all(self) -> None:
        """Do a whole round now, and wait even for git's gc."""
        self.finish()
        self._work(*self._prepare(), thorough=True)

    def _has_work(self) -> bool:
        # Another command's pull may have brought the news that a chain is replaced, so our own writes do not tell.
        return self._hub.writes > self._writes or any(not one.keeps_new_files for one in spent_copies.find(self._hub))

    def _prepare(self) -> tuple[Git, Collection[str] | None, Sequence[Spent]]:
        """Do what needs the hub's view.

        Returns a Git for the thread, the worktrees in use if it is to look at them, and the sources to remove.
        """
        hub, in_use = self._hub, None
        with contextlib.suppress(OSError):
            observations.forget_other_names(hub.state_directory, hub.names(), {job.name for job in hub.jobs.all()})
        is_due = time.monotonic() >= self._worktrees_due_at and not hub.is_own
        if is_due and worktrees_folder().exists():
            from ..kinds.workplaces import abandoned  # Most machines never have a worktree.

            self._worktrees_due_at = time.monotonic() + _WORKTREES_EVERY
            in_use = abandoned.in_use(hub.live_chains())
        return hub.repository.twin(), in_use, spent_copies.find(hub)

    def _work(
        self, git: Git, in_use: Collection[str] | None, spent: Sequence[Spent], *, thorough: bool = False
    ) -> None:
        for copy, keeps_new_files in spent:
            try:
                copy.remove(only_if_untouched=keeps_new_files)
            except OSError as error:
                self._hub.warn(f"{copy.folder} is no longer needed, but cannot be removed: {error}")
        try:
            if in_use is not None:
                from ..kinds.workplaces import abandoned

                abandoned.remove_all_but(in_use, git.patience)
            packing.pack(git, thorough=thorough)
        except (KarrError, OSError) as error:
            self._hub.warn(str(error))
