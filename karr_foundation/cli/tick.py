"""`chain` and `run`, and how they show what a tick does."""

import math
import re
import time
from typing import Any

from ..errors import GitError, KarrError
from ..execution.events import Event
from ..execution.executor import Executor, Ticked
from ..hub.store import ChainStore
from ..machine import notify, output
from ..model.stamps import span
from ..model.step import Step
from ..model.words import listed, outcome
from .context import Context
from .signals import on_signals
from .terminal import printed

_TAIL_LINES = 5


def chain(context: Context) -> int:
    context.hold_warnings = context.quiet and not context["--dry-run"]
    seconds = context.seconds("--for")
    display = _Display(context)
    name = context.name or None
    executor = _executor(context, display, name, math.inf if seconds is None else seconds)
    if context["--dry-run"]:
        executor.run()
    else:
        on_signals(executor.interrupt)
        try:
            display.news(executor.tick())
        except GitError as error:
            if not executor.signal:
                raise KarrError(f"nothing was run: {error}") from None
    chains = [context.hub.chain(other) for other in context.hub.names() if name in (None, other)]
    if not chains and not executor.signal:
        context.say(f"No chain {f'named {name} ' if name else ''}in {context.hub.git.directory}")
    about = [{"chain": c.id, "name": c.name or None, "state": c.state(), "counts": c.counts()} for c in chains]
    context.result({"chains": about, "events": display.events, "warnings": list(context.warnings)})
    return 128 + executor.signal if executor.signal else 0


def run(context: Context) -> int:
    from . import plan, status  # A cron tick needs neither.

    checked, name = plan.read(context)
    display = _Display(context, summaries=False)
    executor = _executor(context, display, name, math.inf)
    plan.store(context, checked, name)
    on_signals(executor.interrupt)
    try:
        ticked = executor.work_through(wait=context["--wait"])
    except GitError:
        if executor.signal:
            return 128 + executor.signal
        raise
    display.news(ticked)
    ended = context.hub.chain(name)
    if context.json or not context.quiet:
        status.report(context, ended, unfinished_only=True)
    if executor.signal:
        return 128 + executor.signal
    code = status.exit_code(ended)
    return 1 if ticked.trouble and (code == status.UNFINISHED or context.hub.refs.unpublished) else code


def _executor(context: Context, display: "_Display", name: str | None, seconds: float) -> Executor:
    jobs = context.number("--jobs", least=1)
    return Executor(
        ChainStore(context.hub),
        config=context.config,
        name=name,
        jobs=jobs,
        seconds=seconds,
        dry_run=bool(context["--dry-run"]),
        command=context["--command"],
        echo=context["--verbose"],
        report=display.show,
    )


class _Display:
    def __init__(self, context: Context, *, summaries: bool = True) -> None:
        self.events: list[dict[str, Any]] = []
        self._context = context
        self._terminal = context.terminal
        self._summaries = summaries
        self._running: dict[tuple[str, str], float] = {}
        self._partial: dict[tuple[str, str], str] = {}
        self._said: set[tuple[str, str, str]] = set()
        self._drawn_at = 0.0

    def show(self, event: Event) -> None:
        context, step = self._context, event.step
        if event.kind == "progress":
            self._progress()
        elif step and event.kind == "output":
            self._echo((event.name, step.id), event.text)
        elif context.json:
            self.events.append(
                {"event": event.kind, "name": event.name or None, "step": step and step.id, "detail": event.text}
            )
        elif step:
            self._step(event, step)
        elif self._summaries or (event.kind != "summary" and self._first_time(event, "")):
            context.say(event.text)

    def news(self, ticked: Ticked) -> None:
        """Under --quiet: each thing that needs a person, the first time that this machine sees it."""
        context = self._context
        if not context.quiet:
            return
        items = {
            want.key: f"step {want.step} of chain {want.name or want.chain} needs a new plan: {want.reason}"
            for want in ticked.unattended
        }
        items |= {key: alert["message"] for key, alert in ticked.alerts.items() if alert["event"] != "chain_done"}
        warnings = list(context.warnings) if context.hold_warnings else []
        try:
            new = notify.news(context.hub.git.state_directory, [*items, *warnings])
        except OSError:
            new = [*items, *warnings]
        for key in new:
            if key not in items:
                self._terminal.message(f"warning: {key}")
            elif not context.json:
                self._terminal.line(items[key])

    def _step(self, event: Event, step: Step) -> None:
        context, key = self._context, (event.name, step.id)
        if event.kind == "running":
            self._running[key] = time.monotonic()
            if not context["--verbose"]:
                return
        elif self._running.pop(key, None):
            self._echo(key, "\n" if self._partial.get(key) else "")
        elif not self._first_time(event, step.id):
            return
        what = step.kind + (f" {step.get('ticket')}" if step.get("ticket") else "")
        place = f" in {step.get('repo')}" if step.get("repo", ".") != "." else ""
        opening = (
            f"{'  ' if context['--dry-run'] else ''}{f'[{event.name}] ' if event.name and self._summaries else ''}"
        )
        word = outcome(event.kind)
        context.say(
            f"{opening}step {step.id} ({what}){place}: ", (word, word), f" -- {event.text}" if event.text else ""
        )
        if event.kind == "failed" and "exit" in step.result and not context["--verbose"]:
            path = output.path_of(context.hub.git.state_directory, step.get("chain"), step.id, step.get("attempts", 0))
            for line in output.last_lines(path, _TAIL_LINES):
                context.say((f"    | {printed(line)}", "dim"))

    def _first_time(self, event: Event, step_id: str) -> bool:
        """`run` ticks again and again, and a waiting step need not say so each time."""
        key = event.name, step_id, event.kind + re.sub("[0-9]+[dhms]", "", event.text)  # Less any countdown.
        first = key not in self._said or event.kind in ("done", "failed", "stale")
        self._said.add(key)
        return first

    def _echo(self, key: tuple[str, str], text: str) -> None:
        *lines, rest = (self._partial.pop(key, "") + text).split("\n")
        if len(rest) > 4096:
            lines.append(rest)
        else:
            self._partial[key] = rest
        for line in lines:
            self._terminal.message(f"{key[1]} | {printed(line)}")

    def _progress(self) -> None:
        context, now = self._context, time.monotonic()
        if not self._terminal.live or context.quiet or context.json or now - self._drawn_at < 0.1:
            return
        self._drawn_at = now
        names = {name for name, _ in self._running}
        counts = [context.hub.chain(name).counts() for name in names]
        done = f"[{sum(c['done'] for c in counts)}/{sum(sum(c.values()) for c in counts)} done] " if counts else ""
        running = listed(f"{step} {span(int(now - since))}" for (_, step), since in self._running.items())
        self._terminal.progress(f"{done}running {running}" if running else "waiting...")
