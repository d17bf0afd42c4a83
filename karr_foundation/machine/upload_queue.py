"""The attempts of this clone whose output is to be uploaded, one file each.

An attempt holds a flock on its file while it runs. A file that can be locked therefore stands for a log that is
complete, whether its command has ended or its tick was killed.
"""

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import IO, NamedTuple

from ..documents import checking
from ..errors import InvalidDocument
from ..local import files


class Upload(NamedTuple):
    """Says whose output is to go up. `schemas/output.json` describes each key."""

    token: str
    name: str
    chain: str
    started: int
    generation: int
    file: str
    was_killed: bool = False
    """Whether its tick has died while it ran. An attempt that ends in order adds a line break to its file."""


class UploadQueue:
    """The folder of those files. Attempts add to it, and whoever uploads removes from it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def is_empty(self) -> bool:
        return not self._paths()

    def add(self, upload: Upload) -> contextlib.ExitStack:
        """Queue an attempt that begins. It counts as running until the result is closed."""
        files.make_folder(self._folder, 0o700)
        draft = self._folder / f"{upload.token}.new"
        with contextlib.ExitStack() as held:
            held.callback(draft.unlink, missing_ok=True)
            file = held.enter_context(open(draft, "wb", buffering=0, opener=files.open_file))
            fcntl.flock(file, fcntl.LOCK_EX)
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A child between fork and exec shares the descriptor.
            file.write(json.dumps(upload._asdict()).encode())
            held.callback(_end_in_order, file)
            draft.rename(draft.with_suffix(".json"))
            return held.pop_all()

    def remove(self, token: str) -> None:
        (self._folder / f"{token}.json").unlink(missing_ok=True)

    def running_and_ended(self) -> tuple[list[Upload], list[Upload]]:
        """Return the attempts that still run, and those that have ended, oldest first. A damaged file is removed."""
        running: list[tuple[float, Upload]] = []
        ended: list[tuple[float, Upload]] = []
        for path in self._paths():
            try:
                with path.open("rb") as file:
                    has_ended, content = _is_unlocked(file.fileno()), file.read()
                    fields = checking.stored_json(content, str(path), "output#/$defs/upload")
                    fields["was_killed"] = has_ended and not content.endswith(b"\n")
                    upload = Upload(*map(fields.__getitem__, Upload._fields))
                    (ended if has_ended else running).append((path.stat().st_mtime, upload))
            except FileNotFoundError:  # Its attempt has just ended with too little output for a log.
                continue
            except InvalidDocument:
                path.unlink(missing_ok=True)
        return [upload for _, upload in sorted(running)], [upload for _, upload in sorted(ended)]

    def _paths(self) -> list[Path]:
        return list(self._folder.glob("*.json")) if os.path.isdir(self._folder) else []


def _end_in_order(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):
        file.write(b"\n")


def _is_unlocked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
