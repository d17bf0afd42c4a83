"""A source is the folder that `job sync` stores with its jobs. This module says what such a folder may hold."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .record import Record, record

MAX_BYTES, MAX_FILES = 10 * 2**20, 5000
LINK, PROGRAM, SUBMODULE = "120000", "100755", "160000"
"""These are git's modes. Any other is an ordinary file."""

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@record
class Source(Record):
    """Names a stored folder. A job, its chains and its set each have one; `schemas/header.json` has the keys."""

    tree: str = ""
    commit: str = ""

    def __str__(self) -> str:
        return f"commit {self.commit[:12]} (tree {self.tree[:12]})"


class Entry(NamedTuple):
    """One path of a folder, as git lists it."""

    path: str
    mode: str
    size: int


class File(NamedTuple):
    """A file or a link. The content of a link is its target."""

    mode: str
    content: bytes


Files = Mapping[str, File]
"""A whole folder, by the path of each file within it."""


def refusals(entries: Iterable[Entry]) -> Iterator[tuple[str, str]]:
    """Yield the path and the cause for all that keeps a folder from being a source. An empty path is the folder."""
    sizes: dict[str, int] = {}
    for path, mode, size in entries:
        if path in sizes:
            yield path, "git lists this path twice"
        elif any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
            yield path, "a path with `..` or `.git` in it cannot be unpacked safely"
        elif mode == SUBMODULE:
            yield path, "it is a submodule, and its files would be missing; copy them into the folder"
        sizes[path] = size
    if len(sizes) > MAX_FILES:
        yield "", f"it has {len(sizes):,} files, but the limit is {MAX_FILES:,}"
    elif (total := sum(sizes.values())) > MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        yield "", f"it has {total:,} bytes, but the limit is {MAX_BYTES // 2**20} MiB; the largest file is {largest}"
    else:
        folders = {folder for path in sizes for folder in folders_of(path)}
        yield from ((path, "git lists this path both as a file and as a folder") for path in sizes.keys() & folders)


def lfs_pointers(files: Files) -> Iterator[tuple[str, str]]:
    """Yield a refusal for each file whose content Git LFS keeps elsewhere."""
    for path, file in files.items():
        if file.content.startswith(_LFS_POINTER) and len(file.content) < 1024:
            yield path, "it is a Git LFS pointer, and machines would get that in place of its content"


def doubts(files: Files) -> Iterator[tuple[str, str]]:
    """Yield the path and the cause for each file that will probably not work on another machine."""
    for path, (mode, content) in files.items():
        if mode == LINK:
            target = content.decode(errors="replace")
            if posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")[0] in ("", ".."):
                yield path, f"this link points out of the folder, to {target}, which is neither stored nor signed"
        elif content.startswith(b"#!") and content.partition(b"\n")[0].endswith(b"\r"):
            yield path, "its #! line ends in a carriage return, so it cannot start; commit it with LF line ends"


def folders_of(path: str) -> list[str]:
    """Return the folders that lead to a path, outermost first."""
    return [path[:end] for end, character in enumerate(path) if character == "/"]
