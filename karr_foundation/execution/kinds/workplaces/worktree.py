"""Steps with `worktree: true`. Each gets its own worktree, which is removed once its commits are safe elsewhere."""

import hashlib
import os
import re
from pathlib import Path

from ....errors import KarrError
from ....git.checkout import Checkout
from ....git.remote import Remote
from ....git.repository import Git, RefUpdate
from ....machine import locks
from ....machine.config import state_folder
from ....model.record import replace
from ....model.running import code_sources
from ....model.step import Step
from ....model.words import listed
from ....model.work import Work
from ..decisions import Defer, ReadyStep
from .checkout import MOST_COMMITS, here, sources

BRANCHES = "karr/"
_FETCHED = "refs/karr-local/branches/"


def home() -> Path:
    """Return the directory that holds this user's worktrees, in one folder for each repository."""
    return state_folder() / "worktrees"


def folder_name(step: Step) -> str:
    """Name a step's worktree, and its branch. Only a card's number and ids come into that, and never a card's text."""
    name = f"card-{step.ticket}" if step.traits.works_card else f"{step.chain}-{step.id}"
    return re.sub("[^A-Za-z0-9_-]", "_", name)[:200]


def lock_of(git: Git, name: str) -> locks.Resource:
    """Describe the lock of the worktree with that folder name."""
    branch = BRANCHES + name
    return locks.local(git.state_directory, branch, f"another step works on {branch}")._replace(is_transient=True)


class Worktree:
    """The workplace of one step. A ticket step works on its card's branch, and a shell step on a detached HEAD."""

    def __init__(self, ready: ReadyStep, git: Git) -> None:
        step = ready.step
        self._ready, self._git, self._remote = ready, git, Remote.of(git)
        self._is_for_card = step.traits.works_card
        self._branch = BRANCHES + folder_name(step)
        folder = f"{git.directory.name}-{hashlib.sha256(os.fsencode(git.common_directory)).hexdigest()[:8]}"
        self._top = home() / folder / folder_name(step)
        self.directory = self._top / ready.directory.relative_to(git.directory)
        self._repository, self._checkout = Checkout(git, git.directory), Checkout(git, self._top)
        self._sources = sources(ready, git)
        self._start: str | None = None

    def obstacle(self) -> Defer | None:
        """Lock the worktree, fetch the commits that it starts from, and defer the step if any is missing here."""
        _, _, step, directory, held = self._ready
        held.take(lock_of(self._git, self._top.name))
        if self._remote and not held.probing and not step.work.is_handed_off:
            self._ready.machine.boards.require_answer(self._git)
            self._remote.fetch_branches(BRANCHES, _FETCHED)
        for source in self._sources:
            if not (commit := code_sources.commit_of(source)):
                return Defer(f"step {source.id} has left its changes uncommitted in {source.work.where}", "skipped")
            if not (held.probing and source.worktree and self._remote) and not self._repository.commit_of(commit):
                return Defer(f"{directory} lacks the commit {commit[:12]} of step {source.id}", "skipped")
        return None

    def claimed(self, work: Work) -> Work:
        """Return what a claim stores of the work here."""
        return replace(work, where=here(self._ready), branch=self._branch)

    def enter(self) -> None:
        """Make the worktree, unless an earlier run has left it, and merge the commits that it must build on."""
        wanted = {f"step {source.id}": str(code_sources.commit_of(source)) for source in self._sources}
        if self._is_for_card and (pushed := self._repository.commit_of(_FETCHED + self._branch)):
            wanted = {f"{self._branch} on the remote": pushed, **wanted}
        if not self._is_for_card and self._top.exists():
            self._repository.remove_worktree(self._top, force=True)
        if not self._top.exists():
            start = next(iter(wanted.values()), None) or self._default_branch()
            self._repository.add_worktree(self._top, start, self._branch if self._is_for_card else None)
        elif not self._ready.step.work.is_handed_off:
            self._gather()
        for label, commit in () if self._ready.step.work.is_handed_off else wanted.items():
            if conflicts := self._checkout.merge(commit, f"Merge the work of {label}"):
                self._repository.remove_worktree(self._top, force=False)
                others = listed(other for other in wanted if other != label) or self._branch
                raise KarrError(f"the commits of {label} conflict with those of {others}, in {listed(conflicts)}")
        self._start = self._checkout.commit_of()
        if not self._is_for_card:
            self._checkout.mark_start()

    def remove_if_untouched(self) -> bool:
        """Remove the worktree if it is just as its command found it, so that it has nothing to show; and say if so."""
        try:
            if self._checkout.commit_of() != self._start or self._checkout.changes(ignored=True):
                return False
        except KarrError:
            return False
        return self._repository.remove_worktree(self._top, force=False)

    def after_agent(self, work: Work) -> tuple[Work, list[str]]:
        """Commit what an agent has left to its card's branch. Returns the updated work, and this run's commits."""
        if not self._top.exists():
            return replace(work, commit=self._repository.commit_of(f"refs/heads/{self._branch}")), []
        if self._is_for_card:
            self._gather()
        commits = self._checkout.commits_since(self._start, MOST_COMMITS) if self._start else []
        return replace(work, branch=self._branch, commit=self._checkout.commit_of()), commits

    def after_check(self, work: Work) -> None:
        """Drop what the check has written. All of the agent's work was committed before it."""
        self._checkout.restore(str(work.commit))

    def deliver(self, work: Work) -> Work:
        """Push the branch, or raise; and only then remove the worktree."""
        if not (commit := work.commit):
            raise KarrError(f"the branch {self._branch} is gone")
        inherited = next((source for source in self._sources if code_sources.commit_of(source) == work.commit), None)
        if not self._is_for_card and (inherited or work.commit == self._start and not self._sources):
            work = replace(work, branch=inherited.work.branch if inherited else None)  # No new commit to push.
        elif self._remote:
            self._remote.push_branch(commit, self._branch)
        elif not self._is_for_card:
            self._git.update_refs([RefUpdate(f"refs/heads/{self._branch}", work.commit)])
        if self._top.exists() and not self._repository.remove_worktree(self._top, force=not self._is_for_card):
            self._ready.machine.warn(f"the worktree {self._top} is kept, since git finds changes in it")
        return replace(work, where=None)

    def _default_branch(self) -> str:
        """Return where new work starts: at the remote's default branch, which is the same for every machine."""
        if start := self._repository.commit_of(f"{_FETCHED}HEAD") or self._repository.commit_of():
            return start
        raise KarrError(f"{self._git.directory} has no commit for a worktree to start from")

    def _gather(self) -> None:
        """Put all that an agent has left onto the card's branch, even if it has rewritten or left that branch."""
        checkout, message = self._checkout, "Keep the branch's earlier history"
        checkout.detach()  # The agent may have switched to a branch of the user's.
        checkout.commit_all(f"Keep what the agent left uncommitted on card {self._ready.step.ticket}")
        tip = checkout.commit_of(f"refs/heads/{self._branch}")
        if tip and not checkout.descends_from(tip) and checkout.merge(tip, message):
            checkout.merge(tip, message, keep_ours=True)
        if self._start and not checkout.descends_from(self._start):
            checkout.merge(self._start, message, keep_ours=True)  # The push must be a fast-forward.
        checkout.set_branch(self._branch)


def outputs_of(work: Work) -> dict[str, str]:
    """Return the outputs that tell later steps where a step's code is."""
    return {key: value for key, value in (("branch", work.branch), ("commit", work.commit)) if value}
