"""Checks out the submodules of a worktree of ours, and finds work in them that a push of its branch would leave out."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import GitError
from .process import Launcher, complaint
from .remote import transport_timeout
from .repository import Git

_GIVEN = "refs/karr-given"  # In a submodule, the commit that we have checked out there.
_SLOWER = 10  # A submodule is cloned whole, so it gets this many times the time of a fetch.


class Submodules:
    """The submodules of one worktree, at any depth. A repository that somebody has put inside it counts as one."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top

    def check_out(self) -> None:
        """Give each submodule the commit that the index names, unless somebody has worked in it."""
        links = self._links(self._top) if (self._top / ".gitmodules").exists() else {}
        for path, commit in links.items():
            if self._is_registered(path) and (not _is_present(path) or self._is_untouched_but_not_at(path, commit)):
                self._update(path)
                for inner in (path, *self._present(path)):
                    Launcher(inner).output("update-ref", _GIVEN, "HEAD")

    def with_work(self) -> list[str]:
        """Return the submodules whose files or commits exist only here."""
        lone = [path for path in self._present(self._top) if not self._is_registered(path) or _has_work(path)]
        return [str(path.relative_to(self._top)) for path in lone]

    def restore(self) -> None:
        """Throw away the changes to files in every submodule, but for the files that git ignores."""
        for path in self._present(self._top):
            Launcher(path).output("reset", "--quiet", "--hard")
            Launcher(path).output("clean", "--quiet", "-fd")

    def _update(self, path: Path) -> None:
        launcher, limit = Launcher(self._top), time.monotonic() + _SLOWER * transport_timeout()
        # Git clones no submodule from a path unless it is told to. Beside a remote that is a path, one is expected.
        is_local = self._git.config.get("remote.origin.url", "/").startswith(("/", ".", "file://"))
        is_open = is_local and launcher.run("config", "protocol.file.allow").code
        done = launcher.run(
            *("--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--recursive", "--checkout"),
            *("--", str(path.relative_to(self._top))),
            settings={"protocol.file.allow": "always"} if is_open else {},
            in_time=lambda: self._git.keeps_waiting(limit),
        )
        if done.code:
            why = "no answer in time" if done.timed_out else complaint(done.err)
            raise GitError(f"cannot check out the submodule {path.relative_to(self._top)}: {why}")

    def _is_registered(self, path: Path) -> bool:
        """Say whether the repository around a submodule tells where to clone it from."""
        parent = next(folder for folder in path.parents if _is_present(folder))
        question = ("--file", ".gitmodules", "--fixed-value", "--get-regexp", r"\.path$", str(path.relative_to(parent)))
        return not Launcher(parent).run("config", *question).code

    def _is_untouched_but_not_at(self, path: Path, commit: str) -> bool:
        found = Launcher(path).run("rev-parse", "HEAD", _GIVEN).out.decode().split()
        return len(found) == 2 and found[0] == found[1] != commit and not _has_work(path)

    def _present(self, top: Path) -> Iterator[Path]:
        for path in filter(_is_present, self._links(top)):
            yield path
            yield from self._present(path)

    def _links(self, top: Path) -> dict[Path, str]:
        """Return the commit that a repository's index names for each of its own submodules."""
        entries = Launcher(top).output("ls-files", "--stage", "-z").split(b"\0")
        links = (entry.split(b"\t", 1) for entry in entries if entry.startswith(b"160000 "))
        return {top / os.fsdecode(path): fields.split()[1].decode() for fields, path in links}


def _is_present(path: Path) -> bool:
    return (path / ".git").exists()


def _has_work(path: Path) -> bool:
    launcher = Launcher(path)
    own_commits = f"rev-list -1 --ignore-missing HEAD --branches refs/stash --not --remotes {_GIVEN}".split()
    changes = ("--no-optional-locks", "status", "--porcelain", "--untracked-files=normal")
    return bool(launcher.output(*changes) or launcher.output(*own_commits, "--"))
