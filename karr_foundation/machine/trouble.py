"""Remembers since when this machine has been unable to pull or to claim, and whether people have been told.

The trouble may be a full disk. So it is kept in memory, and for the next tick in the name and the time of a file that
may stay empty.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from ..local import files


class Episode(NamedTuple):
    """One unbroken time of trouble."""

    since: float
    why: str
    is_told: bool = False


class Trouble:
    """Follows the episodes of trouble in one clone."""

    def __init__(self, folder: Path) -> None:
        self._untold, self._told = folder / "trouble", folder / "trouble.told"
        self._pushed = folder / "trouble.pushed"
        self._unstored: Episode | None = None

    def may_block_pushes(self) -> bool:
        """Say whether an episode is going on, and no push of this clone has landed since its last failure."""
        return self.current() is not None and not os.path.exists(self._pushed)

    def pushed(self) -> None:
        """Note that a claim or a renewal has landed. The episode itself lasts until a whole tick has gone well."""
        if self.may_block_pushes():
            with contextlib.suppress(OSError):
                os.close(files.open_file(self._pushed, os.O_WRONLY))

    def current(self) -> Episode | None:
        """Return the episode that is going on, if there is one."""
        for path in () if self._unstored else (self._told, self._untold):
            with contextlib.suppress(OSError):
                return Episode(path.stat().st_mtime, path.read_text(errors="replace"), path == self._told)
        return self._unstored

    def failed(self, why: str, patience: float) -> Episode | None:
        """Note a failure. Returns the episode once, as soon as it has lasted for `patience` seconds."""
        now, last = time.time(), self.current()
        with contextlib.suppress(OSError):
            self._pushed.unlink()
        if last and last.is_told:
            return None
        since = min(last.since, now) if last else now
        episode = Episode(since, why, is_told=now - since >= patience)
        if not last or episode.is_told or since < last.since:
            self._store(episode)
        return episode if episode.is_told else None

    def passed(self) -> Episode | None:
        """Note that all has gone well. Returns the episode that this ends, if people were told of it."""
        if last := self.current():
            self._unstored = None
            for path in (self._untold, self._told, self._pushed):
                with contextlib.suppress(OSError):
                    path.unlink()
        return last if last and last.is_told else None

    def _store(self, episode: Episode) -> None:
        try:
            files.make_folder(self._untold.parent)
            with contextlib.suppress(OSError), open(self._untold, "wb", opener=files.open_file) as file:
                file.write(episode.why.encode(errors="replace"))
            os.utime(self._untold, (episode.since, episode.since))
            if episode.is_told:
                self._untold.replace(self._told)
            self._unstored = None
        except OSError:
            self._unstored = episode
