"""The folders that `job sync` has stored, one ref for each tree, and the commit that each set of jobs is at.

A tree is always read by its id, so what a machine unpacks does not depend on its ref, which only keeps it alive.
Every push that adds or drops a tree also rewrites the ref of the sets. So a sync cannot rely on a tree that is dropped
at the same moment.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ..documents.writer import dump_json
from ..errors import InvalidDocument
from ..git import trees
from ..git.namespace import Commit
from ..git.process import Launcher
from ..model import source as rules
from ..model import stamps
from ..model.last_syncs import LastSyncs
from ..model.source import Entry, File, Files, Source
from .layout import JOBS, SETS, SOURCES
from .refs import HubRefs


class PreparedTree(NamedTuple):
    """A folder whose objects are in this clone, and that a push can now store."""

    tree: str
    commit: Commit


def read_folder(launcher: Launcher, tree: str, shown_as: str) -> Files:
    """Read a tree of any repository, or raise with all that keeps it from being a source. Any thread may call this."""

    def refuse(found: Collection[tuple[str, str]]) -> None:
        if found:
            raise InvalidDocument(f"{shown_as}{'/' * bool(path)}{path}: {cause}" for path, cause in found)

    listed = trees.listing(launcher, tree)
    refuse(list(rules.refusals(Entry(one.path, one.mode, one.size) for one in listed)))
    contents = trees.contents(launcher, [one.object for one in listed])
    files = {one.path: File(one.mode, content) for one, content in zip(listed, contents, strict=True)}
    refuse(list(rules.lfs_pointers(files)))
    return files


class Sources:
    """Reads the sources and the sets in the present view, and prepares the writes that change them."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs = refs

    def has(self, tree: str) -> bool:
        return SOURCES + tree in self._refs.refs

    def is_intact(self, tree: str) -> bool:
        """Say whether a tree's ref exists and really holds that tree."""
        commit = self._refs.refs.get(SOURCES + tree)
        return bool(commit) and trees.object_id(self._refs.git.launcher, f"{commit}:{trees.FOLDER}", "tree") == tree

    def files(self, tree: str) -> Files:
        return read_folder(self._refs.git.launcher, tree, f"tree {tree[:12]}")

    def prepare(self, files: Files) -> PreparedTree:
        """Put a folder's objects into this clone. This may be slow, so do not hold the hub's lock."""
        commit, tree = trees.store(self._refs.git, files, dump_json({"files": len(files)}))
        return PreparedTree(tree, Commit(commit))

    def sets(self) -> Mapping[str, Source]:
        """Return what the last sync of each set has read."""
        return {name: Source.of(fields) for name, fields in self._last_syncs().sets.items()}

    def syncing(self, name: str, source: Source, new: PreparedTree | None) -> dict[str, bytes | Commit]:
        """Return the writes that record a sync of a set, and store its tree if that is `new`."""
        before = self._last_syncs()
        after = before.with_set(name, source, before.trail(name).marked(stamps.token()))
        return {**_writing(after), **({SOURCES + new.tree: new.commit} if new else {})}

    def drop_all_but(self, named: Callable[[], Collection[str]]) -> None:
        """Remove the trees that no job and no present chain names. `named` gives those of the readable ones."""

        def unnamed() -> set[str]:
            stored = {ref.removeprefix(SOURCES) for ref in self._refs.names(SOURCES)}
            if not (stored and (left := stored.difference(named()))):
                return set()
            # A job or a header that this release cannot read may still name one.
            records = [ref for ref in self._refs.refs if ref.startswith(JOBS) or ref.endswith("/meta")]
            text = b"\n".join(self._refs.read_many(records).values())
            return {tree for tree in left if tree.encode() not in text}

        def drop() -> None:
            # A fetch is no snapshot, so a tree goes only if a second pull confirms that nothing names it.
            if gone := seen & unnamed():
                self._refs.publish({**_writing(self._last_syncs()), **dict.fromkeys(SOURCES + tree for tree in gone)})

        if seen := unnamed():
            self._refs.decide(drop)

    def _last_syncs(self) -> LastSyncs:
        return LastSyncs.of(self._refs.document(SETS, "meta"))


def _writing(syncs: LastSyncs) -> dict[str, bytes]:
    return {SETS: dump_json(syncs.rewritten(stamps.token()).fields)}
