"""Drops old output. Each name has its own allowance, so that a frequent job does not push out a rare one."""

import contextlib
import os
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from ..local import files
from . import output

_NAMES = "output-names"
_DEFAULT_CHAIN = "_default"  # No chain can have this name.


def file_under(state: Path, name: str, chain_id: str) -> None:
    """Note whose allowance a chain's output counts against. Output without such a note shares one allowance."""
    mark = state / _NAMES / (name or _DEFAULT_CHAIN) / output.folder(state, chain_id).name
    with contextlib.suppress(OSError):
        if not mark.exists():
            files.make_folder(mark.parent)
            os.close(files.open_file(mark, os.O_WRONLY))


def expired(written: Mapping[str, float], keep_days: float, keep: int, now: float) -> list[str]:
    """Return the chains of one name whose output goes, given when each was last written. A limit of 0 is no limit."""
    oldest_first = sorted(written, key=lambda chain: (written[chain], chain))
    surplus = len(oldest_first) - keep if keep else 0
    cutoff = now - keep_days * 86400 if keep_days else 0
    return [chain for rank, chain in enumerate(oldest_first) if rank < surplus or written[chain] < cutoff]


def prune(state: Path, current: Collection[str], keep_days: float, keep: int) -> None:
    """Remove the output that is older than `keep_days`, or not among the newest `keep` chains of its name.

    The chains that are `current` keep theirs, and do not count.
    """
    live = {output.folder(state, chain_id).name for chain_id in current}
    unnamed = _written(state / output.FOLDER)
    gone = []
    for name in _written(state / _NAMES):
        marks = state / _NAMES / name
        written = {chain: unnamed.pop(chain, marked) for chain, marked in _written(marks).items() if chain not in live}
        for chain in expired(written, keep_days, keep, time.time()):
            gone.append(chain)
            with contextlib.suppress(OSError):
                (marks / chain).unlink()
        with contextlib.suppress(OSError):
            marks.rmdir()
    gone += expired({chain: at for chain, at in unnamed.items() if chain not in live}, keep_days, keep, time.time())
    for chain in gone:
        shutil.rmtree(state / output.FOLDER / chain, ignore_errors=True)


def _written(folder: Path) -> dict[str, float]:
    """Return when each entry of a folder was last changed. Another tick may be removing some of them."""
    times = {}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                times[entry.name] = entry.stat().st_mtime
    return times
