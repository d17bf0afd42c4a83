"""Does one round of a machine's uploads: the logs that are complete, what has to go, and the running steps' news."""

import contextlib
import functools
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ...errors import CloneBusy, GitError, KarrError, LostRace
from ...git.clone_lock import CloneLock
from ...git.side_store import SideStore
from ...hub import generations
from ...hub.output_writer import OutputWriter
from ...local import files, state
from ...machine import output
from ...machine.upload_queue import Upload
from ...model.record import replace
from ...model.running import live_logs, log_volumes
from ...model.running.live_logs import LiveLog
from ...model.running.log_volumes import KEEP_DAYS, Log
from .upload_state import Task, UploadState
from .uploader import FOLDER, NOT_UPLOADED, STATE, Uploader

_MOST_IN_A_PUSH = 2**25  # Each push must end within the transport's timeout.
_ALONE_AFTER = 3  # A log that has failed this often goes alone, since it may be what the remote refuses.
_LOCK_WAIT = 10  # Seconds for which a last round waits for another process, which otherwise does its work too.
_LOOK_EVERY = 1.0
_LIVE_SWEEP_EVERY = 100  # Each upload of live output leaves a few small objects behind.
_RACES = 4


class Uploads:
    """Belongs to the uploader's thread. A flock lets one process of the clone upload at a time, for all of them."""

    def __init__(self, uploader: Uploader) -> None:
        self._uploader, self._warn = uploader, uploader.warn
        self._failed_here: set[Task] = set()
        self._live_uploads = 0
        self._open()

    def close(self) -> None:
        self._store.git.close()

    def round(self, *, is_last: bool, insists: bool) -> float | None:
        """Do what is due, and return the seconds until more may be, or None if nothing is left. This never raises."""
        if self._folder != self._uploader.folder:  # The config has given the machine another name.
            self.close()
            self._open()
        try:
            with self._lock.held(_LOCK_WAIT * is_last):
                files.make_folder(self._folder, 0o700)
                self._state = self._saved = UploadState.load(self._folder / STATE)
                self._writer.refs = self._state.refs
                self._store.prepare()
                return self._round(with_live=not is_last, insists=insists)
        except CloneBusy:
            return _LOOK_EVERY
        except (KarrError, OSError) as error:
            self._warn(f"shared output cannot be uploaded: {error}")
            return None

    def _open(self) -> None:
        uploader = self._uploader
        self._folder, self._queue = uploader.folder, uploader.queue
        self._store = SideStore(uploader.git, self._folder / "objects", is_cache=False)
        self._writer = OutputWriter(self._store, uploader.config().name)
        self._lock = CloneLock(self._store.git, FOLDER)
        self._state = self._saved = UploadState()

    def _round(self, *, with_live: bool, insists: bool) -> float | None:
        self._running, ended = self._queue.running_and_ended()
        self._queued = {upload.token for upload in (*self._running, *ended)}
        self._occasion = self._uploader.occasion()  # The generations are then at least as new.
        self._generations = generations.current(self._store.git)
        self._state = replace(self._state, tries={t: n for t, n in self._state.tries.items() if t in self._queued})
        waits = [self._send_logs(ended, insists=insists)]
        if self._uploader.must_tidy(self._state.settled, has_logs=bool(self._writer.refs)):
            if insists or not (self._wait("tidy") or self._wait("logs")):
                self._attempt("tidy", self._tidy)
            waits.append(self._wait("tidy") if "tidy" in self._state.failures else math.inf)
        else:
            self._state = self._state.after("tidy", None, 0)
        if not self._running:
            self._state = self._state.after("live", None, 0)
        elif with_live:
            waits.append(self._send_live_if_due())
        self._save()
        if self._writer.has_garbage:
            try:
                self._writer.sweep()
            except GitError:
                self._start_afresh()
                self._save()
        return None if min(waits) == math.inf else min(waits)

    def _send_logs(self, ended: list[Upload], *, insists: bool) -> float:
        """Upload complete logs, and return the seconds until those that have failed are tried again."""
        fresh = [upload for upload in ended if upload.token not in self._state.tries]
        while fresh and self._try_logs(fresh, is_retry=False):
            fresh = [upload for upload in fresh if upload.token in self._queued]
        is_due = not fresh and (insists or not self._wait("logs"))
        while left := [upload for upload in ended if upload.token in self._queued]:
            tries = self._state.tries
            seldom = [upload for upload in left if tries.get(upload.token, 0) < _ALONE_AFTER]
            if not (is_due and self._try_logs(seldom or [min(left, key=lambda u: tries[u.token])], is_retry=True)):
                return self._wait("logs")
        self._state = self._state.after("logs", None, 0)
        return math.inf

    def _try_logs(self, uploads: Sequence[Upload], *, is_retry: bool) -> bool:
        """Push as many of these logs as fit one push, and say whether that worked."""
        before = self._state.failures.get("logs")
        if not self._attempt("logs", functools.partial(self._push_logs, uploads)):
            tries = self._state.tries
            self._state = replace(self._state, tries={**tries, **{u.token: tries.get(u.token, 0) + 1 for u in uploads}})
            return False
        if before and not is_retry:  # Earlier logs still wait.
            self._state = replace(self._state, failures={**self._state.failures, "logs": before})
        return True

    def _push_logs(self, uploads: Sequence[Upload]) -> None:
        # A copy of this clone may have uploaded the start of a log, so its token alone does not show that it is there.
        stored = {(log.token, log.size) for logs in self._writer.volumes().values() for log in logs}
        logs = {log: self._path(upload) for upload in uploads if (log := self._log_of(upload))}
        paths = {log: path for log, path in logs.items() if (log.token, log.size) not in stored}
        kept = {log for logs in self._arranged(list(paths)).values() for log in logs}
        batch, later, size = list[Log](), set[str](), 0
        for log in filter(kept.__contains__, paths):
            size += log.size
            if size <= _MOST_IN_A_PUSH or not batch:
                batch.append(log)
            else:
                later.add(log.token)
        done = {upload.token for upload in uploads} - later
        if batch:
            self._publish(self._arranged(batch), self._queued - done, paths)
        for log in paths:
            if log.size > self._uploader.config().keep_output:
                self._warn(f"a log of chain {log.chain} is not shared: its {log.size:,} bytes exceed `keep_output`")
        for token in done:
            self._queue.remove(token)
        self._queued -= done

    def _log_of(self, upload: Upload) -> Log | None:
        """Describe a complete log, unless its file is gone. A killed tick has left it uncut."""
        if not (path := self._path(upload)).exists():
            return None
        output.cut(path)
        about = path.stat()
        ended = max(upload.started, int(about.st_mtime))
        return Log(upload.token, upload.name, upload.chain, upload.started, ended, about.st_size, upload.generation)

    def _tidy(self) -> None:
        """Drop the logs that are forgotten, too old or over the budget."""
        self._writer.look()
        volumes, index = self._arranged([]), self._writer.index()
        if volumes != self._writer.volumes() or index.carrying or index.running != self._still_live(self._queued):
            self._publish(volumes, self._queued, {})
        self._state, self._writer.has_garbage = replace(self._state, settled=self._occasion), True
        for other in self._folder.parent.iterdir():  # These are left from names that the machine had before.
            if other != self._folder and time.time() - other.stat().st_mtime > 2 * KEEP_DAYS * 86400:
                shutil.rmtree(other, ignore_errors=True)

    def _arranged(self, new: Sequence[Log]) -> log_volumes.Volumes:
        budget = self._uploader.config().keep_output
        return log_volumes.arranged(self._writer.volumes(), new, budget, time.time(), self._generations)

    def _publish(self, volumes: log_volumes.Volumes, queued: set[str], new: Mapping[Log, Path]) -> None:
        running = self._still_live(queued)
        self._state = replace(self._state, settled="")  # If we die between the two pushes, the next tick tidies.
        self._save()
        self._writer.publish_volumes(running, volumes, lambda log: new[log].read_bytes())
        if self._writer.index().carrying:
            self._writer.publish_live(running)
        ours = tuple(token for token in self._state.live_tokens if token in running)
        self._state = replace(self._state, live_tokens=ours, settled=self._occasion)

    def _still_live(self, queued: set[str]) -> dict[str, LiveLog]:
        """Return the index less what is over. An attempt that we do not know may run in another clone of this name."""
        return {
            token: log
            for token, log in self._writer.index().running.items()
            if log.generation >= self._generations.get(log.name, 0)
            and (token in queued or not (token in self._state.live_tokens or _has_expired(log)))
        }

    def _send_live_if_due(self) -> float:
        """Upload the running attempts' new output if one of them is due, and return the seconds until the next look."""
        now, fixed = time.time(), self._uploader.config().share_every
        due = {upload: live_logs.due_at(upload.started, self._state.live_at, now, fixed) for upload in self._running}
        if (wait := max(min(due.values()) - now, self._wait("live"))) > 0:
            return min(wait, _LOOK_EVERY)
        self._attempt("live", functools.partial(self._push_live, due, now))
        return min(fixed or _LOOK_EVERY, _LOOK_EVERY)

    def _push_live(self, due: Mapping[Upload, float], now: float) -> None:
        running, grown = self._still_live(self._queued), {}
        for upload in due:
            log = running.get(upload.token) or LiveLog(name=upload.name, generation=upload.generation)
            with contextlib.suppress(FileNotFoundError):
                if upload.generation >= self._generations.get(upload.name, 0):
                    grown[upload] = log, output.has_more(self._path(upload), log.size)
        if not any(has_more and due[upload] <= now for upload, (_, has_more) in grown.items()):
            return
        for upload, (log, has_more) in grown.items():
            if has_more and (new := output.pieces_of(self._path(upload), log.size)):
                running[upload.token] = replace(self._writer.extended(log, new), updated=int(now))
        ours = {*self._state.live_tokens, *(upload.token for upload in grown)}
        self._state = replace(self._state, live_tokens=tuple(sorted(ours)))
        self._save()
        self._writer.publish_live(running)
        self._state = replace(self._state, live_at=time.time(), live_tokens=tuple(sorted(ours & running.keys())))
        self._live_uploads += 1
        self._writer.has_garbage |= self._live_uploads % _LIVE_SWEEP_EVERY == 0

    def _attempt(self, task: Task, work: Callable[[], None]) -> bool:
        """Do a task, again if the view of the remote was wrong. Note how that went, and say whether it worked."""
        why, may_start_afresh = None, True
        for _ in range(_RACES):
            try:
                work()
                why = None
                break
            except (GitError, OSError) as error:
                why = f"{error}"
                if type(error) is GitError and may_start_afresh:
                    may_start_afresh = False
                    self._start_afresh()
                elif not isinstance(error, LostRace):
                    break
        if why and not self._state.failures:
            self._warn(f"{NOT_UPLOADED}: {why}")
        self._failed_here = self._failed_here | {task} if why else self._failed_here - {task}
        self._state = self._state.after(task, why, time.time())
        self._save()
        return why is None

    def _start_afresh(self) -> None:
        """Drop our objects, since they are damaged. The next push finds that the remote has refs, and fetches them."""
        self._writer.refs = {}
        self._store.wipe()
        self._store.prepare()

    def _wait(self, task: Task) -> float:
        return self._state.wait(task, time.time(), has_failed_here=task in self._failed_here)

    def _save(self) -> None:
        self._state = replace(self._state, refs=self._writer.refs)
        if self._state != self._saved:
            state.write(self._folder / STATE, self._state.fields)
            self._saved = self._state

    def _path(self, upload: Upload) -> Path:
        return self._uploader.git.clone_state / upload.file


def _has_expired(log: LiveLog) -> bool:
    return time.time() - log.updated > KEEP_DAYS * 86400
