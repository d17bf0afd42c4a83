"""Stops a `rerun_if_lost` step before another machine may repeat it.

The watchdog is a process of its own, this file run as a script, because it must act when the tick hangs or is dead.
"""

import contextlib
import os
import select
import signal
import sys
import time

SAFE_PART = 0.7
"""The share of the lease for which a command may run, counted from before the push that renewed the lease."""

_OVERRUN = 2.0  # The most seconds past the deadline that a command gets to stop.
_EXIT_FIRED = 3
_ON_GUARD = b"on guard\n"
_START_WITHIN = 20


class Watchdog:
    """The tick's handle on the watchdog process of one running step.

    The tick sends a new deadline down a pipe each time that it renews the lease. The process ends the command if the
    deadline passes or the pipe closes. All times are from `time.monotonic`.
    """

    def __init__(self, lease: float, renewed_at: float) -> None:
        self._lease = lease
        self._deadline = renewed_at + lease * SAFE_PART
        self._read_end, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed, so that the command must not start or go on."""
        return time.monotonic() >= self._deadline

    def guard(self, group: int, grace: float = _OVERRUN) -> None:
        """Start the watchdog process for the command's process group. Raises OSError unless it confirms its start.

        A command that the watchdog ends gets its `grace` only as far as the deadline allows.
        """
        import subprocess  # Not at the top, so that the script starts quickly.

        arguments = [str(group), str(self._deadline), str(min(_OVERRUN, self._lease * 0.1)), str(grace)]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *arguments],
            stdin=self._read_end,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdout
        with self._process.stdout as said:
            poll = select.poll()
            poll.register(said, select.POLLIN)
            on_guard = poll.poll(_START_WITHIN * 1000) and os.read(said.fileno(), 100) == _ON_GUARD
        if not on_guard:
            self._process.kill()
            self._process.wait()
            raise OSError(f"its watchdog did not start ({sys.executable} {__file__}); is the package being upgraded?")

    def renew(self, renewed_at: float) -> None:
        """Move the deadline, now that the lease has been renewed."""
        self._deadline = renewed_at + self._lease * SAFE_PART
        self._send(str(self._deadline))

    def dismiss(self) -> bool:
        """Let the watchdog exit, and return whether it had stopped the command. Call this after the command ends."""
        self._send("end")
        return self._process.wait() == _EXIT_FIRED

    def close(self) -> None:
        """Close the pipe. A watchdog that has not been dismissed then ends the command."""
        os.close(self._write_end)
        os.close(self._read_end)

    def _send(self, line: str) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._write_end, f"{line}\n".encode())


def _watch(group: int, deadline: float, overrun: float, grace: float) -> int:
    """Read deadlines from standard input until dismissed, or else end the group. Return the script's exit status."""
    os.write(1, _ON_GUARD)
    while select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
        lines = os.read(0, 2**16).split()
        if not lines:  # The tick has died.
            break
        if b"end" in lines:
            return 0
        deadline = float(lines[-1])
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        limit = min(time.monotonic() + grace, max(deadline, time.monotonic()) + overrun)
        while time.monotonic() < limit:
            time.sleep(0.01)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
    return _EXIT_FIRED


if __name__ == "__main__":
    sys.exit(_watch(int(sys.argv[1]), *map(float, sys.argv[2:])))
