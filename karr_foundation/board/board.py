"""One repository's board."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ..documents import reader
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError, RemoteError, Warn
from ..git import segments
from ..git.repository import Git
from ..model.stamps import stamp
from ..model.step import updated
from . import card as cards
from . import edits
from .card import Card
from .config import BoardConfig
from .edits import Editor
from .legacy import repaired
from .refs import BOARD_ID, CONFIG, ENCODING, LAYOUT, NEXT_ID, BoardRefs, card_ref, counter, log_ref

T = TypeVar("T")
Write = Callable[[Mapping[str, bytes]], None]


class Board:
    """Reads go to the refs as they are now, without a pull. A write pulls, decides, and pushes with leases."""

    def __init__(self, git: Git, warn: Warn) -> None:
        self.git = git
        self.warn = warn
        self.refs = BoardRefs(git, warn)
        self._config: tuple[tuple[bytes, bool], BoardConfig] | None = None
        self._parsed: dict[tuple[int, str], Card | None] = {}

    @property
    def read_only(self) -> bool:
        """Perl karr marks a clone whose pushes were denied; the mark lapses when the URL changes."""
        config = self.git.config
        url = re.sub(r"//[^/]*@", "//", config.get("remote.origin.pushurl") or config.get("remote.origin.url", ""))
        mode = config.get("karr.readonly")
        return mode == "on" or (mode == "denied" and config.get("karr.readonlypushurl", url) == url)

    def config(self) -> BoardConfig | None:
        """None if the repository has no board."""
        payload, marker = self.git.read_many([LAYOUT.shared + CONFIG, LAYOUT.shared + ENCODING])
        if payload is None:
            return None
        version = payload, _is_legacy(marker)
        if not self._config or self._config[0] != version:
            value = reader.parse(payload, f"{self.git.directory}: {LAYOUT.shared}{CONFIG}", stored=True).value
            overrides = value if isinstance(value, dict) else {}
            self._config = version, BoardConfig.of(repaired(overrides) if _is_legacy(marker) else overrides)
        return self._config[1]

    def existing_config(self) -> BoardConfig:
        if config := self.config():
            return config
        raise KarrError(f"{self.git.directory} has no board; `git karr-chain board init` makes one")

    def card(self, ticket: str | int) -> Card | None:
        """None if there is no such card; InvalidDocument if it cannot be read."""
        if not re.fullmatch("[1-9][0-9]{0,17}", str(ticket)):
            return None
        payload, marker = self.git.read_many([LAYOUT.shared + card_ref(int(ticket)), LAYOUT.shared + ENCODING])
        return _parse(payload, int(ticket), marker)

    def existing_card(self, number: int) -> Card:
        if card := self.card(number):
            return card
        raise KarrError(f"the board has no card {number}")

    def cards(self) -> Iterator[Card]:
        """Every card that can be read. Each of the others is named in a warning."""
        self.refs.reload()
        marker = self.refs.read(ENCODING)
        for number in self.refs.card_numbers():
            key = number, self.refs.refs[card_ref(number)]
            if key not in self._parsed:
                self._parsed[key] = None
                try:
                    self._parsed[key] = _parse(self.git.read(key[1]), number, marker)
                except InvalidDocument as error:
                    self.warn(f"unreadable card in {self.git.directory}: {error.problems[0]}")
            if card := self._parsed[key]:
                yield card

    def activity(self, role: str, number: int) -> list[dict[str, Any]]:
        """What this clone's git identity has logged about a card in that role."""
        self.refs.reload()
        entries = segments.entries(self.refs, segments.segments(self.refs, self._log(role)))
        return [entry for entry in entries if entry.get("task_id") == number]

    def pull(self) -> None:
        if self.refs.remote:
            self.refs.pull()

    def sync(self) -> None:
        if self.read_only:
            self.pull()
        elif self.refs.remote:
            self.refs.sync()

    def init(self, name: str | None, statuses: Sequence[str]) -> None:
        if statuses and (len(statuses) < 2 or len(set(statuses)) < len(statuses)):
            raise KarrError("a board needs at least two statuses, each named once")
        config: dict[str, Any] = {"version": 1, **({"board": {"name": name}} if name else {})}
        if statuses:
            config["statuses"] = list(statuses)
            if "backlog" not in statuses:
                config["defaults"] = {"status": statuses[0]}

        def create(write: Write) -> None:
            if CONFIG in self.refs.refs:
                raise KarrError(f"{self.git.directory} already has a board, here or on its remote")
            marker = {} if self.refs.refs else {ENCODING: b"2\n"}
            write({**self._identity(), CONFIG: dump(config), NEXT_ID: b"%d\n" % self._next_number(), **marker})

        self._change(create, offline=False)

    def set_disabled(self, disabled: bool, reason: str | None = None) -> None:
        def switch(write: Write) -> None:
            config = self.existing_config()
            changes = {"enabled": 0 if disabled else None, "reason": reason}
            foundation = updated(config.section("foundation"), changes) or None
            overrides = updated(config.overrides, {"version": 1, "foundation": foundation})
            if overrides != config.overrides:
                write({CONFIG: dump(overrides)})

        self._change(switch)

    def add(self, fields: Mapping[str, Any], body: str, editor: Editor, role: str) -> Card:
        def create(write: Write) -> Card:
            card = edits.new(Card(self._next_number(), fields, body.rstrip("\n")), self.existing_config(), editor)
            log = self._logged(card, "create", editor, role)
            write({card_ref(card.id): card.encoded(), NEXT_ID: b"%d\n" % (card.id + 1), **log})
            return card

        return self._change(create)

    def edit(
        self, number: int, change: Callable[[Card, BoardConfig], Card], editor: Editor, action: str | None, role: str
    ) -> Card:
        """Apply `change` to the card as it is after the pull. No `action`, no entry in the activity log."""

        def rewrite(write: Write) -> Card:
            config, before = self.existing_config(), self.existing_card(number)
            card = change(before, config)
            if card == before:
                return card
            if before.claimed_by and not before.live_claim(config, editor.now) and before.claimed_by != editor.name:
                self.warn(f"the claim of {before.claimed_by} on card {number} had expired")
            card = card.changed(updated=stamp(editor.now))
            write({card_ref(number): card.encoded(), **(self._logged(card, action, editor, role) if action else {})})
            return card

        return self._change(rewrite)

    def _change(self, decision: Callable[[Write], T], *, offline: bool = True) -> T:
        """With the remote out of reach the change is kept here, so that an agent's work is not lost.

        The first of a decision's writes must be one that no rival could have made byte for byte.
        """
        if self.read_only:
            raise KarrError(f"the board in {self.git.directory} is marked read-only (git config karr.readonly)")
        try:
            self.refs.pull()
        except RemoteError as error:
            if not offline:
                raise
            self.warn(f"{error}; the change stays in this clone until the next sync")
            return self.refs.decide(lambda: decision(self.refs.record), pull=False)

        def publish(writes: Mapping[str, bytes]) -> None:
            # A board without an id gets one only under a lease, or two clones would each give it their own.
            identity = self._identity() if self.refs.remote else {}
            self.refs.publish({**identity, **writes}, witnesses=[next(iter(writes))])

        return self.refs.decide(lambda: decision(publish), pull=False)

    def _identity(self) -> dict[str, bytes]:
        return {} if BOARD_ID in self.refs.refs else {BOARD_ID: os.urandom(16).hex().encode() + b"\n"}

    def _next_number(self) -> int:
        return max(counter(self.refs.read(NEXT_ID)), max(self.refs.card_numbers(), default=0) + 1)

    def _log(self, role: str) -> str:
        return log_ref(role, self.git.config.get("user.email") or "unknown")

    def _logged(self, card: Card, action: str, editor: Editor, role: str) -> dict[str, bytes]:
        person = self.git.config.get("user.name") or self.git.config.get("user.email") or "unknown"
        agent = editor.name or card.claimed_by or person
        entry = {"ts": stamp(editor.now), "action": action, "agent": agent, "task_id": card.id, "detail": card.status}
        return segments.appended(self.refs, segments.newest(self.refs, self._log(role)), [entry])


def _parse(payload: bytes | None, number: int, marker: bytes | None) -> Card | None:
    if not payload or not payload.strip():
        return None
    return cards.parse(payload, LAYOUT.shared + card_ref(number), number, legacy=_is_legacy(marker))


def _is_legacy(marker: bytes | None) -> bool:
    return counter(marker) < 2
