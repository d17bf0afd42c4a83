"""Works out how many commands one tick can run at once within the limits that `ulimit` has set for it."""

import os
import resource
from typing import NamedTuple

_FILES_RESERVED, _FILES_PER_JOB = 60, 10
_MEMORY_RESERVED, _MEMORY_PER_JOB = 320 * 2**20, 14 * 2**20  # A job has a thread's stack, and its last output.
_ARENA = 64 * 2**20  # Glibc reserves this much address space for each thread, up to eight for each core.


class Capacity(NamedTuple):
    """How many jobs fit, and which limit is the reason if that is fewer than were wanted."""

    jobs: int
    limit: str | None = None


def capacity(wanted: int) -> Capacity:
    """Return how many of the wanted jobs fit. That is at least one."""
    found = Capacity(wanted)
    files, memory = (resource.getrlimit(limit)[0] for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_AS))
    if files != resource.RLIM_INFINITY and (jobs := max(1, (files - _FILES_RESERVED) // _FILES_PER_JOB)) < found.jobs:
        found = Capacity(jobs, f"the limit on open files (ulimit -n) is {files}")
    if memory != resource.RLIM_INFINITY:
        jobs = min(found.jobs, max(1, memory // _MEMORY_PER_JOB))
        while jobs > 1 and _memory_for(jobs) > memory:
            jobs -= 1
        if jobs < found.jobs:
            found = Capacity(jobs, f"the limit on memory (ulimit -v) is {memory // 2**20} MiB")
    return found


def _memory_for(jobs: int) -> int:
    own_threads = 10  # The threads for the git processes, lease renewal and the terminal.
    return _MEMORY_RESERVED + jobs * _MEMORY_PER_JOB + min(jobs + own_threads, 8 * (os.cpu_count() or 1)) * _ARENA
