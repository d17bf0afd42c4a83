"""Steps with `worktree: true`. Each gets its own worktree, which is removed once its commits are safe elsewhere."""

import functools
from collections.abc import Mapping

from ....errors import KarrError
from ....git import branches, setup
from ....git.branches import Branches
from ....git.checkout import Checkout
from ....git.repository import Git
from ....git.setup import Setup
from ....git.submodules import Submodules
from ....machine import child
from ....machine.child import Exit
from ....model.running import code_sources
from ....model.running.attempt import Outcome
from ....model.step import Result, Step, has_lines
from ....model.words import listed
from ....model.work import Work
from ..decisions import Defer, GoStale, ReadyStep, RunCommand
from . import folders
from .checkout import left_uncommitted, sources


class Worktree:
    """What the worktrees of shell steps and of cards have in common."""

    def __init__(self, ready: ReadyStep, git: Git) -> None:
        name = folders.folder_name(ready.step)
        self._ready, self._git, self._branches = ready, git, Branches(git)
        self._commits = self._branches.commits
        self._branch, self._top = branches.PREFIX + name, folders.path_of(git, name)
        self.directory = self._top / ready.directory.relative_to(git.directory)
        self._repository, self._submodules = Checkout(git, git.directory), Submodules(git, self._top)
        self._sources = sources(ready, git)
        self._start: str | None = None

    @functools.cached_property
    def _setup(self) -> Setup:
        return Setup(self._git, self._top)

    @property
    def _checkout(self) -> Checkout:
        return self._setup.checkout

    def obstacle(self) -> Defer | GoStale | None:
        """Lock the worktree, fetch the commits that it starts from, and say what keeps the step from using them."""
        machine, _, step, _, held = self._ready
        held.take(folders.lock_of(self._git, self._top.name))
        if step.work.is_handed_off:
            return None
        if self._branches.remote and not held.probing:
            machine.boards.require_answer(self._git)
            self._branches.fetch()
        return next(filter(None, map(self._obstacle_from, self._sources)), None)

    def running_here(self, command: RunCommand) -> RunCommand:
        """Return the command as it runs in the worktree, after the step's `setup`."""
        return command._replace(
            directory=self.directory,
            variables={**command.variables, "KARR_CHECKOUT": str(self._git.directory)},
            preamble=setup.PREAMBLE if self._ready.step.setup else "",
        )

    def setup_failure(self, ended: Exit) -> Outcome | None:
        """Return the outcome of an attempt whose `setup` has failed, so that its command never began."""
        if not (self._ready.step.setup and self._top.exists() and self._setup.has_failed):
            return None
        return Outcome("errored", f"its setup failed with {ended.detail}", Result(outcome="setup"))

    def _obstacle_from(self, source: Step) -> Defer | GoStale | None:
        if not (commit := code_sources.commit_of(source)):
            return left_uncommitted(source)
        if source.worktree and self._branches.remote and self._ready.locks.probing:
            return None  # Nothing has been fetched.
        if source.worktree and (branch := source.work.branch):
            if self._branches.is_withdrawn(commit, branch):
                return GoStale(f"the branch {branch} was deleted or rewritten, and lacks the work of step {source.id}")
            return None
        if not self._commits.has(commit):
            return Defer(f"{self._ready.directory} lacks the commit {commit[:12]} of step {source.id}", "skipped")
        return None

    def _commits_of_sources(self) -> dict[str, str]:
        """Return the commit of each earlier step. The default branch stands in for one that was squashed."""
        commits = {f"step {source.id}": str(code_sources.commit_of(source)) for source in self._sources}
        return {
            label: commit if self._commits.has(commit) else self._branches.existing_default()
            for label, commit in commits.items()
        }

    def _build_on(self, wanted: Mapping[str, str], branch: str | None) -> None:
        """Make the worktree unless it is there, merge the `wanted` commits, and get it ready for a command."""
        if not self._top.exists():
            start = next(iter(wanted.values()), None) or self._branches.existing_default()
            self._repository.add_worktree(self._top, start, branch)
        for label, commit in wanted.items():
            if conflicts := self._checkout.merge(commit, f"Merge the work of {label}"):
                others = listed(other for other in wanted if other != label) or self._branch
                raise KarrError(f"the commits of {label} conflict with those of {others}, in {listed(conflicts)}")
        self._submodules.check_out()
        if text := self._ready.step.setup:
            self._setup.install(text, child.interpreter(text, is_script=has_lines(text)))
        self._start = self._checkout.commit_of()

    def _changes(self) -> set[str]:
        """Return the uncommitted changes, less those of the setup."""
        return set(self._checkout.changes()) - self._setup.changed()

    def _left_in_submodules(self) -> str | None:
        """Say what a push of the branch would leave behind in submodules, if anything."""
        if paths := self._submodules.with_work():
            return f"the work in the submodule {listed(paths)} would not be delivered: it is not committed and pushed"
        return None

    def _remove(self) -> bool:
        vars(self).pop("_setup", None)
        return self._repository.remove_worktree(self._top)


class ShellWorktree(Worktree):
    """The worktree of a shell step. It is new for each attempt, and has a detached HEAD."""

    def enter(self) -> None:
        """Make the worktree, with the commits that it must build on."""
        self._remove()
        try:
            self._build_on(self._commits_of_sources(), None)
        except KarrError:
            self._remove()
            raise
        self._checkout.mark_start()

    def remove_if_untouched(self) -> bool:
        """Remove the worktree if it is just as its command found it, so that it has nothing to show; and say if so."""
        try:
            if self._checkout.commit_of() != self._start or self._checkout.changes(ignored=True):
                return False
        except KarrError:
            return False
        return self._remove()

    def deliver(self) -> Work:
        """Push the command's commits, or raise; and only then remove the worktree."""
        if not (self._top.exists() and (commit := self._checkout.commit_of())):
            raise KarrError(f"the branch {self._branch} is gone")
        inherited = next((source for source in self._sources if code_sources.commit_of(source) == commit), None)
        if inherited or (commit == self._start and not self._sources):
            branch = inherited.work.branch if inherited else None  # There is no new commit to push.
        elif commit != self._start and (left := self._left_in_submodules()):
            raise KarrError(left)
        else:
            self._branches.push(commit, branch := self._branch)
        self._remove()
        return Work(branch=branch, commit=commit)


def outputs_of(work: Work) -> dict[str, str]:
    """Return the outputs that tell later steps where a step's code is."""
    return {key: value for key, value in (("branch", work.branch), ("commit", work.commit)) if value}
