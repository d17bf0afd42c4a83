"""One command that runs in a thread of its own, so that the tick can go on talking to git."""

import signal
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import KarrError
from ..machine import child, output
from ..machine.agent_output import StreamText
from ..machine.child import Exit
from ..machine.journal import Journal
from ..machine.watchdog import Watchdog
from ..model.attempt import Outcome
from .events import Alarm
from .verdicts import Work

SHARED_OUTPUT = 8192

_UNRENEWED = Outcome("interrupted", "stopped: its lease could not be renewed")


class Job:
    def __init__(self, token: str, work: Work, journal: Journal, alarm: Alarm) -> None:
        self.token = token
        self.work = work
        self.finished = False
        self.watchdog: Watchdog | None = None
        self.share_output = False
        self.echo: Callable[[bytes], None] | None = None
        self._journal = journal
        self._alarm = alarm
        self._stop: Outcome | None = None
        self._exit: Exit | None = None
        self._raw = bytearray()
        self._outcome = Outcome("lost", "the tick could not follow the command")

    def start(self, environment: Mapping[str, str], log: Path) -> None:
        self._thread = threading.Thread(target=self._run, args=(environment, log), daemon=True)
        self._thread.start()

    def stop(self, outcome: Outcome) -> None:
        """End the command; it comes to `outcome` unless it has finished already."""
        self._stop = self._stop or outcome

    def conclude(self) -> Outcome:
        """Wait for the end. Call this from the tick's own thread, since judging may use git."""
        self._thread.join()
        if self.watchdog:
            self.watchdog.close()
        outcome, ended = self._outcome, self._exit
        if self.work.judge and ended:
            judged = self.work.judge(ended, bytes(self._raw))
            # Finished work counts even if the agent was stopped, but not if its outputs are unusable.
            stands = outcome.verdict not in ("done", "errored") and not (ended.stopped and judged.verdict == "done")
            chosen = outcome if stands else judged
            outcome = Outcome(chosen.verdict, chosen.detail, {**judged.result, **outcome.result}, judged.claim_name)
            self._journal.ended(self.token, outcome)
        return outcome

    def _run(self, environment: Mapping[str, str], log: Path) -> None:
        try:
            self._outcome = self._attempt(environment, log)
        except OSError as error:
            if self._journal.notes[self.token].group is None:
                self._outcome = Outcome("unstarted", f"not started: {error}")
        finally:
            if not (self.work.judge and self._exit):
                self._journal.ended(self.token, self._outcome)
            self.finished = True
            self._alarm.ring()

    def _attempt(self, environment: Mapping[str, str], log: Path) -> Outcome:
        if self.watchdog and self.watchdog.expired:
            return Outcome("unstarted", "not started: claiming it took most of the lease; is `lease` too short?")
        if stop := self._stopping():
            return Outcome("unstarted", f"not started: {stop.detail}")
        work, values = self.work, log.with_name(f"{self.token}.values")
        variables = {**environment, **work.variables, "KARR_REPO": str(work.directory), "KARR_OUTPUT": str(values)}
        command = child.Command(work.command, work.directory, variables, work.timeout)
        file, text = output.OutputFile(log), StreamText() if work.streams_json else None

        def keep(chunk: bytes) -> None:
            if work.judge:
                self._raw += chunk
                del self._raw[: -output.KEPT]
            readable = text.feed(chunk) if text else chunk
            file.write(readable)
            if self.echo and readable:
                self.echo(readable)

        try:
            ended = child.run(command, keep, lambda: bool(self._stopping()), self._before_start)
        finally:
            file.close()
        if self.watchdog and not ended.error and self.watchdog.dismiss():
            self.stop(_UNRENEWED)
            ended = ended._replace(stopped=True)
        # A shutdown signals the command as well as us, and the command may die first.
        self._exit = ended = ended._replace(stopped=ended.stopped or bool(ended.code and self._alarm.signal))
        result: dict[str, Any] = {"exit": ended.code, "seconds": round(ended.seconds, 2)}
        if self.share_output:
            result["output"] = file.tail(SHARED_OUTPUT).decode(errors="replace")
        return self._by_exit(ended, result, values)

    def _by_exit(self, ended: Exit, result: dict[str, Any], values: Path) -> Outcome:
        fault = None
        try:
            if outputs := output.take_values(values):
                result["outputs"] = outputs
        except KarrError as error:
            fault = str(error)
        if ended.stopped and (stop := self._stopping()):
            return stop._replace(result=result)
        if ended.code:
            return Outcome("errored", ended.detail, result)
        return Outcome("failed", fault, result) if fault else Outcome("done", ended.detail, result)

    def _before_start(self, group: int) -> None:
        if self.watchdog:
            self.watchdog.guard(group)
        self._journal.starting(self.token, group)

    def _stopping(self) -> Outcome | None:
        if self._alarm.signal:
            self.stop(Outcome("interrupted", f"interrupted by {signal.Signals(self._alarm.signal).name}"))
        elif self.watchdog and self.watchdog.expired:
            self.stop(_UNRENEWED)  # In case the watchdog's own process has been killed.
        return self._stop
