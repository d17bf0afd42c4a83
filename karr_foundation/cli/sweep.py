"""The command `sweep`, which is also what `karr-foundation` does without a command."""

import time
from collections.abc import Mapping
from pathlib import Path

from ..board.board import Board
from ..errors import KarrError
from ..execution.kinds.ticket.mode import TicketMode
from ..machine.locks import Busy
from ..model.words import listed
from ..operations.drain import boards_of_the_config
from ..operations.sweep import BoardSweep
from ..views.boards import BoardView
from .context import Context
from .tick import ticking
from .tick_display import TickDisplay


def sweep(context: Context) -> int:
    context.actor.check_allowed(context.command)
    config = context.config
    nothing = KarrError(f"no board is among the `dirs` and `scan` of {config.path}; -h lists the other commands")
    if not config.repositories():
        raise nothing
    machine = context.machine
    for path in (path for path in map(config.resolve, config.dirs) if not path.is_dir()):
        context.warn(f"{path} is listed, but is not a directory")
    boards = {path: board for path in boards_of_the_config(machine) if (board := machine.boards.at(path))}
    if not boards:
        raise nothing
    if context["--status"] or not any(_has_agent(context, path, board) for path, board in boards.items()):
        return _overview(context, boards)
    display, failed = TickDisplay(context, summaries=False), False
    with ticking(context):
        for path in (path for path in boards if not machine.stop):
            try:
                _one_board(context, display, path)
            except Busy as busy:
                _passed_over(context, path, str(busy))
            except (KarrError, OSError) as error:
                context.terminal.message(f"error: {path} is skipped: {error}")
                failed = True
            machine.forget()
    context.result(display.events)
    return 128 + machine.stop.signal if machine.stop.signal else int(failed)


def _has_agent(context: Context, path: Path, board: Board) -> bool:
    try:
        return TicketMode(context.machine, path, board).has_agent()
    except KarrError:
        return True  # The sweep of this board will report its invalid settings.


def _one_board(context: Context, display: TickDisplay, path: Path) -> None:
    board = context.machine.boards.at(path)
    assert board, "it was found a moment ago"
    one = BoardSweep(context.actor, path, board, display.show)
    board.pull()
    if not board.config():
        return
    if why := one.why_not():
        _passed_over(context, path, why)
    elif context["--dry-run"]:
        cards = one.cards()
        context.say(f"{path}: " + (f"would work the cards {listed(cards, 20)}" if cards else "no card can be picked"))
    elif ticked := one.run(force=context["--force"], echo=context["--verbose"]):
        display.print_news(ticked)


def _passed_over(context: Context, path: Path, why: str) -> None:
    if context["--verbose"] or context["--dry-run"]:  # Cron would mail this every few minutes.
        context.say(f"{path} is skipped: {why}")


def _overview(context: Context, boards: Mapping[Path, Board]) -> int:
    terminal, hub = context.terminal, context.hub
    views = [BoardView.of(context.machine, path, board) for path, board in boards.items()]
    hub.reload()
    questions = hub.mailbox.waiting()
    if context.json:
        asked = [{**question.ask.fields, **question.resolution(time.time())} for question in questions]
        return context.result({"boards": [view._asdict() for view in views], "questions": asked})
    for view in views:
        terminal.line((view.directory, "bold"))
        facts = [
            ("cards", ", ".join(f"{count} {status}" for status, count in view.counts.items()) or "none"),
            *(("in progress", card) for card in view.in_progress),
            *(("blocked", card) for card in view.blocked),
            ("disabled", view.disabled),
            ("lock", "held, so an agent or a step is at work" if view.locked else None),
            ("agent", view.agent or view.obstacle),
        ]
        terminal.facts(facts)
    if questions:
        terminal.line(("Open questions", "bold"))
        terminal.table([(f"#{q.id}", q.state(time.time()), q.text, "/".join(q.ask.options)) for q in questions], "  ")
    return 0
