"""Runs git's network commands, within a time limit, from one shell that stays open.

Git has no way to keep `push` open, and forking Python for each one adds a quarter to its cost.
"""

import math
import os
import select
import shlex
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .process import Finished, Launcher, Session, awaited, signal_group


class Relay(Session):
    def __init__(self, launcher: Launcher, settings: Mapping[str, str]) -> None:
        super().__init__(launcher, "transport")
        self._settings = settings
        self._end = f"\n{os.urandom(8).hex()} "

    def run(self, arguments: Sequence[str], goes_on: Callable[[], bool]) -> Finished:
        """`goes_on` is asked ten times a second whether to keep waiting."""
        # The trap keeps the shell waiting after a TERM, while git removes its lock files.
        line = f'trap : TERM; {shlex.join(self._launcher.words(arguments))} </dev/null; echo "{self._end}$?"\n'
        self.send(line.encode())
        try:
            with awaited(self._command.pid):
                reply, timed_out = self._await(goes_on)
        except BaseException:
            self.close()
            raise
        out, ended, code = reply.rpartition(self._end.encode())
        if ended and not int(code) and not timed_out:
            return Finished(0, out, "")
        return Finished(int(code) if ended else 128, out, self._launcher.full_disks() + self.close(), timed_out)

    def _await(self, goes_on: Callable[[], bool]) -> tuple[bytes, bool]:
        reply, kill_at = bytearray(), math.inf
        poll = select.poll()
        poll.register(self._replies, select.POLLIN)
        while not (reply.endswith(b"\n") and self._end.encode() in reply[-32:]) and time.monotonic() < kill_at:
            if poll.poll(100):
                if not (chunk := os.read(self._replies.fileno(), 2**16)):
                    break
                reply += chunk
            elif kill_at == math.inf and not goes_on():
                signal_group(self._command.pid, signal.SIGTERM)
                kill_at = time.monotonic() + 1
        if kill_at != math.inf:
            signal_group(self._command.pid, signal.SIGKILL)
        return bytes(reply), kill_at != math.inf

    def send(self, request: bytes) -> None:
        if self._command is not None:
            self._errors.truncate(self._errors.seek(0))  # What earlier commands said is not this one's reason.
        super().send(request)

    def _launch(self, streams: tuple[Any, Any, Any]) -> Any:
        return self._launcher.start(["/bin/sh"], streams, self._settings)
