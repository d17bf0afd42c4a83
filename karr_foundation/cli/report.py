"""The command `report`."""

import collections
import time
from collections.abc import Sequence

from ..execution.context import private_hub_path
from ..model.card_names import short_card
from ..model.question import on_step
from ..model.stamps import span
from ..model.words import last_printed, listed, plural, printed, shortened
from ..views import report as reports
from ..views.report import AgentReport, CardReport
from .arguments import UsageError
from .context import Context
from .terminal import Part

_USUAL_SPAN = 86400
_MOST_NOT_WORKED = 20
_LONGEST_TITLE = 40
_STYLES = {
    "blocked": "red",
    "review": "green",
    "merged": "green",
    "asking": "yellow",
    "unfinished": "yellow",
    "sent back": "yellow",
}


def report(context: Context) -> int:
    if context["CARD"] is not None:
        return _report_card(context, context["CARD"])
    if context["--diff"]:
        raise UsageError("--diff needs a CARD", context.command)
    seconds, hub = context.seconds("--since") or _USUAL_SPAN, context.desk.hub or context.hub
    found = AgentReport.of(hub, time.time() - seconds).with_boards(context.desk)
    if context.json:
        return context.result([card.plain() for card in found.cards])
    if not (found.cards or found.not_worked or found.coordinator_usd):
        context.say(f"No agent has run in the last {span(seconds)} (--since DURATION).")
        if private_hub_path().is_dir() and hub.directory != private_hub_path().resolve():
            context.say(f"For the runs of `karr-foundation`, add: --hub {private_hub_path()}")
        return 0
    print_report(context, found, f"In the last {span(seconds)}")
    return 0


def print_report(context: Context, found: AgentReport, opening: str) -> None:
    """Print the cards by what they need of a person, the most urgent first."""
    terminal = context.terminal
    terminal.line((f"{opening}: {_totals(found)}", "bold"))
    for heading, verdicts in reports.SECTIONS.items():
        if not (cards := found.having(verdicts)):
            continue
        terminal.line((f"{heading}:", _STYLES.get(verdicts[0], verdicts[0])))
        rows = [_row(card, names_verdict=len(verdicts) > 1) for card in cards]
        terminal.table(rows, "  ", [_remarks(context, card) for card in cards])
        if command := _next_command(verdicts[0], cards):
            terminal.line((f"  {context.command_line(command)}", "dim"))
    if found.not_worked:
        terminal.line("Not worked:")
        rows = [[short_card(item), why] for item, why in found.not_worked.items()]
        terminal.table(rows[:_MOST_NOT_WORKED], "  ")
        if (more := len(found.not_worked) - _MOST_NOT_WORKED) > 0:
            terminal.line((f"  and {more:,} more", "dim"))


def _totals(found: AgentReport) -> str:
    verdicts = collections.Counter(card.verdict for card in found.cards)
    counts = "".join(f", {count} {verdict}" for verdict, count in sorted(verdicts.items()))
    totals = f"{plural(len(found.cards), 'card')}{counts}; {plural(found.runs, 'run')}, ${found.cost_usd:.2f}"
    if found.coordinator_usd:
        totals += f", of which ${found.coordinator_usd:.2f} for the coordinator"
    return totals + _without_price(sum(card.unpriced for card in found.cards))


def _without_price(count: int) -> str:
    return f"; {plural(count, 'run')} with no price" if count else ""


def _row(card: CardReport, *, names_verdict: bool) -> list[Part]:
    return [
        card.name,
        shortened(card.title, _LONGEST_TITLE),
        (card.verdict if names_verdict else "", _STYLES.get(card.verdict, card.verdict)),
        card.diffstat.words if card.diffstat or card.branch else "",
        plural(len(card.runs), "run") if card.runs else "",
        "" if card.cost_usd is None else f"${card.cost_usd:.2f}",
    ]


def _remarks(context: Context, card: CardReport) -> list[str]:
    """Return the lines that say what a card waits for or what went wrong, with the end of its agent's last message."""
    if card.verdict == "asking" and card.worked:
        asked = on_step(context.hub.mailbox.all(), card.worked.chain, card.worked.step.id)
        return [f"#{q.id}{' (answered)' * bool(q.reply)}: {shortened(q.text, 300)}" for q in asked]
    if card.verdict == "blocked" and card.standing:
        return [shortened(card.standing.card.block_reason, 300)]
    if card.verdict not in ("failed", "stale", "unfinished"):
        return []
    said = [f"| {shortened(line, 200)}" for line in last_printed(card.message or "", 2)]
    return [*filter(None, [shortened(card.detail, 300)]), *said]


def _next_command(verdict: str, cards: Sequence[CardReport]) -> list[str]:
    first, worked = cards[0].name, cards[0].worked
    if verdict == "failed" and worked and worked.step.work.is_handed_off and not worked.chain.is_past:
        return ["retry", worked.step.id, *["--name", worked.chain.name] * bool(worked.chain.name)]  # No agent runs.
    commands = {
        "asking": ["answer", "NUMBER", "ANSWER"],
        "failed": ["send-back", first, "NOTE"],
        "review": ["report", first, "--diff"],
        "merged": ["accept", *(card.name for card in cards)],
    }
    return commands.get(verdict, [])


def _report_card(context: Context, name: str) -> int:
    if context["--since"]:
        raise UsageError("--since does not go with a CARD", context.command)
    card, terminal = reports.named(context.desk, name), context.terminal
    diff = reports.diff(context.desk, context.desk.card(name)) if context["--diff"] else None
    if context.json:
        return context.result(card.plain() | ({} if diff is None else {"diff": diff}))
    terminal.line((f"{card.name} {card.title}", "bold"))
    terminal.facts(_facts(card))
    failed_check = card.work.feedback if card.check_passed is False else None
    for heading, text in (("Note", card.note), ("Last message", card.message), ("The check said", failed_check)):
        if text:
            terminal.line(f"{heading}:")
            terminal.block("\n".join(map(printed, text.split("\n"))), "  | ")
    if card.diffstat:
        terminal.line(f"Changes: {card.diffstat.words}")
        terminal.table([(str(path), f"+{added} -{removed}") for path, added, removed in card.diffstat.paths], "  ")
        if (more := card.diffstat.files - len(card.diffstat.paths)) > 0:
            terminal.line((f"  and {more:,} more", "dim"))
    if not card.runs and card.standing and card.standing.card.body:
        terminal.line("The hub has no run on this card. The card says:")
        terminal.block(card.standing.card.body, "  | ")
    if diff:
        terminal.line()
        terminal.block(diff)
    elif diff is not None:
        context.warn(f"{card.name} has no unmerged branch, so there is no diff")
    return 0


def _facts(card: CardReport) -> list[tuple[str, Part]]:
    runs = f"{len(card.runs)}, by {listed(card.agents)} on {listed(card.machines)}"
    runs += "" if card.turns is None else f"; {plural(card.turns, 'turn')}"
    runs += "" if card.cost_usd is None else f"; ${card.cost_usd:.2f}"
    check = {True: "passed", False: "failed", None: "not run"}[card.check_passed]
    on_board = card.standing.card if card.standing else None
    return [
        ("verdict", (card.verdict, _STYLES.get(card.verdict, card.verdict))),
        ("card", on_board.status + f", blocked: {on_board.block_reason}" * on_board.blocked if on_board else ""),
        ("step", card.detail),
        ("runs", runs + _without_price(card.unpriced) if card.runs else ""),
        ("check", f"{check}: {shortened(card.work.check, 200)}" if card.work.check else "none" * bool(card.runs)),
        ("branch", (card.branch or "") if not card.standing or card.standing.tip else ""),
    ]
