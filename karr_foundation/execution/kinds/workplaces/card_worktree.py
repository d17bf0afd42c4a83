"""The worktree in which agents work one card, on that card's branch."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....board import review
from ....board.board import Board
from ....board.card import Card
from ....errors import KarrError, RemoteError
from ....git import branches
from ....local import state
from ....model.record import replace
from ....model.words import listed
from ....model.work import Conflict, Diffstat, Work
from ..decisions import Defer, GoStale, ReadyStep
from .checkout import MOST_COMMITS, here, protected_patterns
from .flaws import Flaw, Inspection
from .worktree import Worktree

_DEFAULT = "the default branch"


class CardWorktree(Worktree):
    """Keeps a card's work between its runs for as long as the remote lacks some of it, and no longer."""

    def __init__(self, ready: ReadyStep, board: Board, card: Card) -> None:
        super().__init__(ready, board.git)
        self._card, self._ref = card, f"refs/heads/{self._branch}"
        self._dependency_ids = review.dependencies(card, board.git.directory.name)
        self._dependencies = list(map(branches.of_card, self._dependency_ids))
        self._has_looked_since_its_command = False

    @functools.cached_property
    def conflicts(self) -> list[Conflict]:
        """What the card's branch must have and no longer merges with. The agent is told, and must resolve it."""
        if self._ready.locks.probing or self._ready.step.work.is_handed_off:
            return []
        if own := self._own_tip or self._pushed:
            others = {**self._earlier_work(), _DEFAULT: self._branches.default or own}
        else:
            own, others = (
                next(iter(self._wanted.values()), ""),
                {k: v for k, v in self._wanted.items() if k == _DEFAULT},
            )
        merges = ((label, commit, self._commits.merge(own, commit)) for label, commit in others.items())
        return [Conflict(label, commit, merge.conflicts) for label, commit, merge in merges if merge.conflicts]

    @property
    def built_on(self) -> dict[str, str]:
        """The unmerged commits of other cards that the branch holds after `enter`, each with its card's number."""
        of_cards = {self._branches.unmerged(branches.of_card(id)): id for id in self._dependency_ids}
        of_steps = {step.work.commit: step.ticket for step in self._sources if step.traits.works_card and step.worktree}
        known = review.built_on(self._card) | {commit: id for commit, id in (of_steps | of_cards).items() if commit}
        start = str(self._start)
        return {
            c: id
            for c, id in known.items()
            if id != str(self._card.id) and self._commits.contains(start, c) and not self._branches.has_landed(c)
        }

    def obstacle(self) -> Defer | GoStale | None:
        """Also keep an agent from going on with a branch that rests on another card's rejected work."""
        if obstacle := super().obstacle():
            return obstacle
        is_fetched = not (self._ready.locks.probing or self._ready.step.work.is_handed_off)
        if (
            is_fetched
            and self._pushed
            and (other := self._branches.withdrawn_in(self._pushed, review.built_on(self._card)))
        ):
            return GoStale(
                f"its branch holds work that card {other} has lost; `reject {self._card.id} --again` starts over"
            )
        return None

    def claimed(self, work: Work) -> Work:
        """Return what a claim stores of the work here."""
        return replace(work, where=here(self._ready), branch=self._branch)

    def enter(self) -> None:
        """Make the worktree, unless an earlier run has left it, and merge the commits that it must build on."""
        is_handed_off = self._ready.step.work.is_handed_off
        left_to_agent = {conflict.commit for conflict in self.conflicts}
        wanted = {} if is_handed_off else {k: v for k, v in self._wanted.items() if v not in left_to_agent}
        if self._top.exists() and self._setup.has_failed:
            self._setup.restore("HEAD")
        elif self._top.exists() and not is_handed_off:
            self._gather()
        if not (is_handed_off or self._own_tip):
            self._set_aside()
        is_new = not self._top.exists()
        try:
            self._build_on(wanted, self._branch)
        except KarrError:
            if is_new and not self._own_tip:
                self._discard()
            raise
        with state.editing(self._notes_path) as notes:
            users = self._git.list_refs("refs/heads/")
            tips = [tip for ref, tip in users.items() if not ref.startswith(f"refs/heads/{branches.PREFIX}")]
            strays = self._branches.kept(self._branch)  # An earlier agent has made those branches.
            notes.setdefault("users_branches", [tip for tip in tips if tip not in strays])
            notes.setdefault("rejected", self._card.text(review.REJECTED))
            if not is_handed_off:
                notes["pushed"] = self._pushed

    def has_changed(self) -> bool:
        """Say whether the run that has just ended has changed any code."""
        return self._top.exists() and (self._checkout.commit_of() != self._start or bool(self._changes()))

    def after_agent(self, work: Work) -> tuple[Work, list[str]]:
        """Commit what an agent has left to its card's branch. Returns the updated work, and this run's commits."""
        with contextlib.suppress(RemoteError):  # The push will tell of an outage.
            self._look_again()
        commits = self._gather() if self._top.exists() else []
        commit = self._repository.commit_of(self._ref) or self._pushed
        diffstat = Diffstat.of_files(self._commits.change(commit, self._bases(commit)).files) if commit else Diffstat()
        return replace(work, branch=self._branch, commit=commit, diffstat=diffstat), commits

    def flaw(self, work: Work) -> Flaw | None:
        """Say what is wrong with the work that an agent has handed off, before any check runs."""
        if not (commit := work.commit):
            return None
        bases, sent_back = self._bases(commit), review.Mark.on(self._card, review.SENT_BACK).commit
        change = self._commits.change(commit, bases)
        was_sent_back = bool(sent_back) and self._commits.contains(commit, sent_back)
        has_work = bool(change.files and self._commits.paths_changed(commit, bases))
        is_new = not was_sent_back or bool(self._commits.paths_changed(commit, [sent_back, *bases]))
        found = Inspection(
            branch=self._branch,
            undeliverable=self._why_undeliverable(commit),
            protected=self._commits.matching(change, commit, protected_patterns(self._ready, self._git)),
            conflicts=[old for old in self.conflicts if self._commits.merge(commit, old.commit).conflicts],
            marked=self._commits.with_conflict_markers(commit, bases),
            has_work=has_work,
            has_answered_review=is_new,
            strays=() if has_work and is_new else self._keep_strays(commit),
        )
        return found.flaw(may_be_empty=bool(self._ready.step.allow_empty) or review.NO_CODE in self._card.tags)

    def after_check(self, work: Work) -> None:
        """Drop what the check has written. All of the agent's work was committed before it."""
        self._setup.restore(str(work.commit))
        self._submodules.restore()

    def deliver(self, work: Work) -> Work:
        """Push the branch, or raise; and only then remove the worktree, and this clone's copy of the branch."""
        if not (commit := work.commit):
            raise KarrError(f"the branch {self._branch} is gone")
        self._look_again()
        if self._top.exists() and self._is_withdrawn():
            raise KarrError("it was deleted or rewritten on the remote in the meantime")
        if why := self._why_undeliverable(commit):
            raise KarrError(why)
        is_empty = not self._pushed and any(self._commits.contains(base, commit) for base in self._bases(commit))
        if is_empty:
            self._keep_strays(commit)
        elif self._branches.remote and not self._is_pushed(commit):
            self._branches.push(commit, self._branch)
        if self._top.exists() and (self._changes() or self._checkout.commit_of() != commit):
            self._ready.machine.warn(f"the worktree {self._top} is kept, since git finds changes in it")
        elif self._branches.remote or is_empty:
            self._discard()
        else:
            self._remove()
        return replace(work, where=None, branch=None if is_empty else self._branch)

    @property
    def _pushed(self) -> str | None:
        return self._branches.tips.get(self._branch) if self._branches.remote else None

    def _is_pushed(self, commit: str) -> bool:
        return bool(self._pushed and self._commits.contains(self._pushed, commit))

    @property
    def _notes_path(self) -> Path:
        return self._checkout.git_directory() / "karr-chain.json"

    def _notes(self) -> Mapping[str, Any]:
        """Return what `enter` has noted of the branches and the card that the worktree's work rests on."""
        return state.read(self._notes_path) if self._top.exists() else {}

    @functools.cached_property
    def _own_tip(self) -> str | None:
        """The commit of this clone's copy of the branch before the run, if that copy is to be built on."""
        counts = not self._is_withdrawn() if self._top.exists() else not self._branches.remote
        return self._repository.commit_of(self._ref) if counts else None

    def _is_withdrawn(self) -> bool:
        """Say whether the card was rejected, or its branch deleted or rewritten, since the worktree's work began."""
        notes, rejected = self._notes(), self._card.text(review.REJECTED)
        basis = notes.get("pushed")
        is_gone = basis and not self._is_pushed(basis)
        return bool(is_gone) or notes.get("rejected", rejected) != rejected

    def _earlier_work(self) -> dict[str, str]:
        """Return the unmerged commits of the steps before this one and of the cards that this one depends on."""
        of_steps = {
            label: tip for label, tip in self._commits_of_sources().items() if not self._branches.has_landed(tip)
        }
        of_cards = {name: tip for name in self._dependencies if (tip := self._branches.unmerged(name))}
        return of_steps | {name: tip for name, tip in of_cards.items() if tip not in of_steps.values()}

    @functools.cached_property
    def _wanted(self) -> dict[str, str]:
        """The commits that the run builds on, by what to call them. A new branch starts at the first."""
        wanted = {f"{self._branch} on the remote": self._pushed} if self._pushed else {}
        own = self._own_tip or self._pushed
        if own:
            needs_default = bool(self._card.text(review.SENT_BACK)) or self._branches.has_landed(own)
        else:
            landed_sources = map(self._branches.has_landed, self._commits_of_sources().values())
            needs_default = any(landed_sources) or not all(map(self._branches.unmerged, self._dependencies))
        default = {_DEFAULT: self._branches.default} if needs_default and self._branches.default else {}
        return wanted | self._earlier_work() | default

    def _bases(self, commit: str) -> list[str]:
        return self._branches.bases(commit, [*self._commits_of_sources().values(), *self._tips_of_dependencies()])

    def _tips_of_dependencies(self) -> list[str]:
        return list(filter(None, map(self._branches.tips.get, self._dependencies)))

    def _look_again(self) -> None:
        if not self._has_looked_since_its_command:
            self._branches.fetch()
            self._has_looked_since_its_command = True

    def _why_undeliverable(self, commit: str) -> str | None:
        """Say why a push of the commit would deliver less than was checked, or more than it may."""
        if not self._top.exists():
            return None
        earlier = [*self._bases(commit), *filter(None, [self._pushed])]
        if made := self._setup.made():
            copies, contents = self._commits.new_objects(commit, earlier), self._setup.contents()
            named = made.intersection(self._commits.paths_changed(commit, earlier))
            if committed := sorted(named | {copies[oid] for oid in contents & copies.keys()}):
                return f"a commit holds {listed(committed)}, which its setup made"
        if self._branches.remote:
            known = [*self._branches.public(), *earlier]
            users = [*self._notes().get("users_branches", ()), self._repository.commit_of()]
            private = self._commits.authorships(known, [tip for tip in users if tip and self._commits.has(tip)])
            for taken in private.keys() & self._commits.authorships(known, [commit]).keys() if private else ():
                return f"it holds the unpushed commit {private[taken][:12]} of a branch in {self._git.directory}"
        return self._left_in_submodules()

    def _keep_strays(self, commit: str) -> list[str]:
        """Give a ref to the work that the agent has left off its branch, and return those commits."""
        if not self._top.exists():
            return []
        known = [commit, *self._branches.public(), *self._bases(commit), *self._notes().get("users_branches", ())]
        strays: list[str] = []
        for visited in self._checkout.visited():
            if self._commits.between([*known, *strays], [visited]):
                strays.append(visited)
        strays += self._checkout.stashed(self._branch)
        for stray in strays:
            self._branches.keep(stray, self._branch)
        return strays

    def _set_aside(self) -> None:
        """Drop this clone's outdated copy of the branch. Commits that no branch has are kept under another ref."""
        if self._top.exists() and (left := self._left_in_submodules()):
            raise KarrError(f"{self._top} is out of date, but {left}; save that, and delete the folder")
        own = self._repository.commit_of(self._ref)
        if own and not (self._branches.has_landed(own) or self._is_pushed(own)):
            kept = self._branches.keep(own, self._branch)
            self._ready.machine.warn(f"the remote lacks this clone's {self._branch}, which is set aside as {kept}")
        if own or self._top.exists():
            self._discard()

    def _discard(self) -> None:
        self._remove()
        self._branches.drop_own_copy(self._branch)

    def _gather(self) -> list[str]:
        """Put all that an agent has left onto the card's branch, even if it has rewritten or left that branch.

        Returns the commits that it has made since `enter`.
        """
        checkout, message = self._checkout, "Keep the branch's earlier history"
        checkout.detach()  # The agent may have switched to a branch of the user's.
        self._submodules.check_out()  # Or a submodule that a merge has moved would be committed back.
        checkout.commit_all(f"Keep what the agent left uncommitted on card {self._card.id}", self._setup.changed())
        others = [*self._branches.public(), *self._tips_of_dependencies()]
        commits = checkout.commits_since(self._start, others, MOST_COMMITS) if self._start else []
        tip = checkout.commit_of(self._ref)
        if tip and not checkout.descends_from(tip) and checkout.merge(tip, message):
            checkout.merge(tip, message, keep_ours=True)
        if self._start and not checkout.descends_from(self._start):
            # The push must be a fast-forward. But an agent may drop unpushed commits that could never be delivered.
            earlier = self._pushed if self._why_undeliverable(self._start) else self._start
            if earlier:
                checkout.merge(earlier, message, keep_ours=True)
        checkout.set_branch(self._branch)
        return commits
