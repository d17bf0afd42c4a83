"""Stops a `rerun_if_lost` step before another machine may repeat it.

It is a process of its own, this file run as a script, because it must act when the tick hangs or is dead.
"""

import contextlib
import os
import select
import signal
import sys
import time

SAFE_PART = 0.7  # Of the lease, counted from before the push that renewed it.

_FIRED = 3


class Watchdog:
    def __init__(self, lease: float, renewed_at: float) -> None:
        self._lease = lease
        self._deadline = renewed_at + lease * SAFE_PART
        self._theirs, self._ours = os.pipe()
        os.set_blocking(self._ours, False)

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._deadline

    def guard(self, group: int) -> None:
        import subprocess  # Not at the top, so that the script starts quickly.

        arguments = [str(group), str(self._deadline), str(min(2, self._lease * 0.1))]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *arguments],
            stdin=self._theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def renew(self, renewed_at: float) -> None:
        self._deadline = renewed_at + self._lease * SAFE_PART
        self._tell(str(self._deadline))

    def dismiss(self) -> bool:
        """Once the command has ended. Returns whether the watchdog had stopped it."""
        self._tell("end")
        return self._process.wait() == _FIRED

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)

    def _tell(self, line: str) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._ours, f"{line}\n".encode())


def _watch(group: int, deadline: float, grace: float) -> int:
    while select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
        lines = os.read(0, 2**16).split()
        if not lines:  # The tick has died.
            break
        if b"end" in lines:
            return 0
        deadline = float(lines[-1])
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        limit = time.monotonic() + grace
        while time.monotonic() < limit:
            time.sleep(0.01)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
    return _FIRED


if __name__ == "__main__":
    sys.exit(_watch(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])))
