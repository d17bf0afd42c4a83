"""Runs one shell command in a process group of its own."""

import functools
import math
import os
import select
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..git.process import REPOSITORY_VARIABLES
from ..model.outputs import OUR_VARIABLES
from ..model.step import DEFAULT_GRACE
from . import groups

PROGRAM = "git-karr-chain"

# The gate: the shell waits for a line on stdin before the command. So we can record its pid first, and if we die
# before that, the command never runs. The gate is on the command's first line, to save a shell and keep line numbers.
_GATE = "read -r karr_gate || exit; exec <{stdin}; "
_CHUNK_BYTES = 2**16
_TIMED_OUT_CODE = 143  # What a shell reports after SIGTERM.


class Command(NamedTuple):
    """Shell text for `run`, with its surroundings. Every command that a user gives us runs as one of these."""

    text: str
    directory: Path
    environment: Mapping[str, str]
    timeout: float = 0
    """The seconds after which the command is ended, or 0 for no limit."""
    stdin: str = os.devnull
    """The path of the file that the command reads as its standard input."""
    grace: float = DEFAULT_GRACE
    """The seconds between SIGTERM and SIGKILL, if the command is ended."""


class Exit(NamedTuple):
    """How a command ended."""

    code: int
    """The exit status: 128 plus the number of a fatal signal, 143 after a timeout, or -1 if it never started."""
    seconds: float = 0
    timed_out: bool = False
    stopped: bool = False
    """Whether the command was ended because the caller asked for that."""
    error: str | None = None
    """Why the command could not be started, or None if it was."""
    abandoned: bool = False
    """Whether the command still runs, because it cannot be ended and the caller would wait no longer."""

    @property
    def detail(self) -> str:
        """A short account of the ending, for logs and messages."""
        if self.error:
            return f"could not start: {self.error}"
        return f"exit={self.code}" + (f" (timed out after {round(self.seconds)}s)" if self.timed_out else "")


@functools.cache
def program() -> str | None:
    """Return the path of the installed `git-karr-chain`, or None. It is found even with cron's short PATH."""
    directories = [os.path.dirname(os.path.abspath(path)) for path in (sys.argv[0], sys.executable) if path]
    return shutil.which(PROGRAM, path=os.pathsep.join([*directories, os.environ.get("PATH", "")]))


def interpreter(text: str, *, is_script: bool) -> list[str]:
    """Return the program that reads the text from a file. We read a #! line as Linux does, so it needs no mode."""
    if not is_script:
        return ["/bin/sh"]
    if text.startswith("#!") and (words := text[2:].partition("\n")[0].strip().split(maxsplit=1)):
        return words
    return ["bash", "-euo", "pipefail"]


def inherited_environment() -> dict[str, str]:
    """Return the environment for a child: ours without what git or an outer step set, and with this program on PATH."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in REPOSITORY_VARIABLES and not OUR_VARIABLES.fullmatch(name)
    }
    folders = kept.get("PATH", os.defpath).split(os.pathsep)
    if (found := program()) and os.path.dirname(found) not in folders:
        kept["PATH"] = os.pathsep.join([*folders, os.path.dirname(found)])
    return kept


def run(
    command: Command,
    output: Callable[[bytes], None],
    must_stop: Callable[[], bool] = lambda: False,
    before_start: Callable[[int], None] = lambda group: None,
    waits_for: Callable[[int], bool] = lambda group: False,
    must_hurry: Callable[[], bool] = lambda: False,
) -> Exit:
    """Run the command to its end, and pass its standard output and error to `output` as they arrive.

    `output` gets an empty chunk when the pipe closes. `must_stop` is polled, and the command is ended once it returns
    true. `before_start` gets the id of the process group first; if it raises, the command does not run.
    If the group survives our signals, as under sudo, we keep passing on its output while `waits_for` returns true.
    `must_hurry` cuts a long grace short, as for `groups.end`.
    """
    gate_reader, gate_writer = os.pipe()
    output_reader, output_writer = os.pipe()
    try:
        with os.fdopen(gate_writer, "wb", 0) as gate:
            try:
                with os.fdopen(output_writer, "wb") as stream:
                    process = subprocess.Popen(
                        ["/bin/sh", "-c", _GATE.format(stdin=shlex.quote(command.stdin)) + command.text],
                        cwd=command.directory,
                        env={**command.environment, "PWD": str(command.directory)},
                        stdin=gate_reader,
                        stdout=stream,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
            except (OSError, ValueError) as error:
                return Exit(-1, error=str(error))
            try:
                before_start(process.pid)
            except BaseException:
                gate.close()
                process.wait()
                raise
            gate.write(b"\n")
        pump = _OutputPump(output_reader, output)
        return _supervise(process, pump, command, must_stop, waits_for, must_hurry)
    finally:
        os.close(gate_reader)
        os.close(output_reader)


class _OutputPump:
    """Passes what a command writes into its pipe on to a callback."""

    def __init__(self, reader: int, output: Callable[[bytes], None]) -> None:
        self._reader = reader
        self._output = output
        self._poll = select.poll()
        self._poll.register(reader, select.POLLIN)
        self._open = True
        self._nap = 0.00005

    def forward(self, seconds: float) -> bool:
        """Wait up to `seconds` for a chunk of output, pass it on, and return whether there was any."""
        if not self._open:
            time.sleep(min(seconds, self._nap))  # The exit usually follows at once.
            self._nap = min(1, self._nap * 1.5)
            return False
        if not self._poll.poll(seconds * 1000):
            return False
        chunk = os.read(self._reader, _CHUNK_BYTES)
        self._open = bool(chunk)
        self._output(chunk)
        return self._open

    def finish(self) -> None:
        """Pass on what is left in the pipe once the command has exited."""
        for _ in range(32):  # Bounded, since a process that was left behind may write for ever.
            if not (self._open and self.forward(0)):
                break
        if self._open:
            # A service that the command left running still has the pipe, and would die without a reader.
            subprocess.run(
                ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"],
                stdin=self._reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )


def _supervise(
    process: "subprocess.Popen[bytes]",
    pump: _OutputPump,
    command: Command,
    must_stop: Callable[[], bool],
    waits_for: Callable[[int], bool],
    must_hurry: Callable[[], bool],
) -> Exit:
    """Forward output until the process exits, and end its whole group on a timeout or a request to stop."""

    def reap_and_forward() -> None:
        process.poll()
        pump.forward(0)

    began = time.monotonic()
    timed_out = stopped = False
    try:
        while process.poll() is None:
            timed_out = time.monotonic() - began >= (command.timeout or math.inf)
            stopped = must_stop()
            if timed_out or stopped:
                break
            pump.forward(0.05)
    finally:
        seconds = time.monotonic() - began
        if timed_out or stopped or process.returncode is None:
            groups.end(process.pid, reap_and_forward, command.grace, must_hurry)
    while (timed_out or stopped) and groups.is_alive(process.pid):
        if not waits_for(process.pid):
            pump.finish()
            return Exit(_TIMED_OUT_CODE, seconds, timed_out, stopped, abandoned=True)
        next_look = time.monotonic() + 0.25
        while time.monotonic() < next_look:
            pump.forward(0.05)
        process.poll()
        groups.kill(process.pid)  # The group may have started a process that we can reach.
    code = process.wait()
    pump.finish()
    if timed_out:
        code = _TIMED_OUT_CODE
    elif code < 0:  # Python negates the number of a fatal signal, where a shell adds 128 to it.
        code = 128 - code
    return Exit(code, seconds, timed_out, stopped)


def keeping_the_end(said: bytearray) -> Callable[[bytes], None]:
    """Return a function that keeps the end of a command's output in `said`."""

    def keep(chunk: bytes) -> None:
        said[:] = (said + chunk)[-300:]

    return keep


def as_utf8(text: str) -> str:
    """Return what `subprocess` will encode to the text's UTF-8 bytes, whatever this machine's locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))
