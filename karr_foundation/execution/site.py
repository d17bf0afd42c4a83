"""This machine as a place to run steps: its hub, directories, boards and trust."""

import functools
import os
from pathlib import Path
from typing import Any

from ..board.board import Board
from ..errors import KarrError
from ..git.repository import Git, NotARepository
from ..hub.hub import Hub
from ..machine import agents, child, trust
from ..machine.config import Config, host_name
from ..model.chain import Chain
from .boards import Boards


def find_hub(given: str | os.PathLike[str] | None, config: Config) -> Git:
    named = given or os.environ.get("KARR_HUB") or (config.get("hub") and config.resolve(config.get("hub")))
    try:
        return Git(named or ".")
    except NotARepository as error:
        hint = "" if named else ". Stand in the hub, or give --hub, $KARR_HUB, or hub: in the config"
        raise KarrError(f"no hub: {error}{hint}") from None


class Site:
    def __init__(self, hub: Hub, config: Config, command: str | None = None) -> None:
        self.hub = hub
        self.config = config
        self.command = command
        """Works every card, in place of the configured agents."""
        self.warn = hub.warn
        self.state = hub.git.state_directory
        self.boards = Boards(config, Board(hub.git, hub.warn))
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
        self._trust.clear()
