"""This machine as a place to run steps: its hub, directories, boards and trust."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from ..board.board import Board
from ..board.links import Link
from ..errors import InvalidDocument, KarrError
from ..git.repository import Git, NotARepository
from ..hub.hub import Hub
from ..machine import agents, child, trust
from ..machine.config import Config, host_name
from ..model.chain import Chain

_OPEN_BOARDS = 16


def find_hub(given: str | os.PathLike[str] | None, config: Config) -> Git:
    named = given or os.environ.get("KARR_HUB") or (config.get("hub") and config.resolve(config.get("hub")))
    try:
        return Git(named or ".")
    except NotARepository as error:
        hint = "" if named else ". Stand in the hub, or give --hub, $KARR_HUB, or hub: in the config"
        raise KarrError(f"no hub: {error}{hint}") from None


class Boards:
    """The boards that this process has opened, each with plumbing of its own."""

    def __init__(self, config: Config, home: Board) -> None:
        self._config = config
        self._home = home
        self._open: dict[tuple[Path, bool], Board | None] = {}

    def at(self, directory: Path, *, ask_again: bool = False) -> Board | None:
        """The board of the repository that holds `directory`, though it may have no config; else None."""
        if directory == self._home.git.directory:
            return self._home
        key = directory, os.path.exists(directory / ".git")  # A step may have made it a repository.
        if key not in self._open or (ask_again and not self._open[key]):
            self._open[key] = None
            with contextlib.suppress(NotARepository):
                self._open[key] = Board(Git(directory), self._home.warn)
            for idle in [board for board in self._open.values() if board][:-_OPEN_BOARDS]:
                idle.git.close()
        return self._open[key]

    def link_state(self, link: Link) -> str:
        """The far card as this machine has it; nothing is fetched."""
        places = self._config.directories_named(link.board)
        if len(places) != 1:
            return "unknown-board"
        try:
            board = self.at(places[0])
            config = board.config() if board else None
        except KarrError as error:
            self._home.warn(str(error))
            return "no-board"
        if not board or not config or board.git.directory != places[0]:  # Not that of a repository around it.
            return "no-board"
        try:
            card = board.card(link.card)
        except InvalidDocument as error:
            self._home.warn(f"unreadable card in {places[0]}: {error.problems[0]}")
            return "missing"
        return "missing" if not card else "settled" if card.status in config.terminal else "open"

    def hurry(self, seconds: float) -> None:
        for board in filter(None, list(self._open.values())):
            board.git.hurry(seconds)

    def close(self) -> None:
        for board in filter(None, self._open.values()):
            board.git.close()
        self._open.clear()


class Site:
    def __init__(self, hub: Hub, config: Config, command: str | None = None) -> None:
        self.hub = hub
        self.config = config
        self.command = command
        """Works every card, in place of the configured agents."""
        self.warn = hub.warn
        self.state = hub.git.state_directory
        self.boards = Boards(config, Board(hub.git, hub.warn))
        self.pulled: set[Path] = set()
        self.unreachable: dict[Path, str] = {}
        self._trust: dict[str, tuple[Any, str | None]] = {}
        self._remembered: set[str | None] = set()

    @functools.cached_property
    def agents(self) -> agents.Roster:
        roster = agents.roster(self.config)
        for warning in roster.warnings:
            self.warn(warning)
        return roster

    @functools.cached_property
    def environment(self) -> dict[str, str]:
        """What every command starts from."""
        config = str(self.config.path) if self.config.exists else ""
        return child.inherited_environment() | {"KARR_HUB": str(self.hub.git.directory), "KARR_CONFIG": config}

    def claim(self, token: str) -> dict[str, Any]:
        return {"token": token, "host": host_name(), "pid": os.getpid(), "lease": self.config.lease, "beat": 0}

    def directory(self, repo: str) -> Path:
        """Where `repo` is on this machine; KarrError if it is not here."""
        bare = "/" not in repo and repo not in (".", "..") and not repo.startswith("~")
        places = self.config.directories_named(repo) if bare else []
        if len(places) > 1:
            raise KarrError(f"the name {repo} fits {' and '.join(map(str, places))}")
        path = places[0] if places else self.hub.git.directory / os.path.expanduser(repo)
        if not os.path.isdir(path):
            raise KarrError(f"{repo} is not a directory on {host_name()}")
        return path if repo == "." else path.resolve()

    def distrust(self, chain: Chain) -> str | None:
        """Why this machine's `trust` rules the chain out."""
        signers = self.config.allowed_signers
        if signers is None or not chain.header:
            return None
        version = self.hub.stored(chain.name).plan_version, chain.header.get("signature"), chain.header.get("sequence")
        if self._trust.get(chain.name, (None,))[0] != version:
            self._trust[chain.name] = version, trust.refusal(chain, signers, self.state)
        return self._trust[chain.name][1]

    def about_to_run(self, chain: Chain) -> None:
        if self.config.allowed_signers and chain.id not in self._remembered:
            trust.remember(chain, self.state)
            self._remembered.add(chain.id)

    def forget(self) -> None:
        """Between ticks."""
        self.boards.close()
        self.pulled.clear()
        self.unreachable.clear()
        self._trust.clear()
