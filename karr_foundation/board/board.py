"""Reads and writes the board that one repository keeps in its refs."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ..documents import reader
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError, RemoteError, Warn
from ..git import segments
from ..git.repository import Git
from ..model.record import updated
from ..model.stamps import stamp
from . import card as cards
from . import edits
from .card import Card
from .config import BoardConfig
from .edits import Editor
from .legacy import repaired
from .refs import BOARD_ID, CONFIG, ENCODING, LAYOUT, NEXT_ID, BoardRefs, card_ref, counter, log_ref

T = TypeVar("T")
Write = Callable[[Mapping[str, bytes]], None]
"""A function that stores new payloads, given by ref name."""


class Board:
    """One repository's board, as used by the `board` commands, by ticket steps and by prechecks.

    Reading shows this clone's refs as they are, without a pull. Writing pulls first, pushes with compare-and-swap, and
    starts over if another clone wrote in between.
    """

    def __init__(self, git: Git, warn: Warn) -> None:
        self.git = git
        self.warn = warn
        self.refs = BoardRefs(git, warn)
        self._config: tuple[tuple[bytes, bool], BoardConfig] | None = None
        # By card number and commit id; None stands for a card that cannot be read.
        self._parsed: dict[tuple[int, str], Card | None] = {}

    @property
    def read_only(self) -> bool:
        """Whether this clone must not push its board.

        Perl karr marks a clone whose pushes were denied. That mark lapses when the push URL changes.
        """
        config = self.git.config
        url = re.sub(r"//[^/]*@", "//", config.get("remote.origin.pushurl") or config.get("remote.origin.url", ""))
        mode = config.get("karr.readonly")
        return mode == "on" or (mode == "denied" and config.get("karr.readonlypushurl", url) == url)

    def config(self) -> BoardConfig | None:
        """Return the board's config, or None if the repository has no board."""
        if (payload := self.git.read(LAYOUT.shared + CONFIG)) is None:
            return None
        marker = self.git.read(LAYOUT.shared + ENCODING)
        version = payload, _is_legacy(marker)
        if not self._config or self._config[0] != version:
            value = reader.parse(payload, f"{self.git.directory}: {LAYOUT.shared}{CONFIG}", stored=True).value
            overrides = value if isinstance(value, dict) else {}
            self._config = version, BoardConfig.of(repaired(overrides) if _is_legacy(marker) else overrides)
        return self._config[1]

    @property
    def id(self) -> str | None:
        """The random id that all clones of the board share, if it has one."""
        return (self.git.read(LAYOUT.shared + BOARD_ID) or b"").strip().decode(errors="replace")[:64] or None

    @property
    def is_unfetched(self) -> bool:
        """Whether the repository has a remote that has never been asked for its board."""
        return bool(self.refs.remote) and not (self.git.state_directory / f"{LAYOUT.name}.lock").exists()

    def existing_config(self) -> BoardConfig:
        """Return the board's config, or raise KarrError if the repository has no board."""
        if config := self.config():
            return config
        if self.is_unfetched:
            raise KarrError(f"the board of {self.git.directory} has not been fetched; `board sync` does that")
        raise KarrError(f"{self.git.directory} has no board; `git karr-chain board init` makes one")

    def card(self, ticket: str | int) -> Card | None:
        """Return the card with this number, or None if the board has none. A damaged card raises InvalidDocument."""
        if not re.fullmatch("[1-9][0-9]{0,17}", str(ticket)):
            return None
        payload, marker = self.git.read_many([LAYOUT.shared + card_ref(int(ticket)), LAYOUT.shared + ENCODING])
        return _parse(payload, int(ticket), marker)

    def existing_card(self, number: int) -> Card:
        """Return the card with this number, or raise KarrError if the board has none."""
        if card := self.card(number):
            return card
        raise KarrError(f"the board has no card {number}")

    def cards(self) -> Iterator[Card]:
        """Yield the readable cards in order of number, and warn once about each unreadable one."""
        self.refs.reload()
        marker = self.refs.read(ENCODING)
        versions = [(number, self.refs.refs[card_ref(number)]) for number in self.refs.card_numbers()]
        # A process may live for months, so it must not keep the versions that have been replaced.
        self._parsed = {version: self._parsed[version] for version in versions if version in self._parsed}
        for version in versions:
            number, commit = version
            if version not in self._parsed:
                try:
                    self._parsed[version] = _parse(self.git.read(commit), number, marker)
                except InvalidDocument as error:
                    self._parsed[version] = None
                    self.warn(f"unreadable card in {self.git.directory}: {error.problems[0]}")
            if card := self._parsed[version]:
                yield card

    def activity(self, role: str, number: int) -> list[dict[str, Any]]:
        """Return the log entries about a card that this clone's git identity wrote in the given role."""
        self.refs.reload()
        entries = segments.entries(self.refs, segments.segments(self.refs, self._log_ref(role)))
        return [entry for entry in entries if entry.get("task_id") == number]

    def pull(self) -> None:
        """Bring in the remote's changes, if the repository has a remote."""
        if self.refs.remote:
            self.refs.pull()

    def sync(self) -> None:
        """Pull, then push this clone's changes unless it is read-only."""
        if self.read_only:
            self.pull()
        elif self.refs.remote:
            self.refs.sync()

    def init(self, name: str | None, statuses: Sequence[str]) -> None:
        """Create the board, with karr's default statuses if none are given.

        This fails if the remote is out of reach, since the remote may have a board already.
        """
        if statuses and (len(statuses) < 2 or len(set(statuses)) < len(statuses)):
            raise KarrError("a board needs at least two statuses, each named once")
        config: dict[str, Any] = {"version": 1}
        if name:
            config["board"] = {"name": name}
        if statuses:
            config["statuses"] = list(statuses)
            if "backlog" not in statuses:
                config["defaults"] = {"status": statuses[0]}

        def create(write: Write) -> None:
            if CONFIG in self.refs.refs:
                raise KarrError(f"{self.git.directory} already has a board, here or on its remote")
            writes = {**self._missing_board_id(), CONFIG: dump(config), NEXT_ID: b"%d\n" % self._next_number()}
            if not self.refs.refs:  # Cards that are here already may have the old encoding.
                writes[ENCODING] = b"2\n"
            write(writes)

        self._change(create, allow_offline=False)

    def set_disabled(self, disabled: bool, reason: str | None = None) -> None:
        """Disable or enable the board. No step starts in the repository of a disabled board."""

        def switch(write: Write) -> None:
            config = self.existing_config()
            changes = {"enabled": 0 if disabled else None, "reason": reason}
            foundation = updated(config.section("foundation"), changes) or None
            overrides = updated(config.overrides, {"version": 1, "foundation": foundation})
            if overrides != config.overrides:
                write({CONFIG: dump(overrides)})

        self._change(switch)

    def add(self, fields: Mapping[str, Any], body: str, editor: Editor, role: str) -> Card:
        """Create a card under the next free number, and return it."""
        return self.add_all(lambda number: [Card(number, fields, body.rstrip("\n"))], editor, role)[0]

    def add_all(self, drafts: Callable[[int], Sequence[Card]], editor: Editor, role: str) -> list[Card]:
        """Create cards in one push, and return them. `drafts` is given the first free number, for each try."""

        def create(write: Write) -> list[Card]:
            config = self.existing_config()
            if made := [edits.new(draft, config, editor) for draft in drafts(self._next_number())]:
                log = self._log_write(made, "create", editor, role)
                write({card_ref(c.id): c.encoded() for c in made} | {NEXT_ID: b"%d\n" % (made[-1].id + 1)} | log)
            return made

        return self._change(create)

    def edit(
        self,
        number: int,
        change: Callable[[Card, BoardConfig], Card],
        editor: Editor,
        action: str | None,
        role: str,
        *,
        allow_offline: bool = True,
    ) -> Card:
        """Pull, apply `change` to the card, store the result and return it.

        `change` is called again after a lost race. The activity log gets an entry only if `action` is given.
        """

        def rewrite(write: Write) -> Card:
            config, before = self.existing_config(), self.existing_card(number)
            card = change(before, config)
            if card == before:
                return card
            if before.claimed_by and not before.live_claim(config, editor.now) and before.claimed_by != editor.name:
                self.warn(f"the claim of {before.claimed_by} on card {number} had expired")
            card = card.changed(updated=stamp(editor.now))
            writes = {card_ref(number): card.encoded()}
            if action:
                writes |= self._log_write([card], action, editor, role)
            write(writes)
            return card

        return self._change(rewrite, allow_offline=allow_offline)

    def _change(self, decision: Callable[[Write], T], *, allow_offline: bool = True) -> T:
        """Pull, then run `decision` until its write lands, and return what it returns.

        If the remote is out of reach and `allow_offline` is set, the change stays in this clone, so that an agent's
        work is not lost.

        The first ref that a decision writes shows whether its push landed, so it must hold bytes that no other clone
        could have written.
        """
        if self.read_only:
            raise KarrError(f"the board in {self.git.directory} is marked read-only (git config karr.readonly)")
        what = f"the change to the board in {self.git.directory}"
        try:
            self.refs.pull()
        except RemoteError as error:
            if not allow_offline:
                raise
            self.warn(f"{error}; the change stays in this clone until the next sync")
            return self.refs.decide(lambda: decision(lambda writes: self.refs.record(writes, what)), pull=False)

        def publish(writes: Mapping[str, bytes]) -> None:
            # A missing board id is written only by compare-and-swap, or two clones could each write a different id.
            identity = self._missing_board_id() if self.refs.remote else {}
            self.refs.publish({**identity, **writes}, witnesses=[next(iter(writes))], what=what)

        return self.refs.decide(lambda: decision(publish), pull=False)

    def _missing_board_id(self) -> dict[str, bytes]:
        """Return the write that gives the board a random id, or no write if it has one."""
        return {} if BOARD_ID in self.refs.refs else {BOARD_ID: os.urandom(16).hex().encode() + b"\n"}

    def _next_number(self) -> int:
        return max(counter(self.refs.read(NEXT_ID)), max(self.refs.card_numbers(), default=0) + 1)

    def _log_ref(self, role: str) -> str:
        return log_ref(role, self.git.config.get("user.email") or "unknown")

    def _log_write(self, changed: Sequence[Card], action: str, editor: Editor, role: str) -> dict[str, bytes]:
        """Return the write that adds this action to the activity log."""
        person = self.git.config.get("user.name") or self.git.config.get("user.email") or "unknown"
        done = {"ts": stamp(editor.now), "action": action}
        entries = [
            {**done, "agent": editor.name or card.claimed_by or person, "task_id": card.id, "detail": card.status}
            for card in changed
        ]
        return segments.appended(self.refs, segments.newest(self.refs, self._log_ref(role)), entries)


def _parse(payload: bytes | None, number: int, marker: bytes | None) -> Card | None:
    """Parse a card's payload. A missing or blank payload means that there is no card."""
    if not payload or not payload.strip():
        return None
    return cards.parse(payload, LAYOUT.shared + card_ref(number), number, legacy=_is_legacy(marker))


def _is_legacy(marker: bytes | None) -> bool:
    """Tell from the encoding marker whether the board's strings may have been encoded twice."""
    return counter(marker) < 2
