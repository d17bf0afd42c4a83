"""Runs a machine's uploads on a thread of their own, so that a slow one delays no result and no lease."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ...errors import Warn
from ...git.remote import Remote
from ...git.repository import Git
from ...hub.layout import escaped_machine
from ...local import state
from ...machine.config import Config
from ...machine.upload_queue import UploadQueue

FOLDER, STATE = "shared-output", "uploads.json"
NOT_UPLOADED = "shared output stays in this clone for now, and is uploaded later"

Errand = Literal["sync", "restore", "prune"]
"""The command for which a person waits. It tries at once what has failed, and asks the remote what it has."""

_TOLD_AFTER = 10  # Seconds after which a command that only waits for its uploads says so.


def queue_in(folder: Path) -> UploadQueue:
    return UploadQueue(folder / "queue")


class Uploader:
    """Starts that thread whenever there is something to do. Any thread may call it.

    A machine that has never shared a log starts no thread, loads none of the code for it, and writes nothing.
    """

    def __init__(self, git: Git, config: Callable[[], Config], warn: Warn) -> None:
        self.git, self.config, self.warn = git, config, warn
        self._forgotten: str | None = None
        self._thread: threading.Thread | None = None
        self._guard, self._called = threading.Lock(), threading.Event()
        self._is_finishing = False
        self._errand: Errand | None = None

    @property
    def has_remote(self) -> bool:
        return Remote.of(self.git) is not None

    @property
    def folder(self) -> Path:
        """The directory that has the queue, the objects and the state of this machine's uploads."""
        return self.git.clone_state / FOLDER / escaped_machine(self.config().name)

    @property
    def queue(self) -> UploadQueue:
        return queue_in(self.folder)

    def occasion(self) -> str:
        """Return a text that changes whenever logs may have to go: each day, with the budget, and by `--forget`."""
        return f"{int(time.time() // 86400)} {self.config().keep_output} {self._forgotten}"

    def must_tidy(self, settled: str, errand: Errand | None, *, has_logs: bool) -> bool:
        """Say whether the logs need a look, given the `occasion` of the last one.

        A clone that knows of no logs looks only for `prune` and `--forget`, in case an earlier clone has left some.
        """
        if has_logs:
            return errand is not None or settled != self.occasion()
        return errand == "prune" or (self._forgotten is not None and not settled.endswith(self._forgotten))

    def trouble(self) -> str | None:
        """Say why an upload has failed, until it has been made up."""
        with contextlib.suppress(OSError):
            for folder in self._folders():
                for failure in state.section(state.read(folder / STATE), "failures").values():
                    return str(failure.get("why") if isinstance(failure, dict) else failure)
        return None

    def after_pull(self, forgotten: str | None) -> None:
        """Start to upload or tidy if that is due. `forgotten` is the version of the hub's list of forgotten names."""
        self._forgotten = forgotten
        with contextlib.suppress(OSError):
            if any(map(self._has_work, self._folders())):
                self.call()

    def call(self) -> None:
        """Have the queue looked at now."""
        with self._guard, contextlib.suppress(RuntimeError):  # This process may have no more threads.
            self._called.set()
            if self._thread is None and self.has_remote:
                thread = threading.Thread(target=self._work, daemon=True)
                thread.start()
                self._thread = thread

    def finish(self) -> None:
        """Wait until the logs that are complete have had their try. A signal cuts that short."""
        with self._guard:
            thread, self._is_finishing = self._thread, True
            self._called.set()
        if thread:
            thread.join(_TOLD_AFTER)
            if thread.is_alive():
                self.warn("still uploading shared output; if this is interrupted, a later tick makes that up")
            thread.join()
        self._is_finishing, self._errand = False, None

    def do_all(self, forgotten: str | None, errand: Errand) -> None:
        """Upload and tidy now, even what has failed a moment ago, and wait for that."""
        self._errand, self._is_finishing = errand, True
        self.after_pull(forgotten)
        self.finish()

    def _folders(self) -> list[Path]:
        """Return the machine's folder, and those of the names that it had before. Their logs still need care."""
        return [self.folder, *(other for other in sorted(self.folder.parent.glob("*")) if other != self.folder)]

    def _has_work(self, folder: Path) -> bool:
        stored = state.read(folder / STATE)
        is_due = self.must_tidy(str(stored.get("settled")), self._errand, has_logs=bool(stored.get("refs")))
        return is_due or bool(stored.get("failures")) or not queue_in(folder).is_empty()

    def _work(self) -> None:
        try:
            from .uploads import Uploads

            with contextlib.ExitStack() as opened:
                uploads = functools.cache(
                    lambda folder: opened.enter_context(contextlib.closing(Uploads(self, folder)))
                )
                while True:
                    self._called.clear()
                    is_last = self._is_finishing
                    pause = min(uploads(folder).round(self._errand, is_last=is_last) for folder in self._folders())
                    with self._guard:
                        if not self._called.is_set() and (is_last or pause == math.inf):
                            self._thread = None
                            return
                    self._called.wait(min(pause, threading.TIMEOUT_MAX))
        finally:
            with self._guard:
                if self._thread is threading.current_thread():
                    self._thread = None
