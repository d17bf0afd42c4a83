"""What we tell an agent about its card. The prompt travels only in $PROMPT, and holds none of the card's text."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence

from ....board import review
from ....board.card import Card
from ....board.config import BoardConfig
from ....model.step import Step
from ....model.work import Conflict

_LONGEST_QUOTE = 4000
_OPENING = (
    "You are working unattended in this repository, on one card of its karr board. Do what the card asks, "
    "check your work, and commit it. If you cannot go on, block the card and say why, rather than guess."
)

_LEFT_OPEN = ("progress", "stall", "timeout")
_NO_HAND_OFF = (
    "An earlier run ended without handing this card off. Look at what it did. If the work is complete, run the "
    "command for a finished card now. Nobody reads your replies: to ask something, use the command for that."
)
_MENDS = {
    "empty": "Commit the work on this branch, and hand off again. If there is nothing to change, block the card.",
    "unmerged": "Resolve the conflict, commit, and hand off again.",
    "protected": "Undo your changes to those paths, and hand off again. If the card needs them, block it.",
    "undeliverable": "Mend that, in the branch's history too, and hand off again. If you cannot, block the card.",
}

_TICKET = """\
{opening}

Your card is #{id}. Leave every other card alone. Stop when it is finished, handed off or blocked; \
a run that changes neither code nor the card's text counts as a stall.

{situation}Your claim name is {claim}. The commands, run in this directory:
{commands}
"""


def ticket_prompt(
    opening: str | None, card: Card, config: BoardConfig, claim: str, step: Step, conflicts: Sequence[Conflict] = ()
) -> str:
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
    situation = "".join(f"{paragraph}\n\n" for paragraph in (*_rules(step), *_past(step, card, config, conflicts)))
    fields = {"id": card.id, "claim": claim, "situation": situation, "commands": "\n".join(lines)}
    return _TICKET.format(opening=(opening or _OPENING).rstrip(), **fields).replace("\0", "")


def _rules(step: Step) -> Iterator[str]:
    """Yield a paragraph for each thing that the agent must know about its workplace."""
    if step.worktree:
        yield "This is a git worktree for this card alone. Stay on its branch, and commit; it is pushed for you."
    if step.verify:
        yield f"After your hand-off, this check must pass, so run it first:\n{_quoted(step.verify)}"
    if step.protect:
        yield "Your work is turned down if it changes any of these paths:\n" + _quoted("\n".join(step.protect))


def _past(step: Step, card: Card, config: BoardConfig, conflicts: Sequence[Conflict]) -> Iterator[str]:
    """Yield a paragraph for each thing that the agent must know about earlier runs on its card."""
    work, runs = step.work, step.agent_runs
    was_left_open = runs[-1].verdict in _LEFT_OPEN if runs else card.status == config.working_status and card.claimed_by
    if was_left_open and not (work.feedback or work.note):
        yield _NO_HAND_OFF
    if card.text(review.SENT_BACK):
        yield "A review has sent the card back. Its last note that starts with `Sent back` says what to change."
    for conflict in conflicts:
        yield f"Your branch no longer merges: it {conflict.words}. Run `git merge {conflict.commit}`, and resolve that."
    if work.feedback is not None and work.flaw:
        mend = _MENDS.get(work.flaw, "")
        yield f"The card has come back, since your hand-off was turned down:\n{_quoted(work.feedback)}\n{mend}"
    elif work.feedback is not None:
        yield f"The card has come back because that check failed. The end of its output:\n{_quoted(work.feedback)}"
    if work.note:
        yield f"A person has sent the card back, with this note:\n{_quoted(work.note)}"
    for exchange in work.answers:
        yield f"You have asked a person about this card:\n{_quoted(exchange)}"


def _quoted(text: str) -> str:
    return textwrap.indent(text.rstrip()[-_LONGEST_QUOTE:], "  | ", lambda line: True)
