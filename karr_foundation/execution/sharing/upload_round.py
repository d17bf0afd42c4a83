"""What the tasks of one round of uploads share: the queue, the view of the remote, and the record of their failures."""

import time
from collections.abc import Callable
from pathlib import Path

from ...errors import GitError, LostRace
from ...hub import generations
from ...hub.output_writer import OutputWriter
from ...local import state
from ...machine.upload_queue import Upload
from ...model.record import replace
from ...model.running.live_logs import LiveLog
from .upload_state import Task, UploadState
from .uploader import NOT_UPLOADED, STATE, Uploader, queue_in

_RACES = 4
_LEFT_FOR = 86400  # Seconds for which live output stays that no attempt of this clone is adding to.


class UploadRound:
    """Reads the clone's files as the round begins. The flock of the uploads must be held for as long as it is used."""

    def __init__(self, uploader: Uploader, folder: Path, writer: OutputWriter, failed_here: set[Task]) -> None:
        """`failed_here` has the tasks whose last try by this thread has failed. The round keeps it up to date."""
        self.config, self.warn, self.writer = uploader.config(), uploader.warn, writer
        self.state = self._saved = UploadState.load(folder / STATE)
        self._folder, self._clone_state, self._failed_here = folder, uploader.git.clone_state, failed_here
        writer.resume(self.state.refs)
        self.queue = queue_in(folder)
        self.running, self.ended = self.queue.running_and_ended()
        self.queued = {upload.token for upload in (*self.running, *self.ended)}
        self.occasion = uploader.occasion()  # The generations are then at least as new.
        self.generations = generations.current(writer.store.git)
        self.state = replace(self.state, tries={t: n for t, n in self.state.tries.items() if t in self.queued})

    def path_of(self, upload: Upload) -> Path:
        return self._clone_state / upload.file

    def is_forgotten(self, name: str, generation: int) -> bool:
        return generation < self.generations.get(name, 0)

    def still_live(self, queued: set[str]) -> dict[str, LiveLog]:
        """Return the index less what is over. An attempt that we do not know may run in another clone of this name."""

        def is_over(token: str, log: LiveLog) -> bool:
            return token not in queued and (token in self.state.live_tokens or time.time() - log.updated > _LEFT_FOR)

        return {
            token: log
            for token, log in self.writer.index().running.items()
            if not (is_over(token, log) or self.is_forgotten(log.name, log.generation))
        }

    def attempt(self, task: Task, work: Callable[[], None]) -> bool:
        """Do a task, again if the view of the remote was wrong. Note how that went, and say whether it worked."""
        why, may_start_afresh = None, True
        for _ in range(_RACES):
            try:
                work()
                why = None
                break
            except (GitError, OSError) as error:
                why = str(error)
                if type(error) is GitError and may_start_afresh:  # It is no failure of the remote, but of our store.
                    may_start_afresh = False
                    self.writer.start_afresh()
                elif not isinstance(error, LostRace):
                    break
        if why and not self.state.failures:
            self.warn(f"{NOT_UPLOADED}: {why}")
        self.note(task, why)
        return why is None

    def note(self, task: Task, why: str | None) -> None:
        """Store that a task has failed for a reason, or with None that nothing is wrong with it."""
        (self._failed_here.add if why else self._failed_here.discard)(task)
        self.state = self.state.after(task, why, time.time())
        self.save()

    def wait(self, task: Task) -> float:
        """Return the seconds until a task that has failed may be tried again."""
        return self.state.wait(task, time.time(), has_failed_here=task in self._failed_here)

    def save(self) -> None:
        self.state = replace(self.state, refs=self.writer.refs)
        if self.state != self._saved:
            state.write(self._folder / STATE, self.state.fields)
            self._saved = self.state
