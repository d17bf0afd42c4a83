"""Process groups: ending one, and recognising one that a dead tick left behind."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

GRACE = 2.0


def end(group: int, reap: Callable[[], object] = lambda: None) -> None:
    """TERM, a short grace, then KILL. `reap` collects the leader if it is our own child."""
    for number, patience in ((signal.SIGTERM, GRACE), (signal.SIGKILL, 0.5)):
        limit = time.monotonic() + patience
        try:
            os.killpg(group, number)
            while time.monotonic() < limit:
                time.sleep(0.01)
                reap()
                os.killpg(group, 0)
        except (ProcessLookupError, PermissionError):
            return


def end_orphan(group: int, born: str | None, token: str) -> None:
    """End a recorded group, unless its number has since gone to something else."""
    now = birth(group)
    if (now is not None and now == born) or (now is None and _has_member_of_attempt(group, token)):
        end(group)


@functools.cache
def boot() -> str | None:
    """Changes when the machine restarts."""
    return _read("/proc/sys/kernel/random/boot_id").decode().strip() if sys.platform == "linux" else birth(1)


def birth(pid: int) -> str | None:
    """With the pid, names one process for good; None if there is no such process."""
    if sys.platform == "linux":
        status = _status(pid)
        return f"{boot()} {status[19].decode()}" if status else None
    command = ["/bin/ps", "-o", "lstart=", "-p", str(pid)]
    return subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"}).stdout.strip() or None


def _has_member_of_attempt(group: int, token: str) -> bool:
    """For a group whose leader is gone. The token is part of $KARR_OUTPUT, which its members inherit."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()] if sys.platform == "linux" else []
    members = (pid for pid in pids if _status(pid)[2:3] == [b"%d" % group])
    return any(token.encode() in _read(f"/proc/{pid}/environ") for pid in members)


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the command name."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(path).read_bytes()
    return b""
