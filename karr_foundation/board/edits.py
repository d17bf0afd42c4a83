"""The changes that board commands make to a card. Each returns a copy, which `Board` then stores."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..documents.checking import shown
from ..errors import KarrError
from ..model import graph
from ..model.stamps import stamp
from .card import Card
from .config import BoardConfig
from .links import Link


class Claimed(KarrError):
    """Somebody else holds a live claim on a card."""


class Editor(NamedTuple):
    """The time of an edit, and the name under which its author claims cards."""

    now: float
    claim: str = ""
    """The name from --claim, which claims the card whether or not its column requires that."""
    ambient: str = ""
    """The name from $KARR_CLAIM, which claims the card only in a column that requires a claim."""
    ended: str = ""
    """The name of a claim that is known to have ended, and so does not block the edit."""

    @property
    def name(self) -> str:
        """The name that the editor goes by, or an empty string if none was given."""
        return self.claim or self.ambient


def check_owner(card: Card, config: BoardConfig, editor: Editor) -> None:
    """Raise Claimed if the card is unfinished and someone else holds a live claim on it."""
    holder = card.live_claim(config, editor.now)
    if holder not in ("", editor.name, editor.ended) and card.status not in config.terminal:
        raise Claimed(card.held(config))


def check_listed(what: str, value: str, known: Collection[str]) -> None:
    """Raise KarrError unless `value` is one of the `known` statuses or priorities; `what` says which."""
    if value not in known:
        raise KarrError(f"this board has no {what} {shown(value)}; it has: {', '.join(known)}")


def new(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Check a new card, and fill in the board's defaults, its timestamps and the editor's claim."""
    if not card.text("title").strip():
        raise KarrError("a card needs a title")
    defaults = {key: card.text(key) or config.default(key) for key in ("status", "priority", "class")}
    check_listed("status", defaults["status"], config.statuses)
    check_listed("priority", defaults["priority"], config.priorities)
    card = card.changed(id=card.id, created=stamp(editor.now), updated=stamp(editor.now), **defaults)
    return _with_required_claim(card, config, card.status, editor)


def move(card: Card, config: BoardConfig, editor: Editor, status: str) -> Card:
    """Move the card to `status`, and update its claim and its `started` and `completed` times."""
    check_owner(card, config, editor)
    check_listed("status", status, config.statuses)
    if status == card.status:
        return _with_editors_claim(card, config, status, editor)
    reopened = card.status in config.terminal and status not in config.terminal
    if reopened or config.holds_back(status):
        card = released(card)
    card = _with_required_claim(card, config, status, editor)
    now = stamp(editor.now)
    if not card.text("started") and (card.status == config.statuses[0] or status in config.terminal):
        card = card.changed(started=now)
    if status in config.terminal and not card.text("completed"):
        card = card.changed(completed=now)
    if reopened:
        card = card.changed(completed=None)
    return card.changed(status=status)


def handoff(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Move the card to the board's hand-off status, claimed in the editor's name."""
    if not editor.name:
        raise KarrError("a hand-off needs a name: give --claim, or set KARR_CLAIM")
    if not config.handoff:
        raise KarrError("this board has no status to hand a card off to")
    return move(card, config, editor._replace(claim=editor.name), config.handoff)


def touched(card: Card, config: BoardConfig, editor: Editor) -> Card:
    """Check that the editor may change the card, and claim it if need be. For edits that keep the card's status."""
    check_owner(card, config, editor)
    return _with_editors_claim(card, config, card.status, editor)


def described(card: Card, config: BoardConfig, fields: Mapping[str, Any], body: str | None) -> Card:
    """Set the fields, and the body if one is given. New `tags` leave the card's links in place."""
    if "title" in fields and not fields["title"].strip():
        raise KarrError("a card needs a title")
    if "priority" in fields:
        check_listed("priority", fields["priority"], config.priorities)
    if "tags" in fields:
        fields = {**fields, "tags": list(dict.fromkeys([*fields["tags"], *filter(Link.of_tag, card.tags)]))}
    card = card.changed(**{key: value or None for key, value in fields.items()})
    return card if body is None else card._replace(body=body.strip("\n"))


def check_dependencies(number: int, wanted: Sequence[int], cards: Iterable[Card]) -> None:
    """Raise KarrError unless the card of that number can depend on the `wanted` ones."""
    needs = {str(card.id): card.depends_on for card in cards}
    for missing in (other for other in wanted if str(other) not in needs):
        raise KarrError(f"the board has no card {missing} to depend on")
    if str(number) in graph.reached(map(str, wanted), lambda id: needs.get(id, ())) or number in wanted:
        raise KarrError(f"card {number} would depend on itself" + ", through other cards" * (number not in wanted))


def noted(card: Card, note: str, now: float | None = None) -> Card:
    """Add a paragraph to the card's body, starting with the date and time if `now` is given."""
    if not note.strip():
        raise KarrError("a note needs some text")
    paragraph = note.rstrip("\n")
    if now is not None:
        minute = stamp(now)[:16].replace("T", " ")
        paragraph = f"{minute} {paragraph}"
    return card._replace(body=f"{card.body}\n\n{paragraph}" if card.body else paragraph)


def blocked(card: Card, reason: str) -> Card:
    """Block the card, with a reason unless that is empty."""
    return card.changed(blocked=True, block_reason=reason or None)


def unblocked(card: Card) -> Card:
    """Remove the card's block and its reason."""
    return card.changed(blocked=None, block_reason=None)


def released(card: Card) -> Card:
    """Remove the card's claim."""
    return card.changed(claimed_by=None, claimed_at=None)


def sent_back(card: Card, config: BoardConfig, editor: Editor, note: str | None) -> Card:
    """Take a card that was handed off or finished back to where it is worked on, in the editor's name."""
    if config.working_status and (card.status == config.handoff or card.status in config.terminal):
        card = move(released(card), config, editor, config.working_status)
    return noted(card, note, editor.now) if note and note.strip() not in card.body else card


def linked(card: Card, links: Collection[Link]) -> Card:
    """Add a tag for each of these links that the card does not have yet."""
    present = [Link.of_tag(tag) for tag in card.tags]
    tags = list(card.fields.get("tags") or ())
    tags += [link.tag for link in links if link not in present]
    return card.changed(tags=tags or None)


def resolved(card: Card, settled: Collection[Link]) -> Card:
    """Remove the settled links from the card, and unblock it if no other link remains."""
    tags = [tag for tag in card.fields.get("tags") or () if Link.of_tag(str(tag)) not in settled]
    if len(tags) == len(card.tags):
        return card
    card = card.changed(tags=tags or None)
    return card if any(map(Link.of_tag, card.tags)) else unblocked(card)


def _with_editors_claim(card: Card, config: BoardConfig, status: str, editor: Editor) -> Card:
    """Claim the card for the editor, if --claim was given or `status` requires a claim and the editor has a name."""
    name = editor.name if status in config.needs_claim else editor.claim
    if name and config.holds_back(status):
        raise KarrError(f"a card in {status} cannot be claimed")
    return card.changed(claimed_by=name, claimed_at=stamp(editor.now)) if name else card


def _with_required_claim(card: Card, config: BoardConfig, status: str, editor: Editor) -> Card:
    """Like `_with_editors_claim`, but raise KarrError if `status` requires a claim and the card still has none."""
    card = _with_editors_claim(card, config, status, editor)
    if status in config.needs_claim and not card.claimed_by:
        raise KarrError(f"{status} needs a claim: give --claim NAME, or set KARR_CLAIM")
    return card
