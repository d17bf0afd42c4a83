"""One command that runs in a thread of its own, so that the tick can go on talking to git."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ...errors import GitError, KarrError, will_pass
from ...machine import child, groups, output
from ...machine.child import Exit
from ...machine.journal import Journal
from ...machine.masking import Masker
from ...machine.transcript import Transcript
from ...machine.watchdog import Watchdog
from ...model.record import replace
from ...model.running.attempt import Outcome
from ...model.step import Result
from ..context import MachineContext
from ..kinds.decisions import RunCommand
from . import launch
from .leases import Lease, LeaseKeeper
from .output_keeper import OutputKeeper

_JUDGED_BYTES = 2**20  # An agent is judged by this much of the end of its output.
_UNRENEWED = Outcome("interrupted", "stopped: its lease could not be renewed")


class _NotStarted(Exception):
    """Ends an attempt before its command has begun."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Attempt:
    """Runs the command of one claim, a step's or the coordinator's, and puts its outcome into the journal."""

    def __init__(
        self,
        machine: MachineContext,
        journal: Journal,
        leases: LeaseKeeper,
        token: str,
        command: RunCommand,
        keeper: OutputKeeper,
        *,
        echo: Callable[[bytes], None] | None = None,
    ) -> None:
        """The output goes to the `keeper`, and to `echo` as it comes."""
        self.finished = False
        self.keeper = keeper
        self._environment = machine.environment
        self._wakeup, self._stop_request = machine.wakeup, machine.stop
        self._journal = journal
        self._leases, self._warn = leases, machine.warn
        self._lease: Lease | None = None
        self._watchdog: Watchdog | None = None
        self._claim_is_decided = threading.Event()
        self._is_stuck = self._is_let_go = self._is_abandoned = False
        self._token = token
        self._command = command
        self._echo = echo
        self._stopped_as: Outcome | None = None
        self._refusal: Outcome | None = None
        self._exit: Exit | None = None
        self._raw_output = bytearray()
        self._masker, self._text_masker, self._stream = Masker(command.secrets), Masker(command.secrets), Transcript()
        self._outcome = Outcome("lost", "the tick could not follow the command")
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def spawn_ahead(self) -> None:
        """Start the command's shell while the claim is being stored. The shell waits at its gate until `start`."""
        if not (self._command.prepare or self._command.source):
            with contextlib.suppress(RuntimeError):  # `start` tries again.
                self._thread.start()

    def discard(self) -> None:
        """End the shell that was spawned ahead, since the claim has not landed. The journal is left as it is."""
        self._claim_is_decided.set()
        if self._thread.is_alive():
            self._thread.join()

    def start(self, lease: Lease) -> None:
        """Start the command of a claim that has landed. Raises RuntimeError if this process may have no more threads.

        Call this from the tick's own thread: preparing may use git.
        """
        try:
            if self._command.prepare and not self._stopped_as:
                self._command.prepare()
        except KarrError as error:
            self._refusal = Outcome("unstarted" if will_pass(error) else "failed", f"not started: {error}")
        self._lease, self._watchdog = lease, lease.watchdog
        self._claim_is_decided.set()
        if self._thread.ident is None:
            self._thread.start()

    def stop(self, outcome: Outcome) -> None:
        """End the command, and make `outcome` the attempt's outcome unless it has finished already."""
        self._stopped_as = self._stopped_as or outcome

    def abandon(self) -> None:
        """End the command because the tick has failed. If the command cannot be ended, do not wait for it."""
        self._is_let_go = True
        self.stop(Outcome("interrupted", "interrupted: its tick failed"))

    @property
    def result(self) -> Result:
        """What the command itself has come to, once the attempt has finished."""
        return self._outcome.result

    def conclude(self) -> Outcome:
        """Wait for the end, and return the outcome. Call this from the tick's own thread: judging may use git."""
        self._thread.join()
        outcome, ended = self._outcome, self._exit
        if self._command.judge and ended:
            judged = self._command.judge(ended, bytes(self._raw_output))
            # Finished work counts even if the agent was stopped, but not if its outputs are unusable.
            has_finished = judged.ending == "done" or (judged.work is not None and judged.work.is_handed_off)
            stands = outcome.ending not in ("done", "errored") and not (ended.stopped and has_finished)
            chosen = outcome if stands else judged
            outputs = {**outcome.result.outputs, **judged.result.outputs}
            result = replace(outcome.result, outcome=judged.result.outcome, outputs=outputs)
            work = judged.work
            if work is not None and work.is_handed_off:
                work = replace(work, outputs=outputs)  # The attempt that ends the step passes them on.
            if run := judged.run:  # A secret may show only once the agent's JSON is decoded.
                note, message = (text and self._masker.whole(text) for text in (run.note, run.message))
                run = replace(run, note=note, message=message)
            outcome = judged._replace(
                ending=chosen.ending, detail=self._masker.whole(chosen.detail), result=result, work=work, run=run
            )
            self._journal.ended(self._token, outcome)
        return outcome

    def _follow(self) -> None:
        """Run the attempt's thread. An outcome that needs no judge goes into the journal before the tick is woken."""
        try:
            self._outcome = self._run()
        except _NotStarted as refusal:
            self._outcome = refusal.outcome
        except (OSError, MemoryError) as error:
            cause = str(error) or "out of memory"
            if self._journal.entries[self._token].group is None:
                self._outcome = Outcome("unstarted", f"not started: {cause}")
            else:
                self._outcome = Outcome("lost", f"the tick could not follow the command: {cause}")
        finally:
            self._claim_is_decided.wait()
            if self._lease and not (self._is_abandoned or (self._command.judge and self._exit)):
                self._journal.ended(self._token, self._outcome)
            self.keeper.close()
            self.finished = True
            self._wakeup.wake()

    def _run(self) -> Outcome:
        if self._claim_is_decided.is_set():
            self._await_claim()  # A command that may not start needs no shell.
        stem = self.keeper.path.with_name(self._token)
        with self._with_source(), launch.prepared(self._command, self._environment, stem) as process:
            ended = child.run(
                process,
                self._keep,
                must_stop=lambda: bool(self._reason_to_stop()),
                before_start=self._before_start,
                waits_for=self._waits_for,
                must_hurry=lambda: bool(self._watchdog and self._watchdog.expired),
            )
            left = self._command.source.copy.new_files() if self._command.source else []
        if ended.error:
            self._await_claim()
            self.keeper.open()
        self._keep(b"")
        values = Path(process.environment["KARR_OUTPUT"])
        if ended.abandoned:
            self._is_abandoned = True  # The journal entry stays open; a later tick waits for the process group.
            return Outcome("interrupted", groups.why_unendable(int(self._journal.entries[self._token].group or 0)))
        if self._watchdog and not ended.error and self._watchdog.dismiss():
            self.stop(_UNRENEWED)
            ended = ended._replace(stopped=True)
        # A shutdown signals the command as well as us, and the command may die first.
        self._exit = ended = ended._replace(stopped=ended.stopped or bool(ended.code and self._stop_request))
        result = replace(self.keeper.result(), exit=ended.code, seconds=round(ended.seconds, 2))
        names = (self._masker.whole(os.fsencode(path).decode(errors="replace"))[-200:] for path in left)
        return self._outcome_of(ended, replace(result, left_files=tuple(names)), values)

    @contextlib.contextmanager
    def _with_source(self) -> Iterator[None]:
        """Have the chain's source on this machine during the block. Without it the step fails, so somebody hears."""
        with contextlib.ExitStack() as stack:
            if source := self._command.source:
                try:
                    stack.enter_context(source.copy.in_use(source.tree, source.load))
                except (KarrError, OSError) as error:
                    why = str(error).partition("\n")[0]
                    why += "; if the hub's copy is damaged, `job sync` mends it" * isinstance(error, GitError)
                    raise _NotStarted(Outcome("failed", f"not started: its source cannot be unpacked: {why}")) from None
            yield

    def _keep(self, chunk: bytes) -> None:
        """Mask a chunk of output before it goes anywhere, and pass it on. An empty chunk flushes what was held back."""
        last = not chunk
        readable = self._masker.feed(chunk, last=last)
        if self._command.judge:
            self._raw_output += readable
            del self._raw_output[:-_JUDGED_BYTES]
        if self._command.streams_json:
            # The stream cuts text into pieces, so a secret may become whole only here.
            text = (self._stream.feed(readable) if readable else b"") + (self._stream.feed(b"") if last else b"")
            readable = self._text_masker.feed(text, last=last)
        self.keeper.write(readable)
        if self._echo and readable:
            try:
                self._echo(readable)
            except Exception as error:  # The caller's trouble with showing output must not end a good command.
                self._echo = None
                self._warn(f"the output of a step is no longer shown: {error!r}")

    def _outcome_of(self, ended: Exit, result: Result, values: Path) -> Outcome:
        """Judge by the exit status, and take in the values that the command wrote to $KARR_OUTPUT."""
        fault = None
        try:
            result = replace(result, outputs=output.take_values(values, self._masker))
        except KarrError as error:
            fault = str(error)
        if ended.stopped and (stop := self._reason_to_stop()):
            return stop._replace(result=result)
        if ended.code:
            return Outcome("errored", ended.detail, result)
        return Outcome("failed", fault, result) if fault else Outcome("done", ended.detail, result)

    def _await_claim(self) -> None:
        """Wait until the claim has landed, and raise _NotStarted unless the command may then start."""
        self._claim_is_decided.wait()
        if not self._lease:
            raise _NotStarted(Outcome("unstarted", "not started: its claim did not land"))
        if self._refusal:
            raise _NotStarted(self._refusal)
        if self._watchdog and self._watchdog.expired:
            why = "claiming it took most of the lease; is `lease` too short?"
            raise _NotStarted(Outcome("unstarted", f"not started: {why}"))
        if stop := self._reason_to_stop():
            raise _NotStarted(Outcome("unstarted", f"not started: {stop.detail}"))

    def _before_start(self, group: int) -> None:
        self._await_claim()
        self.keeper.open()  # Not before the claim has landed: a rival tick would use the same file name.
        if self._watchdog:
            self._watchdog.guard(group, self._command.grace)
        self._journal.starting(self._token, group)

    def _waits_for(self, group: int) -> bool:
        """Say whether to keep waiting for a process group that cannot be ended. The first call reports it as stuck."""
        if self._lease and not self._is_stuck:
            self._is_stuck = True
            self._leases.report_stuck(self._lease, groups.why_unendable(group))
        return not (self._stop_request or self._is_let_go)

    def _reason_to_stop(self) -> Outcome | None:
        if number := self._stop_request.signal:
            self.stop(Outcome("interrupted", f"interrupted by {signal.Signals(number).name}"))
        elif self._watchdog and self._watchdog.expired:
            self.stop(_UNRENEWED)  # The watchdog's own process may have been killed.
        return self._stopped_as
