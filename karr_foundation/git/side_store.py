"""A folder of git objects beside the clone's own, for bulk that we must be able to delete at once.

Git works in it with the clone's config, and so with its remote and its credentials. No ref points into it: its user
remembers which commits it needs. The clone's own objects thus stay small, and its gc is left to its owner.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from ..local import files
from . import trees
from .process import as_lines, revision_range
from .remote import Remote
from .repository import Git


class SideStore:
    """Reads and writes such a folder. Only one thread may use it, and its user must keep other processes out."""

    def __init__(self, clone: Git, folder: Path, *, is_cache: bool) -> None:
        """A cache takes each fetch as one pack, which is whole or absent. Otherwise objects are loose, for `sweep`."""
        self._folder, self._clone_objects = folder, clone.common_directory / "objects"
        settings = ["core.alternateRefsCommand=true", f"fetch.unpackLimit={1 if is_cache else 2**30}"]
        settings += [] if is_cache else ["core.fsync=loose-object"]
        self.git = clone.with_objects_in(folder, settings)
        self.remote = Remote(self.git)

    def prepare(self) -> None:
        """Make the folder if need be. Git checks the clone's refs as it fetches, so it must find their objects too."""
        alternates = self._folder / "info/alternates"
        line = os.path.relpath(self._clone_objects.resolve(), self._folder.resolve()) + "\n"
        if not alternates.exists() or alternates.read_bytes() != os.fsencode(line):
            self.git.close()
            files.make_folder(alternates.parent, 0o700)
            files.write_whole(alternates, line)

    def wipe(self) -> None:
        self.git.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def store_blob(self, content: bytes) -> str:
        return self.git.writer().write_blob(content)

    def store_commit(self, blobs: Mapping[str, str], parents: Iterable[str], message: str) -> str:
        """Store a commit whose tree has these blobs, by file name, and return its id."""
        return self.git.writer().write_commit(blobs, list(dict.fromkeys(parents)), message)

    def lacking(self, ids: Collection[str]) -> list[str]:
        """Return those of the objects that are not here."""
        if not ids:
            return []
        lines = self.git.launcher.output("cat-file", "--batch-check", stdin=as_lines(ids)).splitlines()
        return [id for id, line in zip(ids, lines, strict=True) if line.endswith(b" missing")]

    def contents(self, blobs: Sequence[str]) -> list[bytes]:
        """Read blobs of any size, each given by its id or as COMMIT:FILE."""
        return trees.contents(self.git.launcher, blobs) if blobs else []

    def messages(self, tips: Iterable[str], known: Iterable[str] = ()) -> list[tuple[str, str]]:
        """Return the id and the message of each commit that `tips` lead to and `known` do not, parents first."""
        arguments = ("rev-list", "--stdin", "--reverse", "--topo-order", "--no-commit-header", "--format=%H %B%x00")
        listed = self.git.launcher.output(*arguments, stdin=revision_range(known, tips))
        entries = (entry.strip().partition(" ") for entry in listed.decode(errors="replace").split("\0")[:-1])
        return [(id, message) for id, _, message in entries]

    def sweep(self, tips: Iterable[str]) -> None:
        """Delete each object that these commits do not lead to."""
        arguments = ("rev-list", "--stdin", "--objects", "--no-object-names")
        needed = set(self.git.launcher.output(*arguments, stdin=as_lines(tips)).decode().split())
        for folder in self._folder.glob("[0-9a-f][0-9a-f]"):
            for name in os.listdir(folder):
                if folder.name + name not in needed:
                    (folder / name).unlink()
            with contextlib.suppress(OSError):  # It is not empty.
                folder.rmdir()

    def packed_size(self) -> int:
        """Return the bytes that a cache takes on the disk."""
        return sum(path.stat().st_size for path in self._folder.glob("pack/*"))
