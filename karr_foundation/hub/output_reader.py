"""Downloads the logs that machines have shared: one log by its id where the remote allows that, and else its ref."""

import contextlib
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import GitError, NotServed, RemoteError
from ..git.clone_lock import CloneLock
from ..git.repository import Git
from ..git.side_store import SideStore
from ..local import state
from ..model import output_pieces
from ..model.output_pieces import Piece
from ..model.running import log_volumes
from . import output_refs
from .output_refs import INDEX, LIVE

_FOLDER, _TIPS = "downloaded-output", "tips.json"
_KEPT_FOR, _MOST_BYTES, _MOST_TIPS = 86400, 2**29, 100


def drop_downloads(git: Git, *, only_if_old: bool) -> None:
    """Delete what this clone has downloaded, unless somebody is reading it."""
    if (folder := git.clone_state / _FOLDER).exists() and (_is_old(folder) or not only_if_old):
        with contextlib.suppress(GitError), CloneLock(git, _FOLDER).held(0):
            shutil.rmtree(folder, ignore_errors=True)


def _is_old(folder: Path) -> bool:
    return state.age(folder / _TIPS, "since") > _KEPT_FOR


class OutputReader:
    """Reads shared logs through a cache beside the clone. It needs no `Hub`, so any thread may have one."""

    def __init__(self, clone: Git, *, may_fetch: bool = True) -> None:
        self._folder, self._may_fetch = clone.clone_state / _FOLDER, may_fetch
        self._store = SideStore(clone, self._folder / "objects", is_cache=True)
        self._lock = CloneLock(self._store.git, _FOLDER)
        self._tips: dict[str, str] = {}
        """For each ref and each strand, the commit that was last downloaded. The remote need not send that again."""
        self._read: dict[str, tuple[int, list[str]]] = {}
        """For each running attempt, how far `live` has read it, and the commits that hold that much."""

    def log(self, machine: str, started: int, id: str) -> list[Piece] | None:
        """Return the log that a result names, or None if the remote lacks it."""
        with self._cache():
            if self._store.lacking([id]) and self._may_fetch and not self._fetch_by_id([id], []):
                self._fetch_volume(machine, started)
            return None if self._store.lacking([id]) else output_pieces.of_log(self._store.contents([id])[0])

    def unnamed_log(self, machine: str, started: int, token: str) -> list[Piece] | None:
        """Return the log of an attempt that has left no result, by searching its volume."""
        with self._cache():
            tip = self._fetch_volume(machine, started) if self._may_fetch else None
            logs = output_refs.logs_in(self._store, tip) if tip else {}
            if not (versions := [log for log in logs if log.token == token]):
                return None
            longest = max(versions, key=lambda log: log.size)  # A copy of its clone may have uploaded its start.
            return output_pieces.of_log(self._store.contents([logs[longest].blob])[0])

    def live(self, machine: str, token: str, position: int = 0) -> list[Piece] | None:
        """Return what an attempt has uploaded while it ran, from a position on, or None if the remote has none."""
        with self._cache():
            prefix = output_refs.prefix_of(machine)
            for _ in range(5 if self._may_fetch else 0):  # The machine may push between our listing and our fetch.
                refs = self._store.remote.refs_under(prefix)
                if INDEX in refs and not self._fetch_ref(prefix, INDEX, refs):
                    continue
                if not (log := output_refs.read_index(self._store, refs.get(INDEX)).running.get(token)):
                    return None
                tips = log.tips_from(position)
                if (lacking := self._store.lacking(tips)) and not self._fetch_by_id(
                    lacking, self._having(prefix + token)
                ):
                    self._fetch_ref(prefix, LIVE, refs)
                if not self._store.lacking(tips):
                    self._tips |= {f"{prefix}{token} {n}": tip for n, tip in log.strands.items() if tip in tips}
                    return self._pieces(token, tips, position)
        return None

    def _pieces(self, token: str, tips: list[str], position: int) -> list[Piece]:
        reached, known = self._read.get(token, (0, []))
        known = known if position >= reached and not self._store.lacking(known) else []
        commits = [(id, text) for id, text in self._store.messages(tips, known) if text.isascii() and text.isdigit()]
        contents = self._store.contents([f"{id}:data" for id, _ in commits])
        pieces = [Piece(int(text[:18]), content) for (_, text), content in zip(commits, contents, strict=True)]
        if pieces := output_pieces.after(pieces, position):
            self._read[token] = pieces[-1].end, tips
        return pieces

    def _fetch_by_id(self, ids: Sequence[str], having: Sequence[str]) -> bool:
        """Fetch objects, and say whether that settles it. If it does not, the ref that has them may still be served."""
        try:
            self._store.remote.fetch_objects(ids, having=having)
        except NotServed as error:
            return error.is_absent
        return True

    def _fetch_volume(self, machine: str, started: int) -> str | None:
        """Fetch the one volume that can have an attempt's log, and return its commit."""
        prefix = output_refs.prefix_of(machine)
        for _ in range(3):
            refs = self._store.remote.refs_under(prefix)
            if (start := log_volumes.volume_for(output_refs.volume_tips(refs), started)) is None:
                break
            if self._fetch_ref(prefix, str(start), refs):
                return refs[str(start)]
        return None

    def _fetch_ref(self, prefix: str, name: str, refs: Mapping[str, str]) -> bool:
        """Fetch a ref, and say whether the cache then has the commit that was listed for it."""
        if name not in refs:
            return False
        if self._store.lacking([refs[name]]):
            with contextlib.suppress(NotServed):
                self._store.remote.fetch_objects([prefix + name], having=self._having(prefix) if name != INDEX else ())
            if self._store.lacking([refs[name]]):
                return False
        self._tips[prefix + name] = refs[name]
        return True

    def _having(self, prefix: str) -> list[str]:
        return [tip for key, tip in self._tips.items() if key.startswith(prefix)][-_MOST_TIPS:]

    @contextlib.contextmanager
    def _cache(self) -> Iterator[None]:
        """Have the cache to ourselves. It starts afresh when it is old, large or damaged."""
        with self._lock.held(), contextlib.closing(self._store.git):
            stored = state.read(self._folder / _TIPS)
            if _is_old(self._folder) or self._store.packed_size() > _MOST_BYTES:
                self._store.wipe()
                stored = {"since": time.time()}
            self._store.prepare()
            tips = {key: str(tip) for key, tip in state.section(stored, "tips").items() if str(tip).isalnum()}
            lacking = self._store.lacking(tips.values())
            self._tips = {key: tip for key, tip in tips.items() if tip not in lacking}
            try:
                yield
            except GitError as error:
                stored = stored if isinstance(error, RemoteError) else {}
                raise
            finally:
                state.write(self._folder / _TIPS, stored | {"tips": self._tips})
