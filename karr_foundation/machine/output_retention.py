"""Drops old output. Each name has its own allowance, so that a frequent job does not push out a rare one."""

import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from ..local import files
from ..model.output_pieces import HEAD, TAIL
from . import output

MOST_MEBIBYTES = 1024

_NAMES = "output-names"
_DEFAULT_CHAIN = "_default"  # No chain can have this name.


def file_under(state: Path, name: str, chain_id: str) -> Path:
    """Note whose allowance a chain's output counts against, and return that mark. Unmarked output shares one."""
    mark = state / _NAMES / (name or _DEFAULT_CHAIN) / output.folder(state, chain_id).name
    with contextlib.suppress(OSError):
        if not mark.exists():
            files.make_folder(mark.parent)
            os.close(files.open_file(mark, os.O_WRONLY))
    return mark


def count(mark: Path, printed: int) -> None:
    """Add a byte to a chain's mark for each MiB of an attempt's log, so that a prune need not look at every log."""
    if mebibytes := min(printed, HEAD + TAIL) // 2**20:
        with contextlib.suppress(OSError), open(mark, "ab", opener=files.open_file) as file:
            file.write(b"." * mebibytes)


def too_large(written: Mapping[str, float], mebibytes: Mapping[str, int]) -> list[str]:
    """Return the chains of one name whose output goes because later ones fill the allowance. The latest stays."""
    newest_first = sorted(written, key=lambda chain: (written[chain], chain), reverse=True)
    totals = itertools.accumulate(mebibytes[chain] for chain in newest_first)
    return [chain for chain, total in list(zip(newest_first, totals, strict=True))[1:] if total > MOST_MEBIBYTES]


def expired(written: Mapping[str, float], keep_days: float, keep: int, now: float) -> list[str]:
    """Return the chains of one name whose output goes, given when each was last written. A limit of 0 is no limit."""
    oldest_first = sorted(written, key=lambda chain: (written[chain], chain))
    surplus = len(oldest_first) - keep if keep else 0
    cutoff = now - keep_days * 86400 if keep_days else 0
    return [chain for rank, chain in enumerate(oldest_first) if rank < surplus or written[chain] < cutoff]


def prune(state: Path, current: Collection[str], keep_days: float, keep: int) -> None:
    """Remove the output that is older than `keep_days`, or not among the newest `keep` chains of its name.

    A name also keeps no more than MOST_MEBIBYTES. The chains that are `current` keep theirs, and do not count.
    """
    live = {output.folder(state, chain_id).name for chain_id in current}
    unnamed = {chain: about.st_mtime for chain, about in _entries(state / output.FOLDER).items()}
    gone = []
    for name in _entries(state / _NAMES):
        marks = state / _NAMES / name
        marked = {chain: about for chain, about in _entries(marks).items() if chain not in live}
        written = {chain: unnamed.pop(chain, about.st_mtime) for chain, about in marked.items()}
        large = too_large(written, {chain: about.st_size for chain, about in marked.items()})
        for chain in {*expired(written, keep_days, keep, time.time()), *large}:
            gone.append(chain)
            with contextlib.suppress(OSError):
                (marks / chain).unlink()
        with contextlib.suppress(OSError):
            marks.rmdir()
    gone += expired({chain: at for chain, at in unnamed.items() if chain not in live}, keep_days, keep, time.time())
    for chain in gone:
        shutil.rmtree(state / output.FOLDER / chain, ignore_errors=True)


def _entries(folder: Path) -> dict[str, os.stat_result]:
    """Return the time and the size of each entry of a folder. Another tick may be removing some of them."""
    found = {}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                found[entry.name] = entry.stat()
    return found
