"""`Cards`, the library's way to review what agents have done."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..board.edits import Editor
from ..errors import log_warning
from ..execution.context import MachineContext, find_hub
from ..git.repository import Git
from ..hub.hub import Hub
from ..machine import config as configs
from ..operations import accept, card_import, reviews
from ..operations.actor import Actor
from ..views import report
from ..views.projects import Projects
from ..views.reviews import Desk
from .access import Fields, Repository


class Cards:
    """Lets a program import, inspect, accept and turn down cards. Each call pulls, and returns what `--json` prints."""

    def __init__(self, git: Repository, hub: Repository | None = None) -> None:
        """`git` is the repository whose cards a bare number names. The `hub` defaults to the config's, or to `git`."""
        self._directory = (git if isinstance(git, Git) else Git(git)).directory
        self._hub = hub.directory if isinstance(hub, Git) else hub

    def report(self, card: str | int, *, diff: bool = False) -> Fields:
        with self._open() as (_, desk):
            found = report.named(desk, str(card)).plain()
            return found | ({"diff": report.diff(desk, desk.card(str(card)))} if diff else {})

    def accept(
        self, cards: Sequence[str | int], *, verify: str | None = None, squash: bool = False, anyway: bool = False
    ) -> list[Fields]:
        """Land the cards, and return the `outcome` of each: accepted, sent back or left."""
        names = [cards] if isinstance(cards, str) else list(map(str, cards))
        options = accept.AcceptOptions(verify, squash, anyway)
        with self._open() as (actor, desk):
            return [result.plain() for result in accept.accept(actor, desk, names, options)]

    def send_back(self, card: str | int, note: str) -> Fields:
        with self._open() as (actor, desk):
            return reviews.send_back(actor, desk, str(card), note).plain()

    def reject(self, card: str | int, note: str = "", *, again: bool = False) -> Fields:
        with self._open() as (actor, desk):
            return reviews.reject(actor, desk, str(card), note, again=again).plain()

    def import_list(self, text: str, *, status: str | None = None) -> list[Fields]:
        """Add the new entries of a Markdown list, or of issues as JSON, and return their cards."""
        fields: dict[str, Any] = {"status": status} if status else {}
        with self._open() as (_, desk):
            board, editor = desk.projects.here().board, Editor(time.time())
            imported = card_import.import_cards(board, text.replace("\r\n", "\n"), "the list", fields, editor, "user")
            return [card.described() for card in imported.cards]

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Actor, Desk]]:
        config = configs.load()
        with contextlib.ExitStack() as stack:

            @functools.cache
            def open_hub() -> Hub:
                named = self._hub or os.environ.get("KARR_HUB") or config.hub
                git = find_hub(self._hub and os.fspath(self._hub), config) if named else Git(self._directory)
                return stack.enter_context(contextlib.closing(Hub(git)))

            projects = stack.enter_context(contextlib.closing(Projects(config, self._directory, log_warning)))
            actor = Actor(functools.cache(lambda: MachineContext(open_hub(), config)), log_warning)
            yield actor, Desk(projects, open_hub, log_warning)
