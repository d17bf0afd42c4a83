"""Steps that work in the user's own checkout. We never change it, and only check that it holds the right code."""

import contextlib
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....board import review
from ....board.card import Card
from ....errors import KarrError
from ....git import branches
from ....git.branches import Branches
from ....git.checkout import Checkout
from ....git.repository import Git
from ....local import state
from ....machine.child import Exit
from ....model.record import replace
from ....model.running import code_sources
from ....model.running.attempt import Outcome
from ....model.step import Step
from ....model.words import listed
from ....model.work import Conflict, Diffstat, Work
from ..decisions import Defer, GoStale, ReadyStep, RunCommand
from .flaws import Flaw, Inspection

MOST_COMMITS = 100


def here(ready: ReadyStep) -> str:
    """Name the step's directory on this machine, as `Work.where` does."""
    return f"{ready.machine.config.name}:{ready.directory}"


def sources(ready: ReadyStep, git: Git | None) -> list[Step]:
    """Return the earlier steps whose work a step must build on. `git` is its repository, if it is in one."""

    def is_same_repo(need: Step) -> bool:
        if need.repo == ready.step.repo:
            return True
        with contextlib.suppress(KarrError):
            board = ready.machine.boards.at(ready.machine.directory(need.repo))
            return bool(git and board and board.git.common_directory == git.common_directory)
        return False

    return code_sources.sources(ready.chain, ready.step, is_same_repo)


def protected_patterns(ready: ReadyStep, git: Git) -> list[str]:
    """Return the step's `protect` as seen from the repository's top. It counts from the step's directory as well."""
    folder = glob.escape(str(ready.directory.relative_to(git.directory)))
    within = [f"/{folder}/{pattern.removeprefix('./').lstrip('/')}" for pattern in ready.step.protect]
    return [*ready.step.protect, *(within if folder != "." else ())]


def left_uncommitted(source: Step) -> Defer:
    """Leave a step to the checkout in which an earlier step has left changes without a commit."""
    return Defer(f"step {source.id} has left its changes uncommitted in {source.work.where}", "skipped")


def lacking_code(ready: ReadyStep, git: Git | None) -> Defer | None:
    """Leave a step to another machine unless this checkout holds what the agents before it have made."""
    for source in sources(ready, git):
        if commit := code_sources.commit_of(source):
            if not (git and Checkout(git, ready.directory).holds(commit)):
                made = f"which step {source.id} made" + (f" on {source.claim.holder}" if source.claim else "")
                return Defer(f"{ready.directory} does not hold the commit {commit[:12]}, {made}", "skipped")
        elif (source.work.where or "").partition(":")[0] != ready.machine.config.name or (
            source.repo == ready.step.repo and source.work.where != here(ready)
        ):
            return left_uncommitted(source)
    return None


class SharedCheckout:
    """The user's checkout as a ticket step's workplace. One agent at a time works there, under its lock."""

    conflicts: Sequence[Conflict] = ()
    built_on: Mapping[str, str] = {}

    def __init__(self, ready: ReadyStep, git: Git, card: Card) -> None:
        self._branches = Branches(git)
        self._dependencies = [branches.of_card(id) for id in review.dependencies(card, git.directory.name)]
        self.directory: Path = ready.directory
        self._ready, self._git, self._card = ready, git, ready.step.ticket
        self._checkout = Checkout(git, ready.directory)
        self._marks = git.state_directory / "leftovers.json"
        self._start: str | None = None
        self._changes_at_start: list[str] = []
        self._public_at_start: list[str] = []
        self._files_at_start: dict[str, int] = {}

    def obstacle(self) -> Defer | GoStale | None:
        """Say what keeps an agent from starting here: missing code, or files that another card's agent has left."""
        if lacking := lacking_code(self._ready, self._git):
            return lacking
        work, mark = self._ready.step.work, self._mark()
        if work.phase == "verify" and work.commit and not self._checkout.holds(work.commit):
            return Defer(f"{self.directory} no longer holds the commit {work.commit[:12]}, which is to be checked")
        if mark.get("card", self._card) != self._card and (left := self._leftovers()):
            files = f"card {mark['card']} has left uncommitted changes in {self.directory} ({listed(left, 3)})"
            return Defer(f"{files}; commit or stash them, or plan with `worktree: true`")
        return None if work.is_handed_off else self._lacking_dependency()

    def running_here(self, command: RunCommand) -> RunCommand:
        return command

    def setup_failure(self, ended: Exit) -> Outcome | None:
        """Return None, since `setup` runs only in worktrees."""

    def claimed(self, work: Work) -> Work:
        """Return what a claim stores of the work here. A commit that the checkout has lost no longer counts."""
        head = self._checkout.commit_of()
        goes_on = work.where == here(self._ready) and (not work.commit or self._checkout.holds(work.commit))
        return work if goes_on else replace(work, where=here(self._ready), base=head, commit=None)

    def enter(self) -> None:
        """Record which card the coming changes belong to. The record is a file, so it survives a crash in mid-run."""
        self._start, self._changes_at_start = self._checkout.commit_of(), self._changes()
        self._public_at_start, self._files_at_start = self._branches.public(), self._edits()
        if self._mark().get("card") != self._card:
            self._set_mark(self._changes_at_start)

    def has_changed(self) -> bool:
        """Say whether the run that has just ended has changed any code. An untracked file here may be anybody's."""
        return self._checkout.commit_of() != self._start or self._edits() != self._files_at_start

    def after_agent(self, work: Work) -> tuple[Work, list[str]]:
        """Return the work as the agent has left it, and the commits of this run."""
        head = self._checkout.commit_of()
        if not head or head == work.base:
            return replace(work, commit=None, diffstat=Diffstat()), []
        commits = self._checkout.commits_since(self._start or work.base, self._public_at_start, MOST_COMMITS)
        change = self._branches.commits.change(head, [work.base] if work.base else [])
        return replace(work, commit=head, diffstat=Diffstat.of_files(change.files)), commits

    def flaw(self, work: Work) -> Flaw | None:
        """Say whether the agent has changed a protected path, in a commit or not."""
        if not (patterns := protected_patterns(self._ready, self._git)):
            return None
        paths = set(self._checkout.changes(patterns=patterns)).intersection(self._leftovers())
        if work.commit:
            change = self._branches.commits.change(work.commit, [work.base] if work.base else [])
            paths.update(self._branches.commits.matching(change, work.commit, patterns))
        return Inspection(protected=sorted(paths)).flaw(may_be_empty=True)

    def after_check(self, work: Work) -> None:
        """Record the files that the check has written, such as build output, so they do not count as leftovers."""
        self._set_mark([*self._mark().get("before", ()), *set(self._changes()).difference(self._changes_at_start)])

    def deliver(self, work: Work) -> Work:
        """Return the work, tied to this checkout if it has commits or changes that may be nowhere else."""
        return replace(work, where=here(self._ready) if work.commit or self._leftovers() else None)

    def _lacking_dependency(self) -> GoStale | None:
        """Refuse a card that depends on one whose work is on a branch that neither we nor the default branch hold."""
        if self._dependencies and not self._ready.locks.probing:
            self._branches.fetch()
            for name in self._dependencies:
                if (tip := self._branches.unmerged(name)) and not self._checkout.holds(tip):
                    return GoStale(f"card {self._card} needs the branch {name}; accept that, or use `worktree: true`")
        return None

    def _edits(self) -> dict[str, int]:
        """Return when each tracked file that differs from HEAD was last written, or 0 if it is deleted."""
        paths = self._checkout.changes(untracked=False) if self._git.has_work_tree else []
        files = {path: self._git.directory / path for path in paths}
        return {path: file.lstat().st_mtime_ns if os.path.lexists(file) else 0 for path, file in files.items()}

    def _changes(self) -> list[str]:
        return self._checkout.changes() if self._git.has_work_tree else []

    def _leftovers(self) -> list[str]:
        return sorted(set(self._changes()).difference(self._mark().get("before", ())))

    def _mark(self) -> dict[str, Any]:
        return state.section(state.read(self._marks), str(self._git.directory))

    def _set_mark(self, before: list[str]) -> None:
        with state.editing(self._marks) as marks:
            marks[str(self._git.directory)] = {"card": self._card, "before": sorted(set(before))}
