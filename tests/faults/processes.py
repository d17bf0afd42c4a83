"""Strikes the processes that a fault run has started, and their descendants."""

import collections
import contextlib
import os
import resource
import signal
import subprocess

CAN_FILL_DISKS = hasattr(resource, "prlimit")


def suspend(pids):
    """Stop these processes and their commands, and return all that were stopped.

    Git goes on, since the remote's end of a push is among its children here.
    """
    stopped = set()
    while new := set(_family(pids, lambda name: not name.startswith("git"))) - stopped:
        _send(new, signal.SIGSTOP)
        stopped |= new
    return stopped


def resume(pids):
    _send(pids, signal.SIGCONT)


def fill_disk(process):
    """Let a process, and whatever it starts from now on, write no byte to any file."""
    _limit([process.pid], 0)


def free_disk(process):
    if process.poll() is None:
        _limit([process.pid], resource.RLIM_INFINITY)
        _limit(_family([process.pid], lambda name: True), resource.RLIM_INFINITY)


def _limit(pids, size):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def _family(pids, follows):
    """Return the processes and their descendants, leaving out each child whose name is not one to follow."""
    children = collections.defaultdict(list)
    for line in subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,comm="], text=True).splitlines():
        pid, parent, name = line.split(None, 2)
        if follows(os.path.basename(name)):
            children[int(parent)].append(int(pid))
    family = list(pids)
    for pid in family:
        family += children[pid]
    return family
