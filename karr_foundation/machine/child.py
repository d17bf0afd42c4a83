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
from . import groups

PROGRAM = "git-karr-chain"

# The command starts only when a line arrives. Until then its process id can be noted, and if we die
# first it never runs. It shares the first line, which saves a second shell and keeps line numbers.
_GATE = "read -r karr_gate || exit; exec <{stdin}; "
_CHUNK = 2**16


class Command(NamedTuple):
    text: str
    directory: Path
    environment: Mapping[str, str]
    timeout: float = 0
    stdin: str = os.devnull


class Exit(NamedTuple):
    code: int
    seconds: float = 0
    timed_out: bool = False
    stopped: bool = False
    error: str | None = None
    """Why it could not be started."""

    @property
    def detail(self) -> str:
        if self.error:
            return f"could not start: {self.error}"
        return f"exit={self.code}" + (f" (timed out after {round(self.seconds)}s)" if self.timed_out else "")


@functools.cache
def program() -> str | None:
    """The installed `git-karr-chain`, even when PATH is cron's."""
    places = [os.path.dirname(os.path.abspath(path)) for path in (sys.argv[0], sys.executable) if path]
    return shutil.which(PROGRAM, path=os.pathsep.join([*places, os.environ.get("PATH", "")]))


def inherited_environment() -> dict[str, str]:
    """Ours, less what git or an outer step set for us, and with this program within reach."""
    kept = {k: v for k, v in os.environ.items() if k not in REPOSITORY_VARIABLES and not OUR_VARIABLES.fullmatch(k)}
    folders = kept.get("PATH", os.defpath).split(os.pathsep)
    if (found := program()) and os.path.dirname(found) not in folders:
        kept["PATH"] = os.pathsep.join([*folders, os.path.dirname(found)])
    return kept


def run(
    command: Command,
    output: Callable[[bytes], None],
    must_stop: Callable[[], bool] = lambda: False,
    before_start: Callable[[int], None] = lambda group: None,
) -> Exit:
    """If `before_start` raises, the command does not run."""
    gate, opener = os.pipe()
    reader, writer = os.pipe()
    try:
        with os.fdopen(opener, "wb", 0) as opening:
            try:
                with os.fdopen(writer, "wb") as stream:
                    process = subprocess.Popen(
                        ["/bin/sh", "-c", _GATE.format(stdin=shlex.quote(command.stdin)) + command.text],
                        cwd=command.directory,
                        env={**command.environment, "PWD": str(command.directory)},
                        stdin=gate,
                        stdout=stream,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
            except (OSError, ValueError) as error:
                return Exit(-1, error=str(error))
            try:
                before_start(process.pid)
            except BaseException:
                opening.close()
                process.wait()
                raise
            opening.write(b"\n")
        return _supervise(process, _Pump(reader, output), command.timeout or math.inf, must_stop)
    finally:
        os.close(gate)
        os.close(reader)


class _Pump:
    def __init__(self, reader: int, output: Callable[[bytes], None]) -> None:
        self._reader = reader
        self._output = output
        self._poll = select.poll()
        self._poll.register(reader, select.POLLIN)
        self._open = True
        self._nap = 0.00005

    def turn(self, seconds: float) -> bool:
        """Pass on what arrives within that time, and say whether anything did."""
        if not self._open:
            time.sleep(min(seconds, self._nap))  # The exit usually follows at once.
            self._nap = min(1, self._nap * 1.5)
            return False
        if not self._poll.poll(seconds * 1000):
            return False
        chunk = os.read(self._reader, _CHUNK)
        self._open = bool(chunk)
        self._output(chunk)
        return self._open

    def finish(self) -> None:
        for _ in range(32):
            if not (self._open and self.turn(0)):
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


def _supervise(process: "subprocess.Popen[bytes]", pump: _Pump, timeout: float, must_stop: Callable[[], bool]) -> Exit:
    began, timed_out, stopped = time.monotonic(), False, False
    try:
        while process.poll() is None:
            timed_out, stopped = time.monotonic() - began >= timeout, must_stop()
            if timed_out or stopped:
                break
            pump.turn(0.05)
    finally:
        seconds = time.monotonic() - began
        if timed_out or stopped or process.returncode is None:
            groups.end(process.pid, lambda: (process.poll(), pump.turn(0)))
    code = process.wait()
    pump.finish()
    return Exit(143 if timed_out else 128 - code if code < 0 else code, seconds, timed_out, stopped)
