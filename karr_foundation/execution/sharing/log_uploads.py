"""Uploads the logs of attempts that have ended, and drops those that have to go."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence

from ...machine import output
from ...machine.upload_queue import Upload
from ...model.record import replace
from ...model.running import log_volumes
from ...model.running.log_volumes import Log, Volumes
from .upload_round import UploadRound

_MOST_IN_A_PUSH = 2**25  # Each push must end within the transport's timeout.
_ALONE_AFTER = 3  # A log that has failed this often goes alone, since it may be what the remote refuses.


def send(round: UploadRound, *, insists: bool) -> float:
    """Upload complete logs, and return the seconds until those that have failed are tried again."""

    def waiting() -> list[Upload]:
        return [upload for upload in round.ended if upload.token in round.queued]

    while fresh := [upload for upload in waiting() if upload.token not in round.state.tries]:
        earlier = round.state.failures.get("logs")
        if not _try(round, fresh):
            return round.wait("logs")
        if earlier:  # The logs that have failed before still wait.
            round.state = replace(round.state, failures={**round.state.failures, "logs": earlier})
    while left := sorted(waiting(), key=lambda upload: round.state.tries[upload.token]):
        seldom = [upload for upload in left if round.state.tries[upload.token] < _ALONE_AFTER]
        if not ((insists or not round.wait("logs")) and _try(round, seldom or left[:1])):
            return round.wait("logs")
    round.note("logs", None)
    return math.inf


def tidy(round: UploadRound, to_restore: Mapping[Log, str]) -> None:
    """Drop the logs that are forgotten, too old or over the budget.

    `to_restore` gives the blobs of logs that are to go up again if the remote has lost them.
    """
    writer = round.writer
    writer.look()
    stored, index = writer.blobs(), writer.index()
    volumes = _arranged(round, [log for log in to_restore if log not in stored])
    if volumes != writer.volumes() or index.carrying or index.running != round.still_live(round.queued):
        _publish(round, volumes, round.queued, lambda log: writer.store.contents([to_restore[log]])[0])
    round.state, writer.has_garbage = replace(round.state, settled=round.occasion), True


def _try(round: UploadRound, uploads: Sequence[Upload]) -> bool:
    """Push as many of these logs as fit one push, and say whether that worked."""
    if round.attempt("logs", functools.partial(_push, round, uploads)):
        return True
    tries = round.state.tries
    round.state = replace(round.state, tries={**tries, **{u.token: tries.get(u.token, 0) + 1 for u in uploads}})
    return False


def _push(round: UploadRound, uploads: Sequence[Upload]) -> None:
    # A copy of this clone may have uploaded the start of a log, so its token alone does not show that it is there.
    stored = {(log.token, log.size) for log in round.writer.blobs()}
    logs = {log: round.path_of(upload) for upload in uploads if (log := _log_of(round, upload))}
    paths = {log: path for log, path in logs.items() if (log.token, log.size) not in stored}
    kept = {log for volume in _arranged(round, list(paths)).values() for log in volume}
    batch, later, size = list[Log](), set[str](), 0
    for log in filter(kept.__contains__, paths):
        size += log.size
        if size <= _MOST_IN_A_PUSH or not batch:
            batch.append(log)
        else:
            later.add(log.token)
    done = {upload.token for upload in uploads} - later
    # The step of a killed attempt may count as running for a whole lease, and its readers go by its live output.
    killed = {upload.token for upload in uploads if upload.was_killed}
    round.state = replace(round.state, live_tokens=tuple(t for t in round.state.live_tokens if t not in killed))
    if batch:
        _publish(round, _arranged(round, batch), round.queued - done, lambda log: paths[log].read_bytes())
    for log in (log for log in paths if log.size > round.config.keep_output):
        round.warn(f"a log of chain {log.chain} is not shared: its {log.size:,} bytes exceed `keep_output`")
    for token in done:
        round.queue.remove(token)
    round.queued -= done


def _log_of(round: UploadRound, upload: Upload) -> Log | None:
    """Describe a complete log, unless its file is gone. A killed tick has left it uncut."""
    if not (path := round.path_of(upload)).exists():
        return None
    output.cut(path)
    about = path.stat()
    ended = max(upload.started, int(about.st_mtime))
    return Log(upload.token, upload.name, upload.chain, upload.started, ended, about.st_size, upload.generation)


def _arranged(round: UploadRound, new: Sequence[Log]) -> Volumes:
    return log_volumes.arranged(round.writer.volumes(), new, round.config.keep_output, time.time(), round.generations)


def _publish(round: UploadRound, volumes: Volumes, queued: set[str], read: Callable[[Log], bytes]) -> None:
    running = round.still_live(queued)
    round.state = replace(round.state, settled="")  # If we die between the two pushes, the next tick tidies.
    round.save()
    round.writer.publish_volumes(running, volumes, read)
    if round.writer.index().carrying:
        round.writer.publish_live(running)
    ours = tuple(token for token in round.state.live_tokens if token in running)
    round.state = replace(round.state, live_tokens=ours, settled=round.occasion)
