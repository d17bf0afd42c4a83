"""Uploads the new output of running attempts, in one push for all of them."""

import contextlib
import functools
import time
from collections.abc import Mapping

from ...errors import RemoteError
from ...machine import output
from ...machine.upload_queue import Upload
from ...model.record import replace
from ...model.running import live_logs
from ...model.running.live_logs import LiveLog
from .upload_round import UploadRound

LOOK_EVERY = 1.0

_SWEEP_EVERY = 100  # Each push leaves a few small objects behind.
_LARGE, _LEFT_OUT_FOR = 2**16, 300  # After a failure, the largest of such pieces waits that long, and others go on.


class LiveUploads:
    """Lasts from one round to the next."""

    def __init__(self) -> None:
        self._pushes = 0
        self._left_out_until: dict[str, float] = {}

    def send_if_due(self, round: UploadRound) -> float:
        """Upload if one of the attempts is due, and return the seconds until the next look."""
        now, fixed = time.time(), round.config.share_every
        due = {upload: live_logs.due_at(upload.started, round.state.live_at, now, fixed) for upload in round.running}
        if (wait := max(min(due.values()) - now, round.wait("live"))) > 0:
            return min(wait, LOOK_EVERY)
        round.attempt("live", functools.partial(self._push, round, due, now))
        return min(fixed or LOOK_EVERY, LOOK_EVERY)

    def _push(self, round: UploadRound, due: Mapping[Upload, float], now: float) -> None:
        running = round.still_live(round.queued)
        grown = self._grown(round, running)
        if not any(due[upload] <= now for upload in grown):
            return
        sizes = {}
        for upload, log in grown.items():
            if new := output.pieces_of(round.path_of(upload), log.size):
                running[upload.token] = replace(round.writer.extended(log, new), updated=int(now))
                sizes[upload.token] = new[-1].end - log.size
        ours = {*round.state.live_tokens, *sizes}
        round.state = replace(round.state, live_tokens=tuple(sorted(ours)))
        round.save()
        try:
            round.writer.publish_live(running)
        except RemoteError:
            if len(sizes) > 1 and sizes[largest := max(sizes, key=sizes.__getitem__)] > _LARGE:
                self._left_out_until[largest] = time.monotonic() + _LEFT_OUT_FOR
            raise
        round.state = replace(round.state, live_at=time.time(), live_tokens=tuple(sorted(ours & running.keys())))
        self._pushes += 1
        round.writer.has_garbage |= self._pushes % _SWEEP_EVERY == 0

    def _grown(self, round: UploadRound, running: Mapping[str, LiveLog]) -> dict[Upload, LiveLog]:
        """Return the attempts that have something to upload, each with its entry in the index so far."""
        self._left_out_until = {token: at for token, at in self._left_out_until.items() if time.monotonic() < at}
        grown: dict[Upload, LiveLog] = {}
        for upload in round.running:
            log = running.get(upload.token) or LiveLog(name=upload.name, generation=upload.generation)
            if upload.token not in self._left_out_until and not round.is_forgotten(upload.name, upload.generation):
                with contextlib.suppress(FileNotFoundError):
                    if output.has_more(round.path_of(upload), log.size):
                        grown[upload] = log
        return grown
