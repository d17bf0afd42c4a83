"""Ends process groups, and recognises those that a dead tick left behind."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Literal

from ..local.identity import birth, read_or_empty, stat_fields
from ..model.step import DEFAULT_GRACE

_STATE_FIELD, _GROUP_FIELD = 0, 2  # These are indexes into the result of `stat_fields`.
_LOOK_EVERY = 0.5  # A look at the group's members reads all of /proc, so it is taken only this often.


def end(
    group: int,
    reap: Callable[[], object] = lambda: None,
    grace: float = DEFAULT_GRACE,
    must_hurry: Callable[[], bool] = lambda: False,
) -> None:
    """Send the group SIGTERM, then SIGKILL if it outlives the `grace`.

    `reap` is called while we wait. It must reap a leader that is our own child, or the zombie keeps the group alive.
    Once `must_hurry` returns true, the group gets no more than the default grace in all.
    """
    for signal_number, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, 0.5)):
        began = looked = time.monotonic()
        try:
            os.killpg(group, signal_number)
            while (now := time.monotonic()) < began + (min(patience, DEFAULT_GRACE) if must_hurry() else patience):
                time.sleep(0.01)
                reap()
                os.killpg(group, 0)
                if now >= looked + _LOOK_EVERY:
                    looked = now
                    if not is_alive(group):  # Only zombies are left, which a container's first process may never reap.
                        break
        except (ProcessLookupError, PermissionError):
            return


def kill(group: int) -> None:
    """Send SIGKILL to whatever of the group we may signal."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def is_alive(group: int) -> bool:
    """Say whether any process of the group can still act, whoever owns it."""
    if _probe(group) == "gone":
        return False
    if members := _members(group):
        return any(state != b"Z" for state in members.values())
    # Either /proc is missing or hides other users' processes, or the last member has been reaped meanwhile.
    return _probe(group) != "gone"


def is_orphan(group: int, born: str | None, token: str) -> bool:
    """Say whether a group that a tick recorded is still alive, and its number has not gone to another process.

    `born` is what `birth` returned for its leader, and `token` is that of the attempt that it ran.
    """
    if not is_alive(group):
        return False
    if (leader := birth(group)) is not None:
        return leader == born
    # The group's processes inherit the token in $KARR_OUTPUT. A group that we may not signal counts as ours.
    return _probe(group) == "out of reach" or any(
        token.encode() in read_or_empty(f"/proc/{p}/environ") for p in _members(group)
    )


def _probe(group: int) -> Literal["reachable", "out of reach", "gone"]:
    """Ask the kernel whether the group exists, zombies included, and whether we may signal it."""
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return "gone"
    except PermissionError:
        return "out of reach"
    return "reachable"


def _members(group: int) -> dict[int, bytes]:
    """Return the state of each process in the group. Only Linux can tell."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()] if sys.platform == "linux" else []
    found = {pid: stat_fields(pid) for pid in pids}
    return {pid: fields[_STATE_FIELD] for pid, fields in found.items() if fields and int(fields[_GROUP_FIELD]) == group}


def why_unendable(group: int) -> str:
    """Say why a step stays running: its process group cannot be ended."""
    return f"its process group {group} cannot be ended, as under sudo; end it there (sudo kill -- -{group})"
