"""The boards that a tick reads, and when they are pulled and pushed."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InvalidDocument, KarrError, RemoteError, Warn
from ..git.repository import Git, NotARepository
from ..local import state
from ..machine.config import Config
from .remote_watch import NoAnswerYet

if TYPE_CHECKING:
    from ..board.board import Board
    from ..board.links import Link

_OPEN_BOARDS = 16
_RECENT = 30  # Seconds for which a pull stays fresh, for a step that only checks whether the board is disabled.


class OpenBoards:
    """Caches the boards that one tick or command has opened, each with its own git processes."""

    def __init__(self, config: Config, home: Git, warn: Warn, *, offline: bool = False) -> None:
        """`home` is a repository that is open already. Its board reuses that repository's git processes.

        Boards that are `offline` are read as this machine has them, and are neither pulled nor pushed.
        """
        self.config = config
        self._offline = offline
        self._home, self._warn = home, warn
        self._open: dict[tuple[Path, bool], Board | None] = {}
        self._pulled_at: dict[Path, float] = {}
        self._unpushed = home.state_directory / "boards.json"
        self.unreachable: dict[Path, str] = {}
        """The error for each board that could not be pulled. Such a board is not tried again in this tick."""
        self.require_answer: Callable[[Git], None] = lambda git: None
        """Raises if a fetch from that repository's remote might hang. Only a worker cannot afford to find out."""

    def at(self, directory: Path, *, ask_again: bool = False) -> Board | None:
        """Return the board, configured or not, of the repository around `directory`; or None outside a repository."""
        if directory == self._home.directory:
            return self._home_board
        key = directory, os.path.exists(directory / ".git")  # A step may have made it a repository.
        if key not in self._open or (ask_again and not self._open[key]):
            self._open[key] = None
            with contextlib.suppress(NotARepository):
                self._open[key] = self._board_in(Git(directory, named=False))
            for idle in [board for board in self._open.values() if board][:-_OPEN_BOARDS]:
                idle.git.close()
        return self._open[key]

    def refresh(self, board: Board, *, needed: bool) -> None:
        """Pull a board. If its cards are `needed`, a failure raises; if not, it is pulled rarely and may fail."""
        if self._offline:
            board.refs.catch_up()
            return
        root, now = board.git.directory, time.monotonic()
        old = now - self._pulled_at.get(root, -math.inf) > _RECENT
        if root not in self.unreachable and (needed or (old and board.refs.remote and board.config())):
            try:
                self.require_answer(board.git)
                if root not in self._pulled_at or board.refs.behind():
                    board.pull()
                self._pulled_at[root] = now
            except RemoteError as error:
                self.unreachable[root] = str(error)
            except NoAnswerYet:
                if needed:
                    raise
        if needed and root in self.unreachable:
            raise KarrError(f"its board cannot be pulled: {self.unreachable[root]}")

    def publish(self, directory: Path, *, is_retry: bool = False) -> str | None:
        """Push what was changed on a board, or say why that failed. `publish_pending` then tries in later ticks."""
        failure = None
        try:
            if board := self.at(directory):
                if is_retry:
                    self.require_answer(board.git)
                board.sync()
        except KarrError as error:
            failure = str(error)
            self._warn(f"the board in {directory} is not pushed yet: {error}")
        with contextlib.suppress(OSError), state.editing(self._unpushed) as unpushed:
            if failure:
                unpushed[str(directory)] = failure
            else:
                unpushed.pop(str(directory), None)
        return failure

    def publish_pending(self) -> None:
        """Push the boards whose last push has failed."""
        for directory in () if self._offline else state.read(self._unpushed):
            self.publish(Path(directory), is_retry=True)

    def link_state(self, link: Link) -> str:
        """Return the state of the card that a link points at, as this machine has it. Nothing is fetched."""
        directories = self.config.directories_named(link.board)
        if len(directories) != 1:
            return "unknown-board"
        try:
            board = self.at(directories[0])
            config = board.config() if board else None
        except KarrError as error:
            self._warn(str(error))
            return "no-board"
        if not board or not config or board.git.directory != directories[0]:  # Ignore an enclosing repository.
            return "no-board"
        try:
            card = board.card(link.card)
        except InvalidDocument as error:
            self._warn(f"unreadable card in {directories[0]}: {error.problems[0]}")
            return "missing"
        return "missing" if not card else "settled" if card.status in config.terminal else "open"

    def cut_patience_to(self, seconds: float) -> None:
        """Make every wait for a board's remote time out that many seconds from now, at the latest."""
        for board in filter(None, list(self._open.values())):
            board.git.patience.cut_to(seconds)

    def close(self) -> None:
        for board in filter(None, self._open.values()):
            board.git.close()
        self._open.clear()
        self._pulled_at.clear()
        self.unreachable.clear()

    @functools.cached_property
    def _home_board(self) -> Board:
        return self._board_in(self._home)

    def _board_in(self, git: Git) -> Board:
        from ..board.board import Board  # An idle tick opens no board.

        return Board(git, self._warn)
