"""Joins what the hub knows of a card's runs to what its repository shows, for a person who reviews it."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..board.card import number_of
from ..errors import GitError, KarrError, Warn
from ..hub.hub import Hub
from ..model.card_names import card_item, card_of, short_card
from ..model.step import Step
from . import card_runs
from .card_runs import CardRuns
from .projects import Project, Projects


class NamedCard(NamedTuple):
    """A card that a person has named."""

    project: Project
    number: int

    def __str__(self) -> str:
        return card_item(self.project.name, str(self.number))


class Desk:
    """What a review works with: the repositories here, and the hub if there is one. Each is pulled on first use."""

    def __init__(self, projects: Projects, open_hub: Callable[[], Hub], warn: Warn, *, pulls: bool = True) -> None:
        self.projects, self.warn = projects, warn
        self._open_hub, self._pulls = open_hub, pulls
        self._looked_at: set[Project] = set()
        self._of_steps: dict[tuple[str, str | None], Project | None] = {}

    @functools.cached_property
    def hub(self) -> Hub | None:
        """The hub, which a review can do without."""
        try:
            hub = self._open_hub()
        except KarrError:
            return None
        self._pull(hub.pull)
        hub.reload()
        return hub

    def look_at(self, project: Project) -> Project:
        """Refresh a repository once, for reading. An unreachable remote only causes a warning."""
        if project not in self._looked_at:
            self._looked_at.add(project)
            for fetch in project.fetches():
                self._pull(fetch)
        return project

    def refresh(self, project: Project) -> None:
        """Refresh a repository before changing it, or raise. Reading it then costs no further fetch."""
        project.refresh()
        self._looked_at.add(project)

    def pull_boards(self, steps: Sequence[Step]) -> None:
        """Refresh every repository here, and those of these ticket steps. Raises the first failure after trying all."""
        tried, failures = set(), []
        for project in filter(None, itertools.chain(self.projects.all(), map(self.project_of, steps))):
            if project not in tried:
                tried.add(project)
                try:
                    for fetch in project.fetches():
                        fetch()
                except GitError as error:
                    failures.append(error)
        if failures:
            raise failures[0]

    def card(self, name: str) -> NamedCard:
        """Return the card that `REPO#NUMBER`, or a number within this repository, stands for; or raise."""
        if found := self.find(name):
            return found
        repo, number = card_of(name)
        raise KarrError(f"there is no repository {repo} here; in a clone of it, name the card as {number}")

    def find(self, name: str) -> NamedCard | None:
        """Return the same, or None if this machine lacks the card's repository."""
        repo, number = card_of(name)
        card = number_of(number)
        if not repo:
            return NamedCard(self.projects.here(), card)
        if project := self.projects.named(repo):
            return NamedCard(project, card)
        steps = [
            runs.step for item, runs in self.all_runs.items() if repo in (runs.step.repo, card_of(short_card(item))[0])
        ]
        if len(fitting := set(filter(None, map(self.project_of, steps)))) > 1:
            raise KarrError(f"the name {repo} fits {' and '.join(sorted(str(p.git.directory) for p in fitting))}")
        return NamedCard(fitting.pop(), card) if fitting else None

    def project_of(self, step: Step) -> Project | None:
        """Return the clone here that has a ticket step's board, if there is one."""
        if (key := (step.repo, step.work.board)) not in self._of_steps:
            self._of_steps[key] = self._find_project(*key)
        return self._of_steps[key]

    @functools.cached_property
    def all_runs(self) -> dict[str, CardRuns]:
        """The runs on every card that the hub's history still has."""
        return card_runs.by_card([chain.read() for chain in self._chains], 0)

    def runs_of(self, card: NamedCard) -> CardRuns | None:
        """Return the runs on a card, under whatever names its repository has had in chains."""
        return self._among(self.all_runs, card)

    def last_runs_of(self, card: NamedCard) -> CardRuns | None:
        """Return only those of the newest chain that has worked the card. No older chain's steps are read."""
        found = (self._among(card_runs.by_card([chain.read()], 0), card) for chain in reversed(self._chains))
        return next(filter(None, found), None)

    def step_at_work(self, card: NamedCard) -> Step | None:
        """Pull the hub, and return the step that runs on the card now or has yet to check and push its work."""
        was_open = "hub" in vars(self)  # Opening it pulls as well.
        if not self.hub:
            return None
        if was_open:
            self._pull(self.hub.pull)
        for chain in self.hub.live_chains():
            for step in chain.having("running", "pending"):
                is_at_work = step.traits.works_card and card_runs.is_under_way(chain, step) and not step.work.suspended
                if is_at_work and step.ticket == str(card.number) and self._is_on(step, card.project):
                    return step
        return None

    @functools.cached_property
    def _chains(self) -> list[card_runs.ListedChain]:
        return card_runs.chains_since(self.hub, 0) if self.hub else []

    def _among(self, by_card: Mapping[str, CardRuns], card: NamedCard) -> CardRuns | None:
        on_number = (runs for runs in by_card.values() if runs.step.ticket == str(card.number))
        return joined([runs for runs in on_number if self._is_on(runs.step, card.project)])

    def _is_on(self, step: Step, project: Project) -> bool:
        if step.work.board and (board_id := self.look_at(project).board.id):
            return step.work.board == board_id
        return self.project_of(step) is project

    def _find_project(self, repo: str, board_id: str | None) -> Project | None:
        by_name = None
        with contextlib.suppress(KarrError):
            if board_id and self.look_at(self.projects.here()).board.id == board_id:
                return self.projects.here()
        with contextlib.suppress(KarrError):
            hub = self.hub
            by_name = self.projects.at(hub.directory / repo) if hub and repo[:1] == "." else self.projects.named(repo)
        if by_name and (not board_id or self.look_at(by_name).board.id in (None, board_id)):
            return by_name
        return (
            next((p for p in self.projects.all() if self.look_at(p).board.id == board_id), None) if board_id else None
        )

    def _pull(self, pull: Callable[[], object]) -> None:
        try:
            if self._pulls:
                pull()
        except GitError as error:
            self.warn(f"{error}; showing this clone's view, which may be old")


def joined(parts: Sequence[CardRuns]) -> CardRuns | None:
    """Return the runs of one card under several names as one, with the newest step."""
    ordered = sorted(parts, key=lambda part: card_runs.oldest_first(part.chain))
    return ordered[-1]._replace(runs=[run for part in ordered for run in part.runs]) if ordered else None
