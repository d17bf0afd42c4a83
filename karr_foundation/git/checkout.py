"""Looks at and changes the files and commits of a work tree. The hub and boards need none of this."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import GitError
from .commits import pathspecs
from .process import Launcher, complaint, revision_range
from .repository import Git

_START = "refs/worktree/karr-start"  # Each worktree has its own, which goes along with it.


class Checkout:
    """One work tree of a repository: the user's own, which we only read, or a worktree that we have added."""

    def __init__(self, git: Git, directory: Path, excludes: Path | None = None) -> None:
        """`excludes` names further files to ignore. Commits are signed as the user's are, but run no hooks."""
        self.directory = directory
        self._launcher = Launcher(directory)
        name, email = git.config.get("user.name") or "karr", git.config.get("user.email") or "karr@localhost"
        self._settings = {"user.name": name, "user.email": email}
        if excludes:
            self._settings["core.excludesFile"] = str(excludes)

    def git_directory(self) -> Path:
        """Return the folder in which git keeps this work tree's own state."""
        return Path(os.fsdecode(self._run("rev-parse", "--absolute-git-dir").removesuffix(b"\n")))

    def commit_of(self, name: str = "HEAD") -> str | None:
        """Return the commit that a ref or an id stands for, or None if there is none here."""
        found = self._launcher.run("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return None if found.code else found.out.decode().strip()

    def descends_from(self, commit: str) -> bool:
        return not self._launcher.run("merge-base", "--is-ancestor", commit, "HEAD").code

    def holds(self, commit: str) -> bool:
        """Say whether HEAD contains a commit, or the same changes after a rebase."""
        lacking = ("rev-list", "--cherry-pick", "--right-only", "--no-merges", f"HEAD...{commit}", "--")
        return self.descends_from(commit) or not ((found := self._launcher.run(*lacking)).code or found.out)

    def commits_since(self, commit: str | None, others: Collection[str], most: int) -> list[str]:
        """Return the last commits that were made since `commit`, oldest first.

        Merges, what the `others` have, and what was only rebased, are left out.
        """
        lines = revision_range(others, [f"{commit}...HEAD" if commit else "HEAD"])
        options = ["--reverse", f"-{most}", "--no-merges", "--stdin", *["--cherry-pick", "--right-only"] * bool(commit)]
        return self._launcher.run("rev-list", *options, stdin=lines).out.decode().split()

    def visited(self) -> list[str]:
        """Return the commits that HEAD has been at, newest first."""
        return list(dict.fromkeys(self._launcher.run("rev-list", "--walk-reflogs", "HEAD", "--").out.decode().split()))

    def stashed(self, branch: str) -> list[str]:
        """Return the stashes that were made on a branch. All of a repository's work trees share one list."""
        entries = self._run("stash", "list", "--format=%H %gs").decode(errors="replace").split("\n")
        return [entry.split()[0] for entry in entries if f"n {branch}: " in entry]  # "On ..." or "WIP on ..."

    def differing(self, *commits: str) -> list[str]:
        """Return the paths that differ between two commits, or between one and the files."""
        return _paths(self._run("diff", "--name-only", "--no-renames", "-z", *commits, "--"))

    def mark_start(self) -> None:
        """Note that the commits up to HEAD were given to this worktree, even if we have merged them just for it."""
        self._run("update-ref", _START, "HEAD")

    def has_own_commits(self, branches: str) -> bool:
        """Say whether HEAD has a commit that no ref holds, apart from the local branches under that prefix."""
        others = (f"--exclude=refs/heads/{branches}*", "--glob=refs/*")
        return bool(self._run("rev-list", "-1", "HEAD", "--not", *others, "--"))

    def changes(self, *, untracked: bool = True, ignored: bool = False, patterns: Sequence[str] = ()) -> list[str]:
        """Return the paths that differ from HEAD, are `untracked` or are `ignored`. The index is only read."""
        options = [
            "--porcelain",
            "-z",
            "--no-renames",
            f"-u{'all' if untracked else 'no'}",
            "--ignore-submodules=none",
            *["--ignored=matching"] * ignored,
        ]
        listed = self._run("--no-optional-locks", "status", *options, "--", *pathspecs(patterns))
        return [entry[3:] for entry in _paths(listed)]

    def add_worktree(self, path: Path, start: str, branch: str | None) -> None:
        """Add a worktree on `branch`, which is made at `start` if it is new; or with no branch, at `start`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.remove_worktree(path)  # Git still lists a worktree whose directory was deleted.
        if branch and self.commit_of(f"refs/heads/{branch}"):
            place = [str(path), branch]
        else:
            place = [*(["--no-track", "-b", branch] if branch else ["--detach"]), str(path), start]
        whole = {"core.sparseCheckout": "false"}  # Or it would be as sparse as the user's checkout.
        self._launcher.output("worktree", "add", "--quiet", *place, settings=self._settings | whole)

    def remove_worktree(self, path: Path) -> bool:
        """Remove a worktree with all that is in it, even one that was never fully made, and say whether that worked."""
        return not self._launcher.run("worktree", "remove", "--force", "--force", str(path)).code

    def merge(self, commit: str, message: str, *, keep_ours: bool = False) -> Sequence[str]:
        """Merge a commit, and return the paths that conflict, if any do. Nothing has changed in that case."""
        options = ["--quiet", "--ff", "--no-edit", "--no-verify-signatures", "-m", message, *["-sours"] * keep_ours]
        merged = self._launcher.run("merge", *options, commit, settings=self._settings)
        if not merged.code:
            return ()
        conflicts = self._run("diff", "--name-only", "-z", "--diff-filter=U").decode(errors="replace").split("\0")[:-1]
        self._launcher.run("merge", "--abort")
        if not conflicts:
            raise GitError(f"cannot merge {commit[:12]} in {self.directory}: {complaint(merged.err)}")
        return conflicts

    def commit_all(self, message: str, but: Collection[str] = ()) -> None:
        """Commit every change that git does not ignore, if there is any, `but` for some paths."""
        if set(self.changes()).difference(but):
            self._run("add", "--all")
            if but:
                self._run("--literal-pathspecs", "reset", "--quiet", "--", *but)
            if self._run("diff", "--cached", "--name-only", "--ignore-submodules=none") or self.commit_of("MERGE_HEAD"):
                self._run("commit", "--quiet", "--allow-empty", "-m", message)

    def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Make a commit without touching any file or ref, and return it."""
        signs = self._launcher.run("config", "--type=bool", "commit.gpgSign").out.strip() == b"true"
        options = [*["--gpg-sign"] * signs, *(word for parent in parents for word in ("-p", parent))]
        text = message.replace("\0", "").encode(errors="replace")
        return (
            self._launcher.output("commit-tree", *options, tree, stdin=text, settings=self._settings).decode().strip()
        )

    def take_files(self, commit: str, paths: Collection[str]) -> None:
        """Make these files as a commit has them, and leave the index alone."""
        self._run("--literal-pathspecs", "restore", f"--source={commit}", "--", *paths)

    def restore(self, commit: str) -> None:
        """Throw away all that has changed since a commit, but for the files that git ignores."""
        self._run("reset", "--quiet", "--hard", commit)
        self._run("clean", "--quiet", "-fd")

    def detach(self) -> None:
        """Take HEAD off its branch, and leave the files and the index as they are."""
        self._run("update-ref", "--no-deref", "HEAD", "HEAD")

    def set_branch(self, branch: str) -> None:
        """Point a branch at HEAD and check it out, even if HEAD has left that branch."""
        self._run("checkout", "--quiet", "-B", branch)

    def _run(self, *arguments: str) -> bytes:
        return self._launcher.output(*arguments, settings=self._settings)


def _paths(listed: bytes) -> list[str]:
    return [os.fsdecode(entry) for entry in listed.split(b"\0") if entry]
