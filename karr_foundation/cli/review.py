"""The commands `accept`, `send-back` and `reject`."""

import collections
import signal

from ..model.words import last_printed, shortened, tallied
from ..operations import reviews
from ..operations.accept import AcceptOptions
from ..operations.accept import accept as land
from ..operations.reviews import Reviewed
from .context import Context
from .signals import on_signals

_STYLES = {"accepted": "green", "sent back": "yellow", "left": "red"}
_TAIL_LINES = 5


def accept(context: Context) -> int:
    """Land cards. Exits 3 if any was sent back or left."""
    stops: list[int] = []
    on_signals(stops.append)  # The check must be ended, and its worktree removed.

    def echo(chunk: bytes) -> None:
        for line in last_printed(chunk.decode(errors="replace"), len(chunk)) if context["--verbose"] else ():
            context.terminal.message(f"    | {line}")

    results = []
    options = AcceptOptions(context["--verify"], context["--squash"], context["--anyway"], lambda: bool(stops), echo)
    for reviewed in land(context.actor, context.desk, context["CARD"], options):
        results.append(reviewed)
        _tell(context, reviewed, needs_a_person=reviewed.outcome != "accepted")
    if len(results) > 1:
        context.say((tallied(collections.Counter(result.outcome for result in results)), "bold"))
    context.result([result.plain() for result in results])
    if stops:
        context.terminal.message(f"Interrupted by {signal.Signals(stops[0]).name}; the same command goes on from here.")
        return 128 + stops[0]
    return 0 if all(result.outcome == "accepted" for result in results) else 3


def send_back(context: Context) -> int:
    _tell(context, reviewed := reviews.send_back(context.actor, context.desk, context["CARD"], context["NOTE"]))
    return context.result(reviewed.plain())


def reject(context: Context) -> int:
    reviewed = reviews.reject(
        context.actor, context.desk, context["CARD"], context["NOTE"] or "", again=context["--again"]
    )
    _tell(context, reviewed)
    return context.result(reviewed.plain())


def _tell(context: Context, reviewed: Reviewed, *, needs_a_person: bool = False) -> None:
    if context.json or (context.quiet and not needs_a_person):
        return
    cause, _, output = reviewed.detail.partition("\n")
    outcome = reviewed.outcome, _STYLES.get(reviewed.outcome, "")
    context.terminal.line(f"{reviewed.name} {shortened(reviewed.card.text('title'), 60)}: ", outcome, f" -- {cause}")
    for line in last_printed(output, _TAIL_LINES):
        context.terminal.line((f"    | {line}", "dim"))
