"""The flocks that a step holds while it runs: its directory, and its places under concurrency limits."""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from ..local import files


class Resource(NamedTuple):
    """Something on this machine that only one step may hold at a time, or as many steps as it has `places`."""

    path: Path
    busy: str
    """The message for when the resource is taken."""
    shared: bool = False
    places: int = 1
    perl: bool = False
    """Whether it is a `.karr.lock`, which Perl karr takes too."""
    is_transient: bool = False
    """Whether its file goes on release, since its name seldom comes again. It cannot be shared."""


class Busy(Exception):
    """A resource is held by somebody else."""

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource.busy)
        self.resource = resource


def local(state: Path, key: str, busy: str, *, shared: bool = False, places: int = 1) -> Resource:
    """Describe a resource whose lock file lies in the clone's state directory, and is named after `key`."""
    name = hashlib.sha256(os.fsencode(key)).hexdigest()[:24]
    return Resource(state / "locks" / name, busy, shared, places)


class HeldLocks:
    """The locks of one step. If it is `probing`, nothing is created or kept: `take` only finds out whether it could."""

    def __init__(self, *, probing: bool = False) -> None:
        self.paths: list[Path] = []
        self.probing = probing
        self._descriptors: list[int] = []
        self._transient: list[Path] = []

    def __enter__(self) -> "HeldLocks":
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def take(self, resource: Resource) -> None:
        """Lock a free place of the resource without waiting, or raise Busy."""
        for place in range(resource.places):
            with contextlib.suppress(BlockingIOError):
                self._lock(resource.path.with_suffix(f".{place}") if place else resource.path, resource)
                self.paths.append(resource.path)
                return
        raise Busy(resource)

    def release(self) -> None:
        # Other files stay, since whoever has opened a file just before its removal finds the resource busy.
        while self._transient:
            with contextlib.suppress(OSError):
                self._transient.pop().unlink()
        while self._descriptors:
            descriptor = self._descriptors.pop()
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child between fork and exec shares the descriptor.
            os.close(descriptor)

    def _lock(self, path: Path, resource: Resource) -> None:
        descriptor = self._open(path, resource)
        if descriptor is None:
            return
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if resource.shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            if not os.fstat(descriptor).st_nlink:  # Its last holder removed the file as we opened it.
                raise BlockingIOError
        except OSError:
            os.close(descriptor)
            raise
        self._descriptors.append(descriptor)
        if self.probing:
            self.release()
        elif resource.is_transient:
            self._transient.append(path)
        elif resource.perl:
            # Write our pid, since Perl karr removes the file on release unless it names another process.
            holder = {"pid": os.getpid(), "pgid": None, "agent_pid": None, "started": int(time.time())}
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, os.pwrite(descriptor, json.dumps(holder).encode(), 0))

    def _open(self, path: Path, resource: Resource) -> int | None:
        if not self.probing:
            try:
                if not resource.perl:
                    files.make_folder(path.parent)
                return files.open_file(path, os.O_RDWR | os.O_NOFOLLOW)
            except OSError:
                if not resource.perl:  # A step needs no write access to its directory.
                    raise
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK) if os.access(path, os.R_OK) else None
