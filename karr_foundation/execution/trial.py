"""Checks a commit that is about to land, in a worktree that exists only for that."""

import contextlib
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import KarrError
from ..git import lfs, setup
from ..git.checkout import Checkout
from ..git.repository import Git
from ..git.submodules import Submodules
from ..machine import child, locks
from ..model import stamps
from ..model.step import DEFAULT_TIMEOUT, has_lines
from ..model.words import last_words, shortened
from .kinds.workplaces import folders

_KEPT_BYTES = 2**16
_NOT_RUN = (-1, 126, 127)  # The command was not found or not started, which says nothing about the card.


class Stopped(KarrError):
    """The person has interrupted the check."""


class Trial(NamedTuple):
    """How the commits of one repository are checked. `settings` is its `.karr`, with the `verify` to use."""

    git: Git
    settings: Mapping[str, Any]
    folder: Path
    """Where those settings lie within the repository, and so where the check runs."""
    must_stop: Callable[[], bool]
    echo: Callable[[bytes], None]

    def failure(self, commit: str, variables: Mapping[str, str]) -> str | None:
        """Return how the check fails on a commit, or None if it passes. Raises if it cannot be tried at all.

        Even with no check the commit is checked out, which shows that its LFS files and submodules can be had.
        """
        said = bytearray()

        def keep(chunk: bytes) -> None:
            said[:] = (said + chunk)[-_KEPT_BYTES:]
            self.echo(chunk)

        with self._worktree(commit) as top:
            if not (verify := self.settings.get("verify")):
                return None
            ended = child.run(self._command(verify, top, variables), keep, self.must_stop)
            has_setup_failed = setup.Setup(self.git, top).has_failed
        output = last_words(bytes(said).split(setup.FINISHED, 1)[-1])
        if ended.stopped or self.must_stop():
            raise Stopped("its check was interrupted")
        if has_setup_failed or ended.code in _NOT_RUN:
            what = "its setup failed with" if has_setup_failed else "its check cannot be run:"
            raise KarrError(f"{what} {ended.detail}" + f": {shortened(output[-300:], 300)}" * bool(output))
        if ended.code and lfs.is_lacking(self.git, commit):
            raise KarrError("its check failed without the files that LFS tracks; run `git lfs install` here")
        return f"`{shortened(verify, 200)}` failed with {ended.detail}\n{output}".rstrip() if ended.code else None

    def _command(self, verify: str, top: Path, variables: Mapping[str, str]) -> child.Command:
        """Return the command that runs the setup, if there is one, and then the check in a worktree."""
        script, directory = Checkout(self.git, top).git_directory() / "karr-verify", top / self.folder
        script.write_bytes(verify.encode(errors="surrogateescape"))
        text = "exec " + shlex.join([*child.interpreter(verify, is_script=has_lines(verify)), str(script)])
        if first := self.settings.get("setup"):
            setup.Setup(self.git, top).install(first, child.interpreter(first, is_script=has_lines(first)))
            text = setup.PREAMBLE + text
        ours = {"KARR_ROLE": "chain", "KARR_CHECKOUT": str(self.git.directory), "KARR_REPO": str(directory)}
        environment = {**child.inherited_environment(), **ours, **variables}
        return child.Command(text, directory, environment, self.settings.get("max_runtime", DEFAULT_TIMEOUT))

    @contextlib.contextmanager
    def _worktree(self, commit: str) -> Iterator[Path]:
        """Yield a new worktree at a commit. Its name is new too, since the check of a killed run may still write."""
        repository, top = Checkout(self.git, self.git.directory), folders.path_of(self.git, f"accept.{stamps.token()}")
        for left in top.parent.glob("accept.*"):
            repository.remove_worktree(left)
        with locks.HeldLocks() as held:
            held.take(folders.lock_of(self.git, top.name))  # Or a tick might tidy it away.
            try:
                repository.add_worktree(top, commit, None)
                Submodules(self.git, top).check_out()
                yield top
            finally:
                repository.remove_worktree(top)
