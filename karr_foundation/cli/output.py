"""The command `output`."""

import codecs
import functools
import time
from pathlib import Path

from ..errors import KarrError
from ..git import backoff
from ..machine import output as outputs
from ..machine.config import host_name
from ..model.chain import Chain
from ..model.steering import revisions
from ..model.step import Step
from ..model.words import printed
from ..views.steps import where_output_is
from . import on_machine
from .context import Context

_PULL_EVERY = 3


class _Printer:
    """Prints a step's output: raw to a pipe, as escaped lines to a terminal, and into one string for --json."""

    def __init__(self, context: Context) -> None:
        self.text = ""
        self._context = context
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, content: bytes, *, last: bool = False) -> None:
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
    wanted = context.number("--attempt", least=1)
    context, _ = on_machine.refreshed(context)
    chosen = context.chosen_chain(must_exist=True)
    chain_id = chosen.id
    path_of = functools.partial(outputs.path_of, context.hub.state_directory, str(chain_id), context["STEP"])
    printer, position, following = _Printer(context), 0, None
    pull_at, failures = time.monotonic() + _PULL_EVERY, 0
    while True:
        chain = chosen if chosen.is_past else context.hub.chain(chosen.name)
        if chain.id != chain_id:
            raise KarrError(f"chain {chain_id} was replaced")
        step = revisions.find(chain, context["STEP"])
        will_run = step.state == "pending" and not chain.progress.can_never_run(step)
        attempt = wanted or step.attempts
        # Since the last poll, the attempt that we follow may have ended, and so may later attempts.
        for earlier in range(attempt if following is None else following, attempt):
            _copy(path_of(earlier), position, printer)
            position = 0
        path = path_of(attempt)
        following, position = attempt, _copy(path, position if attempt >= (following or 0) else 0, printer)
        goes_on = (will_run or step.state == "running") and (wanted is None or wanted >= step.attempts)
        if not (context["--follow"] and goes_on and not chain.is_past) or context.terminal.closed:
            break
        if step.state == "running" and step.claim.host != host_name():
            context.warn(f"step {step.id} runs on {step.claim.holder}, and its output can be followed only there")
        time.sleep(0.1)
        if time.monotonic() >= pull_at:
            failures = 0 if context.refresh(context.name) else failures + 1
            pull_at = time.monotonic() + max(_PULL_EVERY, backoff.outage_pause(failures))
        context.hub.catch_up()
    if step.verify and wanted is None and attempt > 1 and not (step.claim.agent or context.quiet):
        context.terminal.message(f"That is the step's check. For the agent's run before it: --attempt {attempt - 1}")
    printer.add(b"" if path.exists() or context.terminal.closed else _shared(context, chain, step, attempt), last=True)
    return context.result({"step": step.id, "attempt": attempt, "host": step.claim.host, "output": printer.text})


def _copy(path: Path, position: int, printer: _Printer) -> int:
    """Print the output from offset `position` on, and return the new offset. The file's start may have been dropped."""
    if not path.exists():
        return position
    with path.open("rb") as stream:
        dropped = outputs.dropped_before(stream)
        start = stream.tell()
        stream.seek(0 if position < dropped else start + position - dropped)
        printer.add(stream.read())
        return dropped + stream.tell() - start


def _shared(context: Context, chain: Chain, step: Step, attempt: int) -> bytes:
    """Return the output that a step has shared through the hub, or say where its output is instead."""
    if not step.traits.runs_command or not attempt:
        raise KarrError(f"step {step.id} has run no command")
    if attempt != step.attempts or not step.claim:
        raise KarrError(f"this machine has no output of attempt {attempt} of step {step.id}")
    if step.state == "running" or step.result.output is None:
        hint = "" if step.share_output else "; with `share_output: true` its end would be in the hub"
        raise KarrError(f"the output of step {step.id} is {where_output_is(context.machine, chain, step)}{hint}")
    return step.result.output.encode()
