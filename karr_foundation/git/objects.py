"""Reads and writes git objects.

A document is a commit whose tree holds a blob named `data`. Most have no parent, and no other file.
"""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..documents.builder import MAX_BYTES
from ..errors import GitError
from .process import Launcher, OpenGit

_MESSAGE = "karr ref update"
_READ_BATCH = 100  # This many requests fit any pipe buffer, so we never block while git waits for us to read.
_IMPORT_FROM = 40  # From this many documents on, one pack is cheaper than three loose files each.


def id_of(object_type: str, content: bytes, hash_name: str) -> str:
    """Work out the id that git gives an object."""
    digest = hashlib.new(hash_name, f"{object_type} {len(content)}\0".encode(), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


class Reader:
    """Reads documents through one `git cat-file` that stays open."""

    def __init__(self, launcher: Launcher) -> None:
        self._process = OpenGit(launcher, "cat-file", "--batch")

    def start(self) -> None:
        """Start the process ahead of the first request."""
        self._process.send(b"")

    def read(self, targets: Sequence[str], file: str = "data") -> list[bytes | None]:
        """Return the payload behind each commit id or ref name, or None where there is none."""
        payloads: list[bytes | None] = []
        for start in range(0, len(targets), _READ_BATCH):
            batch = targets[start : start + _READ_BATCH]
            self._process.send("".join(f"{target}^{{commit}}:{file}\n" for target in batch).encode())
            payloads += [self._reply() for _ in batch]
        return payloads

    def close(self) -> None:
        self._process.close()

    def _reply(self) -> bytes | None:
        words = self._process.line().split()
        if not words[-1].isdigit():
            return None
        size = int(words[-1])
        payload = self._process.read(min(size, MAX_BYTES + 1))  # Enough for the parser to refuse it.
        left = size - len(payload) + 1
        while left:
            left -= len(self._process.read(min(left, 2**20)))
        return payload if words[1] == "blob" else None


class _ObjectWriter:
    """Has git store the objects of one type, without waiting for each.

    An object's id is the hash of its content. Working it out here lets a blob, its tree and its commit be stored at
    the same time, in less than half the time. `finish` checks that git came to the same id.
    """

    def __init__(self, launcher: Launcher, object_type: str, hash_name: str) -> None:
        self._type, self._hash_name = object_type, hash_name
        # hash-object takes paths. An anonymous temporary file leaves nothing behind if we are killed.
        self.scratch = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        os.set_inheritable(self.scratch.fileno(), True)
        arguments = ("hash-object", "-w", "--no-filters", "--stdin-paths", "-t", object_type)
        self._process = OpenGit(launcher, *arguments, keep=[self.scratch.fileno()])
        self._expected_id: str | None = None

    def begin(self, content: bytes) -> str:
        """Begin to store an object, and return its id."""
        self.finish()
        descriptor, written = self.scratch.fileno(), 0
        while written < len(content):
            written += os.pwrite(descriptor, content[written:], written)
        os.ftruncate(descriptor, written)
        os.lseek(descriptor, 0, os.SEEK_SET)  # On macOS, /dev/fd shares our offset.
        self._process.send(f"/dev/fd/{descriptor}\n".encode())
        self._expected_id = expected = id_of(self._type, content, self._hash_name)
        return expected

    def finish(self) -> None:
        """Wait until the last object is stored, or raise."""
        expected, self._expected_id = self._expected_id, None
        if expected and (stored := self._process.line()) != expected:
            raise GitError(f"git has stored a {self._type} as {stored}, where {expected} was expected")

    def stop(self) -> None:
        """End the process, with any reply that is unread. It starts again on the next use."""
        self._expected_id = None
        self._process.close()


class Writer:
    """Stores documents through plumbing that stays open, so that a write starts no process."""

    def __init__(self, launcher: Launcher, identity: str, hash_name: str) -> None:
        self._launcher = launcher
        self._identity = identity
        self._writers = [_ObjectWriter(launcher, each, hash_name) for each in ("blob", "tree", "commit")]

    def write(self, payloads: Sequence[bytes]) -> list[str]:
        """Store each payload and return the ids of the commits."""
        _check_sizes(payloads)
        try:
            return self._write(payloads)
        except GitError:
            return self._write(payloads)  # `git gc` may remove an object directory just as it is written to.

    def write_files(self, files: Mapping[str, bytes], parents: Sequence[str]) -> str:
        """Store several files as one commit on these parents, and return its id."""
        _check_sizes(files.values())
        return self._commits([files], parents)[0]

    def write_blob(self, content: bytes) -> str:
        """Store a blob of any size, and return its id."""
        with self._finished():
            return self._writers[0].begin(content)

    def write_commit(self, blobs: Mapping[str, str], parents: Sequence[str], message: str) -> str:
        """Store a commit of blobs that are stored already, given their ids by file name. Returns its id."""
        with self._finished():
            return self._begin_commit(blobs, parents, self._author(), message)

    def close(self) -> None:
        for writer in self._writers:
            writer.stop()
            writer.scratch.close()

    def _write(self, payloads: Sequence[bytes]) -> list[str]:
        if len(payloads) >= _IMPORT_FROM:
            return self._import(payloads)
        return self._commits([{"data": payload} for payload in payloads], ())

    def _commits(self, contents: Sequence[Mapping[str, bytes]], parents: Sequence[str]) -> list[str]:
        """Store one commit for each set of files, and return their ids once git has stored every object."""
        blobs, who = self._writers[0], self._author()
        with self._finished():
            stored = ({name: blobs.begin(content) for name, content in files.items()} for files in contents)
            return [self._begin_commit(ids, parents, who, _MESSAGE) for ids in stored]

    def _begin_commit(self, blobs: Mapping[str, str], parents: Sequence[str], who: str, message: str) -> str:
        _, trees, commits = self._writers
        tree = trees.begin(b"".join(f"100644 {name}\0".encode() + bytes.fromhex(blobs[name]) for name in sorted(blobs)))
        lineage = "".join(f"parent {parent}\n" for parent in parents)
        return commits.begin(f"tree {tree}\n{lineage}author {who}\ncommitter {who}\n\n{message}".encode())

    @contextlib.contextmanager
    def _finished(self) -> Iterator[None]:
        """Wait until git has stored every object that the block begins."""
        try:
            yield
            for writer in self._writers:
                writer.finish()
        except BaseException:
            for writer in self._writers:
                writer.stop()
            raise

    def _author(self) -> str:
        return f"{self._identity} {int(time.time())} +0000"

    def _import(self, payloads: Sequence[bytes]) -> list[str]:
        """Store many documents in one pack."""
        # Resetting the branch leaves each commit without a parent, and no ref behind at the end.
        branch = "refs/karr-local/import"
        head = f"commit {branch}\nmark :1\ncommitter {self._author()}\ndata {len(_MESSAGE)}\n{_MESSAGE}\n".encode()
        tail = f"\n\nget-mark :1\nreset {branch}\n\n".encode()
        stream = b"".join(b"%bM 100644 inline data\ndata %d\n%b%b" % (head, len(p), p, tail) for p in payloads)
        return self._launcher.output("fast-import", "--quiet", stdin=stream).decode().split()


def _check_sizes(contents: Iterable[bytes]) -> None:
    if any(len(content) > MAX_BYTES for content in contents):
        raise GitError(f"a document may not be larger than {MAX_BYTES // 2**20} MiB")
