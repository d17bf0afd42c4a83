"""Answers questions about commits of code. It needs no work tree, and changes no ref."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..errors import GitError
from .process import complaint, revision_range
from .repository import Git

LANDED_TRAILER = "Karr-Commit"
"""The trailer by which a squashed commit names the tip of the branch that it stands for."""

_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--ignore-submodules=none")


class FileChange(NamedTuple):
    """One line of a diffstat. A binary file has no lines to count."""

    path: str
    added: int
    removed: int


class Change(NamedTuple):
    """What a commit changes, beyond the commits that it builds on."""

    base: str
    files: Sequence[FileChange]


class Merge(NamedTuple):
    """What merging two commits would give."""

    tree: str
    conflicts: Sequence[str]


class Commits:
    """The commits of one repository. Every commit is given by its id."""

    def __init__(self, git: Git) -> None:
        self._git, self._launcher = git, git.launcher

    def has(self, commit: str) -> bool:
        return not self._launcher.run("cat-file", "-e", f"{commit}^{{commit}}").code

    def contains(self, later: str, earlier: str) -> bool:
        """Say whether a commit is, or descends from, another. A commit that this clone lacks is in no history."""
        return self._git.is_ancestor(earlier, later)

    def between(self, known: Collection[str], tips: Collection[str]) -> list[str]:
        """Return the commits that lead to `tips` and to none of the `known`."""
        return self._launcher.output("rev-list", "--stdin", stdin=revision_range(known, tips)).decode().split()

    def paths_changed(self, tip: str, known: Collection[str], *, only_merges: bool = False) -> set[str]:
        """Return the paths that any commit since the `known` ones changes. A merge changes only what it resolves."""
        lines = revision_range(known, [tip])
        listing = ("log", *_PLAIN_DIFF, "--no-show-signature", "--remerge-diff", "--format=", "--name-only", "-z")
        listed = self._launcher.output(*listing, *["--merges"] * only_merges, "--no-renames", "--stdin", stdin=lines)
        return {os.fsdecode(path) for path in listed.split(b"\0") if path.strip()}

    def authorships(self, known: Collection[str], tips: Collection[str]) -> dict[bytes, str]:
        """Return the same commits as `between`, by their author, time and subject, which a rebase leaves alone."""
        lines = revision_range(known, tips)
        listed = self._launcher.output(
            "rev-list", "--no-commit-header", "--format=%H %ae %at %s", "--stdin", stdin=lines
        )
        return {rest: commit.decode() for commit, _, rest in (row.partition(b" ") for row in listed.splitlines())}

    def new_objects(self, tip: str, known: Collection[str]) -> dict[str, str]:
        """Return a path for each file or folder whose content `tip` or its history adds to the `known` commits."""
        listed = os.fsdecode(
            self._launcher.output("rev-list", "--objects", "--stdin", stdin=revision_range(known, [tip]))
        )
        return {oid: path for oid, _, path in (row.partition(" ") for row in listed.split("\n")) if path}

    def with_conflict_markers(self, tip: str, known: Collection[str]) -> list[str]:
        """Return the files that a merge since the `known` commits has put conflict markers into, if they remain."""

        def marked(commit: str, paths: Collection[str]) -> set[str]:
            search = ("grep", "--no-color", "-lz", "--all-match", "-e", "^<<<<<<< ", "-e", "^>>>>>>> ", commit, "--")
            found = self._launcher.run(*search, *(f":(top,literal){path}" for path in paths)).out if paths else b""
            return {os.fsdecode(row.partition(b":")[2]) for row in found.split(b"\0") if row}

        paths = marked(tip, self.paths_changed(tip, known, only_merges=True))
        return sorted(paths.difference(*(marked(commit, paths) for commit in known)))

    def tree_of(self, commit: str) -> str:
        return self._launcher.output("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def merge(self, ours: str, theirs: str) -> Merge:
        """Work out a merge without making it."""
        done = self._launcher.run("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
        if done.code not in (0, 1) or not done.out:
            raise GitError(f"cannot merge {theirs[:12]} into {ours[:12]}: {complaint(done.err)}")
        tree, *paths = done.out.decode(errors="replace").split("\0")[:-1]
        return Merge(tree, paths or ["a renamed folder"] * done.code)  # Such a conflict is in no single file.

    def squashed_into(self, target: str, since: str | None = None) -> list[str]:
        """Return the tips of the branches that were squashed into `target`, in the commits that `since` lacks."""
        trailers = f"--format=%(trailers:key={LANDED_TRAILER},valueonly)"
        found = ("--no-commit-header", trailers, f"--grep=^{LANDED_TRAILER}: ", target, *[f"^{since}"] * bool(since))
        words = self._launcher.output("rev-list", *found, "--").decode(errors="replace").split()
        return [word for word in words if len(word) == len(target) and set(word) <= set("0123456789abcdef")]

    def is_merged(self, tip: str, target: str) -> bool:
        """Say whether `target` has the work of a branch, by a merge, a squash or a rebase."""
        if self.contains(target, tip):
            return True
        if not self.has(tip):
            return tip in self.squashed_into(target)
        if not (bases := self._merge_bases(tip, [target])):
            return False
        if self.tree_of(tip) == self.tree_of(bases[0]):
            return tip in self.squashed_into(target, tip)  # A branch that has undone its work is empty, not merged.
        if tip in self.squashed_into(target, tip) or self.merge(target, tip) == (self.tree_of(target), []):
            return True
        # The target may have changed the same lines again since, so look for the branch's patches in its history.
        whole = self.unsigned(self.tree_of(tip), bases[:1])
        lacking = ("rev-list", "--cherry-pick", "--right-only")
        return any(not self._launcher.output(*lacking, f"{target}...{one}", "--") for one in (whole, tip))

    def unsigned(self, tree: str, parents: Sequence[str]) -> str:
        """Make a commit that serves only to compare or merge with, and that no ref will hold."""
        links = [word for parent in parents for word in ("-p", parent)]
        identity = {"user.name": "karr", "user.email": "karr@localhost"}
        made = self._launcher.output("commit-tree", "--no-gpg-sign", "-m", "Scratch", *links, tree, settings=identity)
        return made.decode().strip()

    def change(self, tip: str, bases: Sequence[str]) -> Change:
        """Return what `tip` changes that none of `bases` has brought in."""
        empty = self._launcher.output("hash-object", "-t", "tree", "--stdin").decode().strip()
        changes = [Change(base, self._files(base, tip)) for base in self._merge_bases(tip, bases) or [empty]]
        own = set.intersection(*({file.path for file in change.files} for change in changes))
        nearest = min(changes, key=lambda change: sum(file.added + file.removed for file in change.files))
        return nearest._replace(files=[file for file in nearest.files if file.path in own])

    def matching(self, change: Change, tip: str, patterns: Sequence[str]) -> list[str]:
        """Return the changed paths that fit one of the patterns."""
        fitting = {file.path for file in self._files(change.base, tip, pathspecs(patterns))} if patterns else set()
        return [file.path for file in change.files if file.path in fitting]

    def patch(self, change: Change, tip: str) -> str:
        """Return a change as a diff."""
        paths = [f":(top,literal){file.path}" for file in change.files]
        if not paths:
            return ""
        is_whole = len(paths) == len(self._files(change.base, tip))
        diff = self._launcher.output("diff", *_PLAIN_DIFF, change.base, tip, "--", *(() if is_whole else paths))
        return diff.decode(errors="replace")

    def _merge_bases(self, tip: str, others: Sequence[str]) -> list[str]:
        return self._launcher.run("merge-base", "--all", tip, *others).out.decode().split() if others else []

    def _files(self, base: str, tip: str, specs: Sequence[str] = ()) -> list[FileChange]:
        listed = self._launcher.output("diff", *_PLAIN_DIFF, "--numstat", "-z", "--no-renames", base, tip, "--", *specs)
        rows = (row.split(b"\t", 2) for row in listed.split(b"\0")[:-1])
        return [
            FileChange(os.fsdecode(path), *(int(n) if n.isdigit() else 0 for n in counts)) for *counts, path in rows
        ]


def pathspecs(patterns: Sequence[str]) -> list[str]:
    """Spell patterns for git. As in .gitignore, a folder covers its files, and a bare name fits at any depth."""
    globs = [p.removeprefix("./").strip("/") if "/" in p.rstrip("/") else f"**/{p.rstrip('/')}" for p in patterns]
    return [f":(top,glob){glob}{inside}" for glob in globs for inside in ("", "/**")]
