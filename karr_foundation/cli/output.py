"""The command `output`."""

import codecs
import time

from ..errors import KarrError
from ..git import backoff
from ..model import attempt_records, output_pieces
from ..model.chain import EXEC_HISTORY, Chain
from ..model.output_pieces import Piece
from ..model.steering import revisions
from ..model.words import printed
from ..views import history, missing_output
from ..views.output import UPLOAD_TIME, USUAL_WAIT, Found, OutputFinder, Wanted, chosen_attempt
from . import on_machine
from .arguments import UsageError
from .context import Context

_PULL_EVERY = 2


class _Printer:
    """Prints a step's output: raw to a pipe, as escaped lines to a terminal, and into one string for --json."""

    def __init__(self, context: Context) -> None:
        self.text = ""
        self.position = 0
        """How far the present attempt's output has been printed."""
        self.has_gaps = False
        self._context = context
        self._last_lines = context.number("--tail")
        self._in_mid_line = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show(self, finder: OutputFinder, wanted: Wanted) -> Found:
        """Print what is new of an attempt, and return that. `--tail` cuts only what there is at the first call."""
        found, count = finder.find(wanted, self.position, last_lines=self._last_lines), self._last_lines
        if count is not None and (start := output_pieces.start_of_last_lines(found.pieces, count)) is not None:
            self.position, found = start, found._replace(pieces=output_pieces.after(found.pieces, start), start=start)
        self._last_lines, self.has_gaps = None, self.has_gaps or bool(found.left_out)
        self._add_pieces(found.pieces)
        return found

    def finish(self) -> None:
        self._add(b"", last=True)

    def _add_pieces(self, pieces: list[Piece]) -> None:
        for content in output_pieces.joined(pieces, self.position, in_mid_line=self._in_mid_line):
            self._add(content)
        if pieces:
            self.position, self._in_mid_line = pieces[-1].end, not pieces[-1].content.endswith(b"\n")

    def _add(self, content: bytes, *, last: bool = False) -> None:
        terminal = self._context.terminal
        if not (self._context.json or terminal.is_tty):
            terminal.raw(content)
            return
        self.text += self._decoder.decode(content, last)
        if not self._context.json:
            *lines, self.text = self.text.split("\n")
            for line in [*lines, self.text] if last and self.text else lines:
                terminal.line(printed(line))


def output(context: Context) -> int:
    given, follows = context.number("--attempt", least=1), context["--follow"]
    if given and context["--agent"]:
        raise UsageError("give --attempt or --agent, not both", context.command)
    printer = _Printer(context)
    context, _ = on_machine.refreshed(context)
    chain = _chosen_chain(context)
    step = revisions.find(chain, context["STEP"])
    wanted = Wanted.of(context.hub, chain, step, chosen_attempt(step, given, agent=context["--agent"]))
    wait = UPLOAD_TIME if follows else USUAL_WAIT
    finder = OutputFinder(context.hub.repository, may_fetch=not context["--no-sync"], wait=wait)
    try:
        if follows:
            wanted, found = _Follower(context, finder, printer).follow(wanted)
        else:
            found = printer.show(finder, wanted)
    finally:
        printer.finish()
    if not context.terminal.closed:
        _explain(context, wanted, found)
    about = {"step": step.id, "attempt": wanted.record.attempt, "host": wanted.record.host}
    is_complete = found.extent == "all" and not (wanted.is_running or printer.has_gaps)
    return context.result(about | {"output": printer.text, "complete": is_complete})


def _chosen_chain(context: Context) -> Chain:
    """Return the chain that the options pick. An `exec` clears its chain, so `--name exec` means the latest one."""
    if context.name == EXEC_HISTORY and context["--chain"] is None:
        hub = context.hub
        present = [chain for chain in hub.live_chains() if chain.is_exec]
        if chains := [*present, *(history.whole(hub, row) for row in history.rows(hub, EXEC_HISTORY, 1))]:
            return max(chains, key=lambda chain: chain.header.created or "")
    return context.chosen_chain(must_exist=True)


def _explain(context: Context, wanted: Wanted, found: Found) -> None:
    """Say what is missing, or raise if that is everything."""
    step, record = wanted.step, wanted.record
    if record.attempt > step.attempts and not context["--attempt"]:
        raise KarrError(f"step {step.id} has run no {'agent' if context['--agent'] else 'command'}")
    if why := missing_output.explain(context.machine, wanted, found, context.hub_options):
        if found.is_failure:
            raise KarrError(why)
        context.warn(why)
    is_check = step.traits.works_card and record.holder and not (record.agent or context["--attempt"])
    if is_check and not context.quiet and (run := attempt_records.last_by_an_agent(step)):
        context.terminal.message(
            f"That is the step's check. For the agent's run before it: --attempt {run}, or --agent"
        )


class _Follower:
    """Prints a step's attempts as they go, until the step has ended."""

    def __init__(self, context: Context, finder: OutputFinder, printer: _Printer) -> None:
        self._context, self._finder, self._printer = context, finder, printer
        self._pull_at, self._failures = time.monotonic() + _PULL_EVERY, 0
        self._shown: tuple[Wanted, Found] | None = None

    def follow(self, wanted: Wanted) -> tuple[Wanted, Found]:
        """Begin with this attempt. Returns the last one that has been shown, with the last that was found of it."""
        context, has_pulled, was_past = self._context, True, wanted.chain.is_past
        while not context.terminal.closed:
            chain, step, attempt = wanted.chain, wanted.step, wanted.record.attempt
            has_ended = attempt <= step.attempts and not wanted.is_running
            # Output on the remote is looked for with each pull, and output in this clone all the time.
            is_due = has_ended or (wanted.is_running and (has_pulled or wanted.is_here))
            if is_due and (wanted.record.agent or not context["--agent"]) and not wanted.record.no_command:
                self._show(wanted)
            goes_on = step.state == "running" or (step.state == "pending" and not chain.progress.can_never_run(step))
            if has_ended and context["--attempt"]:
                break
            if chain.is_past and goes_on and not (has_ended or was_past):
                raise KarrError(f"chain {chain.id} was replaced")
            if not (has_ended or (goes_on and not chain.is_past)):
                break
            if not has_ended:
                has_pulled = self._rest()
                chain = self._now(chain)
            wanted = Wanted.of(context.hub, chain, revisions.find(chain, step.id), attempt + has_ended)
        return self._shown or (wanted, Found([], "nothing"))

    def _show(self, wanted: Wanted) -> None:
        """Print what is new. What an attempt lacks is told as the next one begins, or at once while it still runs."""
        if self._shown and self._shown[0].record.attempt != wanted.record.attempt:
            self._tell_of(*self._shown)
            self._printer.position = 0
        found = self._printer.show(self._finder, wanted)
        self._shown = wanted, found
        if not wanted.is_running:
            return
        if why := missing_output.of_gaps(found):
            self._context.warn(why)
        is_ours = wanted.step.claim.is_by(self._context.config.name)  # Its file may be just about to appear.
        if found.failure or (found.extent == "nothing" and not is_ours):
            self._tell_of(wanted, found)

    def _tell_of(self, wanted: Wanted, found: Found) -> None:
        context = self._context
        if why := missing_output.explain(context.machine, wanted, found, context.hub_options):
            context.warn(why)

    def _rest(self) -> bool:
        """Wait a moment, and renew the view. Returns whether that was by a pull."""
        time.sleep(0.1)
        if is_due := time.monotonic() >= self._pull_at:
            self._failures = 0 if self._context.refresh(self._context.name) else self._failures + 1
            self._pull_at = time.monotonic() + max(_PULL_EVERY, backoff.outage_pause(self._failures))
        self._context.hub.catch_up()
        return is_due

    def _now(self, chain: Chain) -> Chain:
        """Return the chain as it is now, from the history if it has been replaced since."""
        hub = self._context.hub
        if hub.header(chain.name).id == chain.id:
            return hub.chain(chain.name)
        if not (entry := hub.history.find(chain.history_name, chain.id)):
            raise KarrError(f"chain {chain.id} was replaced")
        return hub.history.chain(entry)
