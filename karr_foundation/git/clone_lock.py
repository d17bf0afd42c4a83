"""The flock that lets one process at a time fetch, reconcile and push a namespace of a clone."""

import contextlib
import fcntl
import os
import random
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import CloneBusy, GitError
from ..local import files
from .remote import transport_timeout
from .repository import Git

_PULL = struct.Struct("dd")  # Stored after the mark: the monotonic start of the last pull, and the boot time.


class CloneLock:
    """Guards one namespace of a clone against the clone's other processes and threads.

    Packing, uploads and downloads each take such a lock too, under a name of their own.
    The lock file holds a random mark that each writer renews, so the others know when to list the refs again.
    """

    def __init__(self, git: Git, name: str) -> None:
        self._git = git
        self._path: Path = git.clone_state / f"{name}.lock"
        self._descriptor: int | None = None
        self._is_prepared = False

    def mark(self) -> bytes:
        """Return the mark that the last writer left."""
        if self._descriptor is not None:
            return os.pread(self._descriptor, 16, 0)
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read(16)
        except OSError:
            return b""

    def renew_mark(self) -> bytes:
        """Leave a new mark, and return it."""
        assert self._descriptor is not None, "refs are written only under the lock"
        mark = os.urandom(8).hex().encode()
        os.pwrite(self._descriptor, mark, 0)
        return mark

    def note_pull(self, began: float) -> None:
        """Record in the lock file that a pull has worked, and the monotonic time at which it began."""
        assert self._descriptor is not None, "refs are pulled only under the lock"
        with contextlib.suppress(OSError):
            os.pwrite(self._descriptor, _PULL.pack(began, time.time() - time.monotonic()), 16)

    def pulled_since(self, moment: float) -> bool:
        """Say whether some process of this clone has made a pull that began after that monotonic time."""
        assert self._descriptor is not None, "refs are pulled only under the lock"
        began, offset = _PULL.unpack(os.pread(self._descriptor, _PULL.size, 16).ljust(_PULL.size, b"\0"))
        same_boot = abs(time.time() - time.monotonic() - offset) < 1
        return bool(same_boot and moment <= began <= time.monotonic())

    def pulled_at(self) -> float | None:
        """Return the epoch time at which the clone's last good pull began, if it has made one. This takes no lock."""
        with contextlib.suppress(OSError, struct.error):
            return float(sum(_PULL.unpack_from(self._path.read_bytes(), 16)))
        return None

    @contextlib.contextmanager
    def held(self, within: float | None = None) -> Iterator[None]:
        """Hold the lock, which is reentrant. Raises CloneBusy after `within` seconds, or a long default timeout."""
        if self._descriptor is not None:
            yield
            return
        descriptor = self._open()
        try:
            self._acquire(descriptor, max(60, 3 * transport_timeout()) if within is None else within)
            self._descriptor = descriptor
            yield
        finally:
            self._descriptor = None
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child between fork and exec shares the descriptor.
            os.close(descriptor)

    def _open(self) -> int:
        try:
            if not self._is_prepared:
                self._git.make_state_directory()
                self._is_prepared = True
            return files.open_file(self._path, os.O_RDWR)
        except OSError as error:
            self._is_prepared = False
            if isinstance(error, PermissionError) and (path := next(files.unusable(self._path.parent, 1), None)):
                raise GitError(files.ownership_problem(path, self._git.directory)) from None
            raise GitError(f"cannot write to {self._git.common_directory}: {error.strerror}") from None

    def _acquire(self, descriptor: int, seconds: float) -> None:
        began = time.monotonic()
        limit = began + seconds
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if not self._git.keeps_waiting(limit):
                    raise CloneBusy(f"another process has held {self._path} for too long") from None
                time.sleep(random.uniform(0.001, min(0.05, 0.003 + (time.monotonic() - began) / 20)))
