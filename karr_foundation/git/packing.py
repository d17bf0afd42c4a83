"""Keeps a clone packed, although most of what we write soon becomes unreachable.

`git gc --auto` leaves unreachable objects loose until they expire, finds that it has not helped, and gives up for a
day. So we move all loose objects into a pack ourselves, which drops none. Git's own gc takes over once there are many
packs, and only it ever drops an object, by the user's `gc.pruneExpire`.
"""

import contextlib
import math
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from ..errors import CloneBusy, GitError
from ..local import state
from .clone_lock import CloneLock
from .process import complaint
from .repository import Git

MOST_LOOSE = 4000
"""This is well below the 6,700 at which the user's own git commands would start a gc."""

_MOST_PACKS = 200  # Git's gc is due at 50, so this many show that it does not work.
_BATCH = 50_000
_RETRY_AFTER = 3600
_FAILURE = "packing.json"
_SAMPLE = ("17", "5b", "9e", "e2")
_LOOSE_NAME = re.compile("[0-9a-f]{38}|[0-9a-f]{62}")
# The high `gc.auto` leaves loose objects to us. A cruft pack keeps the unreachable ones packed until they expire.
_GC_SETTINGS = {"gc.auto": "1000000000", "gc.cruftPacks": "true"}


def pack(git: Git, *, thorough: bool = False) -> None:
    """Pack what is due, unless `gc.auto` is 0 or another process is at it. This takes no lock that a tick needs.

    A failure raises, and the next hour's calls do nothing. A `thorough` call tries at once, and waits for git's gc.
    """
    failure = git.clone_state / _FAILURE
    is_resting = state.age(failure, "at") < _RETRY_AFTER
    if (limit := _loose_limit(git)) <= 0 or (is_resting and not thorough):
        return
    try:
        with CloneLock(git, "packing").held(0):
            if _about_loose(git) > limit:
                _pack_loose(git)
            # Not plain `gc`: it ignores the lock of git's automatic repack, and the two together can lose objects.
            settings = _GC_SETTINGS | ({"gc.autoDetach": "false"} if thorough else {})
            if _packs(git) > _pack_limit(git):  # With those settings, nothing else makes git's gc due.
                _run(git, "maintenance run --auto --task=gc --quiet", settings=settings)
    except CloneBusy:
        return
    except (GitError, OSError) as error:
        if not git.keeps_waiting(math.inf):
            return
        why = f"{git.directory} cannot be packed, and grows: {error}"
        with contextlib.suppress(OSError), state.editing(failure) as content:
            content.update(why=why, at=time.time())
        raise GitError(why) from None
    failure.unlink(missing_ok=True)


def trouble(git: Git) -> str | None:
    """Say why the clone does not stay packed, if it does not although the user has left that on."""
    why = str(state.read(git.clone_state / _FAILURE).get("why") or "")
    if not why and (packs := _packs(git)) > _MOST_PACKS:
        lock, log = _objects(git) / "maintenance.lock", git.common_directory / "gc.log"
        why = f"{git.directory} has {packs} packs, which git's gc does not merge"
        why += f"; if no git is running there, delete {lock}" if lock.exists() else f"; see {log}" * log.exists()
    return why if why and _loose_limit(git) > 0 else None


def _packs(git: Git) -> int:
    return sum(name.endswith(".pack") for name in _names(_objects(git) / "pack"))


def _pack_limit(git: Git) -> int:
    """Return how many packs git's gc lets gather, or 0 for a setting that is left to git to read."""
    setting = git.config.get("gc.autopacklimit", "50")
    return int(setting) if re.fullmatch("[0-9]{1,9}", setting) else 0


def _loose_limit(git: Git) -> int:
    """Return how many loose objects may gather. The user's `gc.auto` can lower that."""
    setting = git.config.get("gc.auto", "")
    return min(int(setting), MOST_LOOSE) if re.fullmatch("-?[0-9]{1,9}", setting) else MOST_LOOSE


def _about_loose(git: Git) -> int:
    return sum(len(_loose_in(_objects(git), folder)) for folder in _SAMPLE) * 256 // len(_SAMPLE)


def _pack_loose(git: Git) -> None:
    """Move the loose objects into new packs.

    Only the files that a new pack holds are deleted. `prune-packed` would also delete an object that was just written
    anew, if it has an expired copy in a pack that a running gc is about to drop.
    """
    objects = _objects(git)
    loose = [id for folder in range(256) for id in _loose_in(objects, f"{folder:02x}")]
    for start in range(0, len(loose), _BATCH):
        batch = loose[start : start + _BATCH]
        try:
            _move_into_a_pack(git, batch)
        except GitError:  # A gc may have dropped some meanwhile.
            _move_into_a_pack(git, [id for id in batch if os.path.exists(_file_of(objects, id))])


def _move_into_a_pack(git: Git, ids: list[str]) -> None:
    objects = _objects(git)
    _run(git, "pack-objects --quiet --non-empty --threads=1 --delta-base-offset", objects / "pack/pack", ids=ids)
    for id in ids:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_file_of(objects, id))


def _loose_in(objects: Path, folder: str) -> list[str]:
    """Return the ids of the objects in one folder. A power cut can leave empty files, which git would not pack."""
    found = []
    for name in filter(_LOOSE_NAME.fullmatch, _names(objects / folder)):
        with contextlib.suppress(FileNotFoundError):
            found += [folder + name] if os.path.getsize(_file_of(objects, folder + name)) else []
    return found


def _file_of(objects: Path, id: str) -> str:
    """Return the path of a loose object as text. A `Path` for each would cost a worker megabytes that it keeps."""
    return f"{objects}/{id[:2]}/{id[2:]}"


def _run(git: Git, words: str, *paths: Path, ids: Sequence[str] = (), settings: dict[str, str] | None = None) -> None:
    arguments = [*words.split(), *map(str, paths)]
    lines = (f"{id}\n".encode() for id in ids)  # Not in one piece: malloc keeps what each new thread has once used.
    done = git.launcher.run(
        *arguments, stdin=lines, settings=settings or {}, in_time=lambda: git.keeps_waiting(math.inf)
    )
    if done.code:
        raise GitError(f"git {arguments[0]} failed: {complaint(done.err)}")


def _objects(git: Git) -> Path:
    return git.common_directory / "objects"


def _names(folder: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []
