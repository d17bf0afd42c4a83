"""What each board command does to a card."""

from collections.abc import Collection
from typing import NamedTuple

from ..documents.checking import shown
from ..errors import KarrError
from ..model.stamps import stamp
from .card import Card
from .config import BoardConfig
from .links import Link


class Editor(NamedTuple):
    """Who is editing, and when."""

    now: float
    claim: str = ""
    """From --claim; it is always stamped."""
    ambient: str = ""
    """From $KARR_CLAIM; it is stamped only in columns that require a claim."""

    @property
    def name(self) -> str:
        return self.claim or self.ambient


def check_owner(card: Card, config: BoardConfig, editor: Editor) -> None:
    holder = card.live_claim(config, editor.now)
    if holder not in ("", editor.name) and card.status not in config.terminal:
        raise KarrError(card.held(config))


def check_listed(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise KarrError(f"this board has no {what} {shown(value)}; it has: {', '.join(known)}")


def new(card: Card, config: BoardConfig, editor: Editor) -> Card:
    if not card.text("title").strip():
        raise KarrError("a card needs a title")
    defaults = {key: card.text(key) or config.default(key) for key in ("status", "priority", "class")}
    check_listed("status", defaults["status"], config.statuses)
    check_listed("priority", defaults["priority"], config.priorities)
    card = card.changed(id=card.id, created=stamp(editor.now), updated=stamp(editor.now), **defaults)
    return _with_claim(card, config, card.status, editor)


def move(card: Card, config: BoardConfig, editor: Editor, status: str) -> Card:
    check_owner(card, config, editor)
    check_listed("status", status, config.statuses)
    if status == card.status:
        return _stamped(card, config, status, editor)
    reopened = card.status in config.terminal and status not in config.terminal
    if reopened or config.holds_back(status):
        card = card.changed(claimed_by=None, claimed_at=None)
    card = _with_claim(card, config, status, editor)
    now = stamp(editor.now)
    if not card.text("started") and (card.status == config.statuses[0] or status in config.terminal):
        card = card.changed(started=now)
    if status in config.terminal and not card.text("completed"):
        card = card.changed(completed=now)
    return card.changed(status=status, **({"completed": None} if reopened else {}))


def handoff(card: Card, config: BoardConfig, editor: Editor) -> Card:
    if not editor.name:
        raise KarrError("a hand-off needs a name: give --claim, or set KARR_CLAIM")
    if not config.handoff:
        raise KarrError("this board has no status to hand a card off to")
    return move(card, config, editor._replace(claim=editor.name), config.handoff)


def touched(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """The start of any edit that is not a move."""
    check_owner(card, config, editor)
    return _stamped(card, config, card.status, editor)


def noted(card: Card, note: str, now: float | None = None) -> Card:
    if not note.strip():
        raise KarrError("a note needs some text")
    prefix = "" if now is None else stamp(now)[:16].replace("T", " ") + " "
    return card._replace(body="\n\n".join(filter(None, (card.body, prefix + note.rstrip("\n")))))


def blocked(card: Card, reason: str) -> Card:
    return card.changed(blocked=True, block_reason=reason or None)


def unblocked(card: Card) -> Card:
    return card.changed(blocked=None, block_reason=None)


def released(card: Card) -> Card:
    return card.changed(claimed_by=None, claimed_at=None)


def linked(card: Card, links: Collection[Link]) -> Card:
    tags = [link.tag for link in links if link not in map(Link.of_tag, card.tags)]
    return card.changed(tags=[*(card.fields.get("tags") or ()), *tags] or None)


def resolved(card: Card, settled: Collection[Link]) -> Card:
    """Drop the links that have settled; the last one to go takes the block with it."""
    tags = [tag for tag in card.fields.get("tags") or () if Link.of_tag(str(tag)) not in settled]
    if len(tags) == len(card.tags):
        return card
    card = card.changed(tags=tags or None)
    return card if any(map(Link.of_tag, card.tags)) else unblocked(card)


def _stamped(card: Card, config: BoardConfig, status: str, editor: Editor) -> Card:
    name = editor.name if status in config.needs_claim else editor.claim
    if name and config.holds_back(status):
        raise KarrError(f"a card in {status} cannot be claimed")
    return card.changed(claimed_by=name, claimed_at=stamp(editor.now)) if name else card


def _with_claim(card: Card, config: BoardConfig, status: str, editor: Editor) -> Card:
    card = _stamped(card, config, status, editor)
    if status in config.needs_claim and not card.claimed_by:
        raise KarrError(f"{status} needs a claim: give --claim NAME, or set KARR_CLAIM")
    return card
