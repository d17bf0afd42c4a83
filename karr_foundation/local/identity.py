"""Identifiers for this clone, this boot and a process, which tell them from a copy, a reboot or a reused pid."""

import contextlib
import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path

_START_TIME_FIELD = 19


def clone(state_directory: Path) -> str:
    """Return a text that a copy of this clone does not share, unless the whole machine was copied with it."""
    found = state_directory.stat()
    return hashlib.sha256(f"{os.uname().nodename} {found.st_dev} {found.st_ino}".encode()).hexdigest()[:12]


def clock(state_directory: Path) -> str:
    """Return a text that changes whenever monotonic times that this clone has stored stop meaning anything."""
    return f"{clone(state_directory)} {boot()}"


@functools.cache
def boot() -> str | None:
    """Return a text that identifies this boot of the machine."""
    if sys.platform == "linux":
        return read_or_empty("/proc/sys/kernel/random/boot_id").decode().strip()
    return birth(1)


def birth(pid: int) -> str | None:
    """Return a text that tells this process from any other with the same pid, or None if there is no such process."""
    if sys.platform == "linux":
        fields = stat_fields(pid)
        return f"{boot()} {fields[_START_TIME_FIELD].decode()}" if fields else None
    command = ["/bin/ps", "-o", "lstart=", "-p", str(pid)]
    return subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"}).stdout.strip() or None


def stat_fields(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat that follow the command name, or none if the process is gone."""
    return read_or_empty(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def read_or_empty(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
