"""The `board` commands."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator

from ..board import edits, links
from ..board.board import Board
from ..board.card import Card
from ..board.config import BoardConfig
from ..board.edits import Editor
from ..board.links import Link
from ..documents.scalars import spelling
from ..errors import KarrError, RemoteError
from ..execution.boards import Boards
from ..git.repository import Git
from .arguments import UsageError
from .context import Context

Change = Callable[[Card, BoardConfig, Editor], Card]


def init(context: Context) -> int:
    with _opened(context) as board:
        board.init(context["--name"], context.items("--statuses"))
        statuses = board.existing_config().statuses
        return context.result({"statuses": statuses}, f"Made a board in {board.git.directory}: {', '.join(statuses)}")


def add(context: Context) -> int:
    tags = [*context.items("--tags"), *(link.tag for link in _links(context, "--needs"))]
    given = {"title": context["TITLE"], "status": context["--status"], "priority": context["--priority"], "tags": tags}
    with _opened(context) as board:
        card = board.add(
            {key: value for key, value in given.items() if value}, context["--body"] or "", _editor(context), _role()
        )
        return context.result(card.described(), f"Added card {card.id} in {card.status}: {card.text('title')}")


def list_cards(context: Context) -> int:
    with _opened(context, pull=True) as board:
        config, wanted = board.existing_config(), context.items("--status")
        cards = list(board.cards())
    for status in wanted:
        edits.check_listed("status", status, dict.fromkeys([*config.statuses, *(card.status for card in cards)]))
    if wanted or not context["--all"]:
        cards = [card for card in cards if (card.status in wanted if wanted else card.status not in config.terminal)]
    if context.json:
        return context.result([card.described() for card in cards])
    if not cards:
        context.say("No cards.")
    rows = [
        (str(c.id), c.status, c.text("priority"), c.claimed_by, ("blocked" * c.blocked, "red"), c.text("title"))
        for c in cards
    ]
    context.terminal.table(rows)
    return 0


def show(context: Context) -> int:
    with _opened(context, pull=True) as board:
        board.existing_config()
        card = board.existing_card(_number(context))
    fields = card.described()
    if context.json:
        return context.result(fields)
    terminal, body = context.terminal, fields.pop("body")
    terminal.line((f"#{fields.pop('id')} {fields.pop('title')}", "bold"))
    rows = [
        (key, ", ".join(map(spelling, value)) if isinstance(value, list) else spelling(value))
        for key, value in fields.items()
        if value
    ]
    terminal.table([((key, "dim"), text) for key, text in sorted(rows, key=lambda row: row[0] != "status")], "  ")
    if body:
        terminal.block("\n" + body)
    return 0


def move(context: Context) -> int:
    return _edit(context, "move", lambda card, config, editor: edits.move(card, config, editor, context["STATUS"]))


def handoff(context: Context) -> int:
    def change(card: Card, config: BoardConfig, editor: Editor) -> Card:
        card = edits.handoff(card, config, editor)
        card = edits.noted(card, context["--note"]) if context["--note"] else card
        return edits.released(card) if context["--release"] else card

    return _edit(context, "handoff", change)


def note(context: Context) -> int:
    when = time.time() if context["--timestamp"] else None
    return _edit(context, "edit", lambda *given: edits.noted(edits.touched(*given), context["TEXT"], when))


def block(context: Context) -> int:
    return _edit(context, "edit", lambda *given: edits.blocked(edits.touched(*given), context["REASON"]))


def unblock(context: Context) -> int:
    return _edit(context, "edit", lambda *given: edits.unblocked(edits.touched(*given)))


def needs(context: Context) -> int:
    added = _links(context, "--add")
    if added and not context["ID"]:
        raise UsageError("--add needs the ID of a card", context.command)
    with _opened(context, pull=True) as board, contextlib.closing(Boards(context.config, board)) as boards:
        editor, rows = _editor(context), []
        board.existing_config()
        if added:
            board.edit(
                _number(context),
                lambda c, config: edits.linked(edits.touched(c, config, editor), added),
                editor,
                "edit",
                _role(),
            )
        for card in [board.existing_card(_number(context))] if context["ID"] else list(board.cards()):
            states = {link: boards.link_state(link) for link in links.links(card)}
            settled = [link for link, state in states.items() if state == "settled" and context["--resolve"]]
            after = _resolve(board, card, settled, editor) if settled else card
            about = {"card": card.id, "unblocked": card.blocked and not after.blocked}
            rows += [
                {**about, "link": str(link), "state": state, "resolved": link in settled}
                for link, state in states.items()
            ]
    if context.json:
        return context.result(rows)
    if not rows:
        context.say("No links.")
    done = [
        "dropped, and the card unblocked" if row["unblocked"] else "dropped" if row["resolved"] else "" for row in rows
    ]
    context.terminal.table(
        [(f"{r['card']} needs {r['link']}", str(r["state"]), did) for r, did in zip(rows, done, strict=True)]
    )
    return 0


def disable(context: Context) -> int:
    with _opened(context) as board:
        board.set_disabled(True, context["REASON"] or context["--reason"])
        return context.result({"enabled": False}, f"Disabled: no step will start in {board.git.directory}")


def enable(context: Context) -> int:
    with _opened(context) as board:
        board.set_disabled(False)
        return context.result({"enabled": True}, f"Enabled the board in {board.git.directory}")


def sync(context: Context) -> int:
    with _opened(context) as board:
        board.sync()
        board.existing_config()
        url = board.refs.remote.url if board.refs.remote else None
        said = f"Pulled from {url}; this clone is read-only" if board.read_only else f"In step with {url}"
        return context.result({"remote": url}, said if url else "The board has no remote named origin.")


@contextlib.contextmanager
def _opened(context: Context, *, pull: bool = False) -> Iterator[Board]:
    with Git(_directory(context)) as git:
        board = Board(git, context.warn)
        try:
            if pull and not context["--no-sync"]:
                board.pull()
        except RemoteError as error:
            context.warn(f"{error}; showing this clone's view, which may be old")
        yield board


def _directory(context: Context) -> str:
    """`--dir` also takes a bare name, as a step's `repo` does."""
    given: str = context["--dir"] or "."
    places = [] if os.path.exists(given) or "/" in given else context.config.directories_named(given)
    if len(places) > 1:
        raise KarrError(f"the name {given} fits {' and '.join(map(str, places))}")
    return str(places[0]) if places else given


def _edit(context: Context, action: str, change: Change) -> int:
    number, editor = _number(context), _editor(context)
    with _opened(context) as board:
        card = board.edit(number, lambda card, config: change(card, config, editor), editor, action, _role())
    standing = [card.status, *[f"claimed by {card.claimed_by}"] * bool(card.claimed_by), *["blocked"] * card.blocked]
    return context.result(card.described(), f"Card {card.id}: {', '.join(standing)}")


def _resolve(board: Board, card: Card, settled: list[Link], editor: Editor) -> Card:
    return board.edit(card.id, lambda now, _: edits.resolved(now, settled), editor, "needs", _role())


def _editor(context: Context) -> Editor:
    return Editor(time.time(), context["--claim"] or "", os.environ.get("KARR_CLAIM", ""))


def _role() -> str:
    return os.environ.get("KARR_ROLE") or "user"


def _number(context: Context) -> int:
    if match := re.fullmatch("[#kK]?([1-9][0-9]{0,17})", context["ID"]):
        return int(match[1])
    raise KarrError(f"{context['ID']!r} is not the id of a card")


def _links(context: Context, flag: str) -> list[Link]:
    parsed = {text: Link.parse(text) for text in context.items(flag)}
    for text, link in parsed.items():
        if not link:
            raise UsageError(f"{text!r} is not a link; write BOARD#ID", context.command)
    return list(filter(None, parsed.values()))
