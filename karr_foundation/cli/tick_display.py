"""Shows what a tick does, as lines, as a progress line, or as JSON."""

import json
import time
from pathlib import Path
from typing import Any

from ..execution.events import TickEvent
from ..execution.ticked import Ticked
from ..machine import notify, output
from ..model.card_names import short_card
from ..model.stamps import span
from ..model.step import Step
from ..model.words import event_words, listed, printed, shortened
from ..model.work import COMMON_ERROR
from ..recent import Recent
from .context import Context

_TAIL_LINES = 5

_NO_CONCERN = ("chain_done", "job_changed")  # These events need no person, so --quiet leaves them out.


class TickDisplay:
    """Takes the events of `chain` and `run`. Without `summaries`, the line that ends each tick is left out.

    An `endless` display is a worker's. It draws no progress, and prints one line of JSON for each event.
    """

    def __init__(
        self,
        context: Context,
        *,
        summaries: bool = True,
        endless: bool = False,
        state: Path | None = None,
        own: str | None = None,
    ) -> None:
        """`state` is the directory that has the steps' output, if that is not the hub's own.

        Without `summaries`, a step's chain is named only if it is not the `own` one, but one that this has called.
        """
        self._state, self._own = state, own
        self.events: list[dict[str, Any]] = []
        self._context = context
        self._terminal = context.terminal
        self._summaries = summaries
        self._endless = endless
        self._running: dict[tuple[str, str], float] = {}
        self._partial: dict[tuple[str, str], str] = {}
        self._said: Recent[tuple[str, ...], None] = Recent(2000 if endless else 50_000)
        self._drawn_at = 0.0

    def show(self, event: TickEvent) -> None:
        """Show one event, or keep it for the JSON."""
        context, step = self._context, event.step
        if event.kind == "progress":
            self._progress()
        elif step and event.kind == "output":
            self._echo((event.name, step.id), event.text)
        elif context.json:
            told = {"event": event.kind, "name": event.name or None, "step": step and step.id, "detail": event.text}
            if not self._endless:
                self.events.append(told)
            elif event.kind in ("running", "job") or self._first_time(event, step.id if step else ""):
                self._terminal.line(json.dumps(told))
        elif step:
            self._step(event, step)
        elif (self._summaries and not self._endless) or (event.kind != "summary" and self._first_time(event, "")):
            context.say(event.text)

    def print_news(self, ticked: Ticked) -> None:
        """Under --quiet, print each thing that needs a person, the first time that this machine sees it."""
        context = self._context
        if not context.quiet:
            return
        items = {
            r.key: f"step {r.step} of chain {r.name or r.chain} needs a new plan: {r.reason}" for r in ticked.unattended
        }
        items |= {key: alert.message for key, alert in ticked.alerts.items() if alert.event not in _NO_CONCERN}
        warnings = context.warnings.keys() if context.holds_warnings else []
        try:
            new = notify.unprinted(context.hub.state_directory, [*items, *warnings])
        except OSError:
            new = [*items, *warnings]
        for key in new:
            if key not in items:
                self._terminal.message(f"warning: {key}")
            elif not context.json:
                self._terminal.line(items[key])
                if key in ticked.alerts and (said := ticked.alerts[key].output):
                    self._terminal.block(said, "    | ")
                if key in ticked.alerts and (fix := ticked.alerts[key].fix):
                    self._terminal.line(f"    {fix}")

    def _step(self, event: TickEvent, step: Step) -> None:
        context, key = self._context, (event.name, step.id)
        if event.kind == "running":
            self._running[key] = time.monotonic()
            if not context["--verbose"]:
                return
        elif self._running.pop(key, None):
            self._echo(key, "\n" if self._partial.get(key) else "")
            self._partial.pop(key, None)
        elif (self._endless and event.kind == "skipped") or not self._first_time(event, step.id):
            return
        what = step.kind + (f" {step.ticket}" if step.ticket else "")
        where = f" in {step.repo}" if step.repo not in ("", ".") else ""
        opening = "  " if context["--dry-run"] else ""
        opening += f"[{event.name}] " if event.name and (self._summaries or self._own not in (None, event.name)) else ""
        word = _card_word(event, step) if step.traits.works_card else event_words(event.kind)
        subject, text = f"step {step.id} ({what}){where}", event.text
        if step.traits.works_card and step.is_for_a_card_item:
            subject = f"{short_card(step.member.item)} {shortened(step.work.title or '', 50)}".rstrip()
            text += f"; {step.work.diffstat.words}" if event.kind == "done" and step.work.diffstat else ""
        excuse = " (it may fail, so the chain goes on)" if event.kind == "failed" and step.is_excused else ""
        context.say(f"{opening}{subject}: ", (word, word), f" -- {text}{excuse}" if text else "")
        if event.kind == "failed" and step.ran_command and not context["--verbose"]:
            for line in output.last_lines(self._state or context.machine.state, step, _TAIL_LINES):
                context.say((f"    | {line}", "dim"))

    def _first_time(self, event: TickEvent, step_id: str) -> bool:
        """Say whether an event is news. `run` ticks again and again, and a waiting step need not say so each time."""
        key = event.name, str(event.step and event.step.chain), step_id, event.kind, event.topic or event.text
        if event.kind in ("done", "failed", "stale"):
            return True
        first = key not in self._said
        self._said.add({key: None})
        return first

    def _echo(self, key: tuple[str, str], text: str) -> None:
        """Print a step's output in whole lines, each prefixed with the step's id."""
        *lines, rest = (self._partial.pop(key, "") + text).split("\n")
        if len(rest) > 4096:
            lines.append(rest)
        else:
            self._partial[key] = rest
        if self._terminal.is_behind:
            self._context.warn(f"output is not read fast enough, so some is left out; `output {key[1]}` has it")
            return
        for line in lines:
            self._terminal.message(f"{key[1]} | {printed(line)}")

    def _progress(self) -> None:
        context, now = self._context, time.monotonic()
        if not self._terminal.live or self._endless or context.quiet or context.json or now - self._drawn_at < 0.1:
            return
        self._drawn_at = now
        names = {name for name, _ in self._running}
        counts = [context.hub.chain(name).counts() for name in names]
        done = f"[{sum(c['done'] for c in counts)}/{sum(sum(c.values()) for c in counts)} done] " if counts else ""
        running = listed(f"{step} {span(int(now - since))}" for (_, step), since in self._running.items())
        self._terminal.progress(f"{done}running {running}" if running else "waiting...")


def _card_word(event: TickEvent, step: Step) -> str:
    """Name an event of a ticket step. Such a step is pending between its phases too, which is no setback."""
    if event.kind != "requeued":
        return event_words(event.kind)
    if event.text != step.detail:
        return "waits"
    if step.work.suspended:
        return "asks"
    if step.work.is_handed_off:
        return "handed off"
    return "requeued" if step.result.outcome in (None, COMMON_ERROR) else "goes on"
