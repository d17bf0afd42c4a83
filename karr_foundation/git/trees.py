"""Reads and stores whole folders as raw blobs, so that no attribute, filter or line-end setting changes a byte."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..errors import GitError
from .process import Launcher, as_lines
from .repository import Git

FOLDER = "tree"
"""The name under which a stored commit holds its folder, beside `data`."""


class Listed(NamedTuple):
    """One file, link or submodule of a tree."""

    path: str
    mode: str
    size: int
    object: str


def object_id(launcher: Launcher, name: str, object_type: str) -> str | None:
    """Return the id of the commit or tree that a revision stands for, or None if there is none."""
    for suffix in ("", f"^{{{object_type}}}"):  # In one go, git would take the suffix for a part of `COMMIT:PATH`.
        found = launcher.run("rev-parse", "--verify", "--quiet", "--end-of-options", name + suffix)
        if found.code:
            return None
        name = found.out.decode().strip()
    return name


def listing(launcher: Launcher, tree: str) -> list[Listed]:
    """List all that a tree holds, at any depth."""
    found = []
    for line in launcher.output("ls-tree", "-r", "-z", "-l", "--full-tree", tree).split(b"\0")[:-1]:
        about, _, path = line.partition(b"\t")
        mode, _, id, size = about.decode().split()
        found.append(Listed(os.fsdecode(path), mode, int(size) if size.isdigit() else 0, id))
    return found


def contents(launcher: Launcher, blobs: Sequence[str]) -> list[bytes]:
    """Read these blobs, in order."""
    stream = launcher.output("cat-file", "--batch", stdin=as_lines(blobs))
    found, position = [], 0
    for id in blobs:
        start = stream.index(b"\n", position) + 1
        words = stream[position:start].split()
        if words[1] != b"blob":
            raise GitError(f"{launcher.directory} lacks the blob {id}")
        found.append(stream[start : start + int(words[2])])
        position = start + int(words[2]) + 1
    return found


def store(git: Git, files: Mapping[str, tuple[str, bytes]], data: bytes) -> tuple[str, str]:
    """Store a folder, given each path's mode and content. Returns the ids of its commit and of its own tree."""
    branch = "refs/karr-local/import"  # Resetting it at the end leaves no ref behind.
    stream = [f"commit {branch}\nmark :1\ncommitter {git.identity} {int(time.time())} +0000\ndata 0\n".encode()]
    for path, (mode, content) in {"data": ("100644", data), **{f"{FOLDER}/{p}": f for p, f in files.items()}}.items():
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
        stream.append(b'M %b inline "%b"\ndata %d\n%b\n' % (mode.encode(), quoted, len(content), content))
    stream.append(f"\nget-mark :1\nls :1 {FOLDER}\nreset {branch}\n\n".encode())
    commit, _, _, tree, _ = git.launcher.output("fast-import", "--quiet", stdin=b"".join(stream)).decode().split()
    return commit, tree
