"""The `board` commands. Each takes the parsed command line and returns the exit status."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..board import edits, links
from ..board.board import Board
from ..board.card import Card, number_of
from ..board.config import BoardConfig
from ..board.edits import Editor
from ..board.links import Link
from ..documents.scalars import spelling
from ..errors import KarrError, RemoteError
from ..execution.boards import OpenBoards
from ..execution.ended_claims import has_ended
from ..git.repository import Git
from ..model.words import listed, plural
from .arguments import UsageError
from .context import Context

Change = Callable[[Card, BoardConfig, Editor], Card]


def init(context: Context) -> int:
    with _open_board(context) as board:
        board.init(context["--name"], context.items("--statuses"))
        statuses = board.existing_config().statuses
        return context.result({"statuses": statuses}, f"Made a board in {board.git.directory}: {', '.join(statuses)}")


def add(context: Context) -> int:
    if (context["TITLE"] is None) == (context["--title"] is None):
        raise UsageError("give the card's title, either as TITLE or with --title", context.command)
    given, body = _description(context), _body(context) or ""
    tags = [*context.items("--tags"), *(link.tag for link in _links(context, "--needs"))]
    given |= {"title": context["TITLE"] or context["--title"], "status": context["--status"], "tags": tags}
    fields = {key: value for key, value in given.items() if value}
    with _open_board(context) as board:

        def draft(number: int) -> list[Card]:
            if "depends_on" in fields:
                edits.check_dependencies(number, fields["depends_on"], board.cards())
            return [Card(number, fields, body.rstrip("\n"))]

        [card] = board.add_all(draft, _editor(context), _role())
        return context.result(card.described(), f"Added card {card.id} in {card.status}: {card.text('title')}")


def edit(context: Context) -> int:
    """Change what a card says. Each option that is given replaces its field, and an empty one removes it."""
    fields, body = _description(context), _body(context)
    if not fields and body is None:
        raise UsageError("say what to change, such as --title or --body", context.command)

    def change(board: Board, card: Card, config: BoardConfig, editor: Editor) -> Card:
        if fields.get("depends_on"):
            edits.check_dependencies(card.id, fields["depends_on"], board.cards())
        return edits.described(edits.touched(card, config, editor), config, fields, body)

    return _edit_on_board(context, "edit", change)


def import_list(context: Context) -> int:
    """Add a card for each entry of a list that the board does not have yet."""
    from ..operations.card_import import import_cards  # An agent's commands need not wait for these imports.
    from . import inputs

    text, source = inputs.text_of(context, context["FILE"])
    given = {"status": context["--status"], "priority": context["--priority"], "tags": context.items("--tags")}
    fields, dry_run = {key: value for key, value in given.items() if value}, context["--dry-run"]
    with _open_board(context) as board:
        cards, known, done = import_cards(board, text, source, fields, _editor(context), _role(), dry_run=dry_run)
        config = board.existing_config()
    for card in cards:
        context.say(
            f"  {card.id}  {card.text('title')}", (f"  after {listed(card.depends_on)}" * bool(card.depends_on), "dim")
        )
    counts = [
        f"{'Would add' if dry_run else 'Added'} {plural(len(cards), 'card')}"
        + (f" in {cards[0].status}" if cards else "")
    ]
    counts += [f"{count:,} {words}" for count, words in ((known, "on the board already"), (done, "done")) if count]
    context.say("; ".join(counts))
    if cards and config.holds_back(cards[0].status) and not context["--status"]:
        context.say(f"Agents pick no card in {cards[0].status}; see `board move`, or import with --status.")
    return context.result([card.described() for card in cards])


def list_cards(context: Context) -> int:
    """List the unfinished cards, or those that --status or --all asks for."""
    with _open_board(context, pull=True) as board:
        config, wanted = board.existing_config(), context.items("--status")
        cards = list(board.cards())
    known = dict.fromkeys([*config.statuses, *(card.status for card in cards)])
    for status in wanted:
        edits.check_listed("status", status, known)
    if wanted:
        cards = [card for card in cards if card.status in wanted]
    elif not context["--all"]:
        cards = [card for card in cards if card.status not in config.terminal]
    if context.json:
        return context.result([card.described() for card in cards])
    if not cards:
        context.say("No cards.")
    rows = []
    for card in cards:
        mark = "blocked" if card.blocked else ""
        rows.append(
            (str(card.id), card.status, card.text("priority"), card.claimed_by, (mark, "red"), card.text("title"))
        )
    context.terminal.table(rows)
    return 0


def show(context: Context) -> int:
    with _open_board(context, pull=True) as board:
        board.existing_config()
        card = board.existing_card(_card_number(context))
    fields = card.described()
    if context.json:
        return context.result(fields)
    terminal, body = context.terminal, fields.pop("body")
    terminal.line((f"#{fields.pop('id')} {fields.pop('title')}", "bold"))
    keys = [key for key in fields if key != "status" and fields[key]]
    terminal.table([((key, "dim"), _field_text(fields[key])) for key in ("status", *keys)], "  ")
    if body:
        terminal.block("\n" + body)
    return 0


def move(context: Context) -> int:
    return _edit(context, "move", lambda card, config, editor: edits.move(card, config, editor, context["STATUS"]))


def handoff(context: Context) -> int:
    """Move a card to the hand-off status, adding a note and releasing the claim if asked to."""

    def change(card: Card, config: BoardConfig, editor: Editor) -> Card:
        card = edits.handoff(card, config, editor)
        if context["--note"]:
            card = edits.noted(card, context["--note"])
        return edits.released(card) if context["--release"] else card

    return _edit(context, "handoff", change)


def note(context: Context) -> int:
    when = time.time() if context["--timestamp"] else None
    return _edit_in_place(context, lambda card: edits.noted(card, context["TEXT"], when))


def block(context: Context) -> int:
    return _edit_in_place(context, lambda card: edits.blocked(card, context["REASON"]))


def unblock(context: Context) -> int:
    return _edit_in_place(context, edits.unblocked)


def needs(context: Context) -> int:
    """Show the links of one card or of all. --add adds links first, and --resolve drops those that have settled."""
    added = _links(context, "--add")
    if added and not context["ID"]:
        raise UsageError("--add needs the ID of a card", context.command)
    with (
        _open_board(context, pull=True) as board,
        contextlib.closing(OpenBoards(context.config, board.git, context.warn)) as boards,
    ):
        editor, rows = _editor(context), []
        board.existing_config()
        if added:
            _add_links(board, _card_number(context), added, editor)
        cards = [board.existing_card(_card_number(context))] if context["ID"] else list(board.cards())
        for card in cards:
            states = {link: boards.link_state(link) for link in links.links(card)}
            settled = [link for link, state in states.items() if state == "settled" and context["--resolve"]]
            after = _drop_links(board, card, settled, editor) if settled else card
            about = {"card": card.id, "unblocked": card.blocked and not after.blocked}
            rows += [
                {**about, "link": str(link), "state": state, "resolved": link in settled}
                for link, state in states.items()
            ]
    if context.json:
        return context.result(rows)
    if not rows:
        context.say("No links.")
    context.terminal.table([_link_cells(row) for row in rows])
    return 0


def disable(context: Context) -> int:
    """Disable the board, so that no step starts in its repository."""
    with _open_board(context) as board:
        board.set_disabled(True, context["REASON"] or context["--reason"])
        return context.result({"enabled": False}, f"Disabled: no step will start in {board.git.directory}")


def enable(context: Context) -> int:
    with _open_board(context) as board:
        board.set_disabled(False)
        return context.result({"enabled": True}, f"Enabled the board in {board.git.directory}")


def sync(context: Context) -> int:
    """Pull the board, and push it unless this clone is read-only."""
    with _open_board(context) as board:
        board.sync()
        board.existing_config()
        url = board.refs.remote.url if board.refs.remote else None
        if not url:
            message = "The board has no remote named origin."
        elif board.read_only:
            message = f"Pulled from {url}; this clone is read-only"
        else:
            message = f"In step with {url}"
        return context.result({"remote": url}, message)


@contextlib.contextmanager
def _open_board(context: Context, *, pull: bool = False) -> Iterator[Board]:
    """Open the board that --dir names. With `pull`, pull it first; an unreachable remote only causes a warning."""
    with Git(_directory(context)) as git:
        board = Board(git, context.warn)
        try:
            if pull and not context["--no-sync"]:
                board.pull()
        except RemoteError as error:
            context.warn_of_old_view(error)
        yield board


def _directory(context: Context) -> str:
    """Return the directory that --dir names. Like a step's `repo`, it may be a bare name that the config knows."""
    given: str = context["--dir"] or "."
    if os.path.exists(given) or "/" in given:
        return given
    return str(context.config.directory_named(given) or given)


def _edit(context: Context, action: str, change: Change) -> int:
    """Apply `change` to the card that ID names, log it as `action`, and report where the card now stands."""
    return _edit_on_board(context, action, lambda board, card, config, editor: change(card, config, editor))


def _edit_on_board(context: Context, action: str, change: Callable[[Board, Card, BoardConfig, Editor], Card]) -> int:
    number, editor = _card_number(context), _editor(context)
    with _open_board(context) as board:
        try:
            card = board.edit(number, lambda card, config: change(board, card, config, editor), editor, action, _role())
        except edits.Claimed:
            if not _fleet_has_ended(context, held := board.existing_card(number)):
                raise
            editor = editor._replace(ended=held.claimed_by)
            card = board.edit(number, lambda card, config: change(board, card, config, editor), editor, action, _role())
    standing = [card.status]
    if card.claimed_by:
        standing.append(f"claimed by {card.claimed_by}")
    if card.blocked:
        standing.append("blocked")
    return context.result(card.described(), f"Card {card.id}: {', '.join(standing)}")


def _fleet_has_ended(context: Context, card: Card) -> bool:
    """Say whether a person may override the card's claim because its step has ended. False without the hub."""
    if _role() == "agent":
        return False
    try:
        context.hub.pull()
    except KarrError:
        return False
    return has_ended(context.hub, card)


def _edit_in_place(context: Context, change: Callable[[Card], Card]) -> int:
    """Like `_edit`, for a change that leaves the card in its column."""
    return _edit(context, "edit", lambda card, config, editor: change(edits.touched(card, config, editor)))


def _add_links(board: Board, number: int, added: list[Link], editor: Editor) -> None:
    def change(card: Card, config: BoardConfig) -> Card:
        return edits.linked(edits.touched(card, config, editor), added)

    board.edit(number, change, editor, "edit", _role())


def _drop_links(board: Board, card: Card, settled: list[Link], editor: Editor) -> Card:
    return board.edit(card.id, lambda pulled, _: edits.resolved(pulled, settled), editor, "needs", _role())


def _field_text(value: object) -> str:
    return ", ".join(map(spelling, value)) if isinstance(value, list) else spelling(value)


def _link_cells(row: Mapping[str, object]) -> tuple[str, str, str]:
    """Return the table cells for one row of `needs`: the link, its state, and what was done about it."""
    if row["unblocked"]:
        done = "dropped, and the card unblocked"
    elif row["resolved"]:
        done = "dropped"
    else:
        done = ""
    return f"{row['card']} needs {row['link']}", str(row["state"]), done


def _editor(context: Context) -> Editor:
    return Editor(time.time(), context["--claim"] or "", os.environ.get("KARR_CLAIM", ""))


def _role() -> str:
    return os.environ.get("KARR_ROLE") or "user"


def _card_number(context: Context) -> int:
    return number_of(context["ID"])


def _description(context: Context) -> dict[str, Any]:
    """Return the fields for which an option is given."""
    after = list(dict.fromkeys(map(number_of, context.items("--depends-on"))))
    values = {
        "title": context["--title"],
        "priority": context["--priority"],
        "tags": context.items("--tags"),
        "depends_on": after,
    }
    return {key: value for key, value in values.items() if context[f"--{key.replace('_', '-')}"] is not None}


def _body(context: Context) -> str | None:
    if (name := context["--body-file"]) is None:
        body: str | None = context["--body"]
        return body
    if context["--body"] is not None:
        raise UsageError("give --body or --body-file, not both", context.command)
    from . import inputs

    return inputs.text_of(context, name)[0]


def _links(context: Context, flag: str) -> list[Link]:
    """Parse the links that were given with `flag`, each once."""
    parsed = []
    for text in dict.fromkeys(context.items(flag)):
        link = Link.parse(text)
        if not link:
            raise UsageError(f"{text!r} is not a link; write BOARD#ID", context.command)
        parsed.append(link)
    return parsed
