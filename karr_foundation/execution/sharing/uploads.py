"""Does the rounds of one machine name's uploads: complete logs, what has to go, and the running steps' news."""

import functools
import math
import shutil
from pathlib import Path

from ...errors import CloneBusy, GitError, KarrError
from ...git.clone_lock import CloneLock
from ...git.side_store import SideStore
from ...hub.output_writer import OutputWriter
from ...local import files
from . import log_uploads
from .live_uploads import LOOK_EVERY, LiveUploads
from .upload_round import UploadRound
from .upload_state import Task
from .uploader import FOLDER, Errand, Uploader

_LOCK_WAIT = 10  # Seconds for which a last round waits for another process, which otherwise does its work too.


class Uploads:
    """Belongs to the uploader's thread. A flock lets one process of the clone upload at a time, for all of them."""

    def __init__(self, uploader: Uploader, folder: Path) -> None:
        self._uploader, self._folder = uploader, folder
        self._store = SideStore(uploader.git, folder / "objects", is_cache=False)
        self._writer = OutputWriter(self._store, folder.name)
        self._lock = CloneLock(self._store.git, FOLDER)
        self._live, self._failed_here = LiveUploads(), set[Task]()

    def close(self) -> None:
        self._store.git.close()

    def round(self, errand: Errand | None, *, is_last: bool) -> float:
        """Do what is due, and return the seconds until more may be, which may be infinite. This never raises."""
        try:
            with self._lock.held(_LOCK_WAIT * is_last):
                files.make_folder(self._folder, 0o700)
                round = UploadRound(self._uploader, self._folder, self._writer, self._failed_here)
                return self._work(round, errand, with_live=not is_last)
        except CloneBusy:
            return LOOK_EVERY
        except (KarrError, OSError) as error:
            self._uploader.warn(f"shared output cannot be uploaded: {error}")
            return math.inf

    def _work(self, round: UploadRound, errand: Errand | None, *, with_live: bool) -> float:
        writer, is_former = self._writer, self._folder != self._uploader.folder
        if is_former and round.queue.is_empty() and not writer.refs:
            return self._give_up_the_name()
        to_restore = writer.blobs() if errand == "restore" else {}
        waits = [log_uploads.send(round, insists=errand is not None)]
        if not self._uploader.must_tidy(round.state.settled, errand, has_logs=bool(writer.refs)):
            round.note("tidy", None)
        elif errand or not round.wait("tidy"):
            if is_former and round.queue.is_empty() and writer.is_outdated():
                return self._give_up_the_name()
            round.attempt("tidy", functools.partial(log_uploads.tidy, round, to_restore))
        waits += [round.wait("tidy")] if "tidy" in round.state.failures else []
        if not round.running:
            round.note("live", None)
        elif with_live:
            waits.append(self._live.send_if_due(round))
        round.save()
        if writer.has_garbage:
            try:
                writer.sweep()
            except GitError:
                writer.start_afresh()
                round.save()
        return min(waits)

    def _give_up_the_name(self) -> float:
        """Stop caring for a name that the machine had before. It has no logs left, or another clone has it now."""
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        return math.inf
