"""What we tell an agent about its card. The prompt travels only in $PROMPT, and holds none of the card's text."""

import shlex
import textwrap
from collections.abc import Iterator

from ....board.card import Card
from ....board.config import BoardConfig
from ....model.step import Step

_LONGEST_QUOTE = 4000
_OPENING = (
    "You are working unattended in this repository, on one card of its karr board. Do what the card asks, "
    "check your work, and commit it. If you cannot go on, block the card and say why, rather than guess."
)

_TICKET = """\
{opening}

Your card is #{id}. Leave every other card alone. Stop when it is finished, handed off or blocked; \
a card that you leave unchanged counts as a stall.

{situation}Your claim name is {claim}. The commands, run in this directory:
{commands}
"""


def ticket_prompt(opening: str | None, card: Card, config: BoardConfig, claim: str, step: Step) -> str:
    """Return the prompt, with the commands that fit this board's statuses. `opening` replaces its first paragraph."""
    statuses, handoff = config.statuses, config.handoff
    ahead = statuses[statuses.index(card.status) :] if card.status in statuses else statuses
    hands_off = handoff in ahead and handoff != card.status and not config.holds_back(str(handoff))
    # Reaching the hand-off status ends the step, so the agent must claim the card in an earlier status.
    workplaces = ahead[: ahead.index(handoff)] if hands_off else ahead[:1]
    usable = [status for status in workplaces if not (status in config.terminal or config.holds_back(status))]
    start = next((status for status in usable if status in config.needs_claim), usable[0] if usable else None)
    finish = f"handoff {card.id} --note 'TEXT'" if hands_off else f"move {card.id} {shlex.quote(config.final)}"
    commands = {
        "read the card": f"show {card.id}",
        "claim it, before you start": start and f"move {card.id} {shlex.quote(start)} --claim {shlex.quote(claim)}",
        "record progress": f"note {card.id} 'TEXT'",
        "when it is finished": finish,
        "when you cannot go on": f"block {card.id} 'REASON'",
    }
    lines = [f"  git karr-chain board {command}  # {purpose}" for purpose, command in commands.items() if command]
    asking = "when a person must decide; then stop, and you are called again with the answer"
    lines.append(f"  git karr-chain ask --step {step.id} 'QUESTION'  # {asking}")
    situation = "".join(f"{paragraph}\n\n" for paragraph in _situation(step))
    fields = {"id": card.id, "claim": claim, "situation": situation, "commands": "\n".join(lines)}
    return _TICKET.format(opening=(opening or _OPENING).rstrip(), **fields).replace("\0", "")


def _situation(step: Step) -> Iterator[str]:
    """Yield a paragraph for each thing that the agent must know about its workplace and its earlier runs."""
    work = step.work
    if step.worktree:
        yield "This is a git worktree for this card alone. Stay on its branch, and commit; it is pushed for you."
    if step.verify:
        yield f"After your hand-off, this check must pass, so run it first:\n{_quoted(step.verify)}"
    if work.feedback is not None:
        yield f"The card has come back because that check failed. The end of its output:\n{_quoted(work.feedback)}"
    if work.note:
        yield f"A person has sent the card back, with this note:\n{_quoted(work.note)}"
    for exchange in work.answers:
        yield f"You have asked a person about this card:\n{_quoted(exchange)}"


def _quoted(text: str) -> str:
    return textwrap.indent(text.rstrip()[-_LONGEST_QUOTE:], "  | ", lambda line: True)
