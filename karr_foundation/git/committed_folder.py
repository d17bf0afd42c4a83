"""A folder of the user's own repository, as one commit has it."""

import os
from pathlib import Path
from typing import Literal

from ..errors import GitError
from . import trees
from .repository import Git

Relation = Literal["follows", "precedes", "unrelated", "unknown"]


class CommittedFolder:
    """Finds a folder in a commit. The folder need not be checked out, and its repository may be bare."""

    def __init__(self, given: str, revision: str) -> None:
        place = Path(os.path.realpath(os.path.expanduser(given)))
        git = Git(next(folder for folder in (place, *place.parents) if folder.is_dir()), named=True)
        self._git, self.launcher = git, git.launcher
        self.path = os.path.relpath(place, git.directory)
        """The folder's path in its repository, which is `.` for the top."""
        if not (commit := trees.object_id(self.launcher, revision, "commit")):
            hint = "commit the folder first" if revision == "HEAD" else "fetch it first"
            raise GitError(f"{git.directory} has no commit {revision!r}; {hint}")
        if not (tree := trees.object_id(self.launcher, f"{commit}:{'' if self.path == '.' else self.path}", "tree")):
            raise GitError(f"{given}: commit {commit[:12]} has no such folder. Only what is committed is synced")
        self.commit, self.tree = commit, tree

    def uncommitted(self) -> list[str]:
        """Return the folder's changed and untracked paths, if its commit is the one that is checked out."""
        if not self._git.has_work_tree or trees.object_id(self.launcher, "HEAD", "commit") != self.commit:
            return []
        arguments = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        found = self.launcher.run(*arguments, "--", f":(literal){self.path}", variables={"GIT_OPTIONAL_LOCKS": "0"})
        return [os.fsdecode(line[3:]) for line in found.out.split(b"\0")[:-1]]

    def relation_to(self, other: str) -> Relation:
        """Say how the folder's commit stands to another, as far as this repository's history can prove."""
        if self._git.is_ancestor(other, self.commit):
            return "follows"
        if self._git.is_ancestor(self.commit, other):
            return "precedes"
        is_shallow = self.launcher.run("rev-parse", "--is-shallow-repository").out.strip() == b"true"
        return "unknown" if is_shallow else "unrelated"
