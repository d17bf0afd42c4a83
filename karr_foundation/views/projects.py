"""Finds the repository that a card's name means in this clone, and says how the card's work stands there."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..board import review
from ..board.board import Board
from ..board.card import Card
from ..errors import KarrError, Warn
from ..git import branches
from ..git.branches import Branches
from ..git.commits import Change
from ..git.repository import Git
from ..machine import workdir
from ..machine.config import Config


class Standing(NamedTuple):
    """One card as its board and its branch show it."""

    card: Card
    tip: str | None
    """The commit of its branch, if it has one."""
    is_merged: bool
    is_handed_off: bool
    is_finished: bool

    @property
    def awaits_review(self) -> bool:
        """Whether a person has yet to look at its work. Finishing a card does not merge its branch."""
        return self.is_handed_off and not self.is_merged and (bool(self.tip) or not self.is_finished)


class Project:
    """One repository, with its board and the branches of its cards."""

    def __init__(self, git: Git, warn: Warn) -> None:
        self.git, self.board, self.branches = git, Board(git, warn), Branches(git)
        self.name = git.directory.name

    def refresh(self) -> None:
        """Pull the board, and then fetch the branches."""
        self.board.pull()
        self.branches.fetch()

    def fetches(self) -> Iterator[Callable[[], None]]:
        """Yield what a reader must run, in order. The branches matter only if there then is a board."""
        yield self.board.pull
        if self.board.config():
            yield self.branches.fetch

    def is_called(self, name: str) -> bool:
        """Say whether the name is that of the repository's folder, of its remote or of its board."""
        url = self.git.config.get("remote.origin.url", "").rstrip("/").removesuffix(".git").replace(":", "/")
        config = self.board.config()
        return name in (self.name, url.rpartition("/")[2], config and config.section("board").get("name"))

    def standing(self, card: Card, delivered: str | None = None) -> Standing:
        """Say how a card stands. `delivered` is the commit that a step has pushed, in case its branch is gone."""
        config = self.board.existing_config()
        tip = self.branches.tips.get(branches.of_card(card.id))
        is_merged = bool((commit := tip or delivered) and self.branches.has_landed(commit))
        if is_merged and tip and delivered and card.status not in config.terminal:
            is_merged = self.branches.has_landed(delivered)  # The branch may only have been reset.
        return Standing(card, tip, is_merged, review.is_handed_off(card, config), card.status in config.terminal)

    def bases(self, card: Card, tip: str) -> list[str]:
        """Return the commits that a card's branch builds on, and that are not its own work."""
        others = (self.branches.tips.get(branches.of_card(id)) for id in review.dependencies(card, self.name))
        return self.branches.bases(tip, list(filter(None, others)))

    def change(self, card: Card, tip: str) -> Change:
        return self.branches.commits.change(tip, self.bases(card, tip))


class Projects:
    """The repositories within reach of a command: the one that it stands in, and those of the config."""

    def __init__(self, config: Config, here: Path, warn: Warn) -> None:
        self._config, self._here, self._warn = config, here, warn
        self._open: dict[Path, Project] = {}

    def at(self, directory: Path) -> Project:
        """Return the repository around a directory, or raise if there is none."""
        if directory not in self._open:
            git = Git(directory, named=directory != self._here)
            self._open[directory] = self._open.setdefault(git.directory, Project(git, self._warn))
        return self._open[directory]

    def here(self) -> Project:
        return self.at(self._here)

    def settings_folder(self, project: Project) -> Path:
        """Return the nearest folder with a `.karr` at or above the one that we stand in, or else the project's top."""
        inside = (
            folder for folder in (self._here, *self._here.parents) if folder.is_relative_to(project.git.directory)
        )
        return next(filter(workdir.has_settings, inside), project.git.directory)

    def all(self) -> Iterator[Project]:
        """Yield each repository that has a board, or may have one on its remote."""
        seen = set()
        for directory in (self._here, *self._config.repositories()):
            with contextlib.suppress(KarrError):
                if (project := self.at(directory)) not in seen and (
                    project.board.config() or project.board.is_unfetched
                ):
                    seen.add(project)
                    yield project

    def named(self, repo: str) -> Project | None:
        """Return the repository that a name or a path means here, if there is one."""
        if "/" not in repo and (directory := self._config.directory_named(repo)):
            return self.at(directory)
        with contextlib.suppress(KarrError):
            if "/" not in repo and self.here().is_called(repo):
                return self.here()
        path = self._here / os.path.expanduser(repo)
        # A mere folder of the repository that we stand in must not lend its name to that repository's cards.
        is_meant = path.is_dir() and ("/" in repo or repo == "." or (path / ".git").exists())
        return self.at(path.resolve()) if is_meant else None

    def close(self) -> None:
        for project in self._open.values():
            project.git.close()
