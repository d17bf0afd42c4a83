"""Each chain's own copy of its source on this machine, in which its steps run and may write."""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ..local import files, state
from ..model import source as rules
from ..model import stamps
from ..model.source import File, Files

_HOME = "sources"
_NO_NAME = "_default"
_MOST_NAMED = 5
_MADE_BY_PYTHON = "__pycache__"  # Any script that imports a module beside it leaves this.


class SourceCopy(NamedTuple):
    """The folder of one copy. It holds the files, a record of what was unpacked, and a lock."""

    folder: Path

    @classmethod
    def of(cls, state_directory: Path, name: str, chain_id: str) -> "SourceCopy":
        """Return the place of a chain's copy. Any pusher can choose an id, so an odd one is replaced by its hash."""
        part = chain_id if stamps.is_chain_id(chain_id) else hashlib.sha256(chain_id.encode()).hexdigest()
        return cls(state_directory / _HOME / (name or _NO_NAME) / part)

    @property
    def name(self) -> str:
        """The name of the chain."""
        return "" if self.folder.parent.name == _NO_NAME else self.folder.parent.name

    @property
    def directory(self) -> Path:
        """Where the files are, which is $KARR_SOURCE."""
        return self.folder / "files"

    @contextlib.contextmanager
    def in_use(self, tree: str, load: Callable[[], Files]) -> Iterator[None]:
        """Bring the copy to that tree, and keep it from being removed during the block.

        After an amendment, only the files that differ between the two trees are replaced. A missing file is put back.
        """
        with self._locked(fcntl.LOCK_SH):
            with state.editing(self._record) as record:
                if record.get("tree") != tree or self._missing():
                    self._update(tree, load())
            yield

    def new_files(self) -> list[str]:
        """Return the first few files in the copy that steps have added or changed."""
        known = self._unpacked()
        written = (
            path for path in _files_in(self.directory) if _is_written_by_a_step(self.directory / path, known.get(path))
        )
        return list(itertools.islice(written, _MOST_NAMED))

    def remove(self, *, only_if_untouched: bool) -> None:
        """Remove the copy, unless an attempt is using it."""
        with contextlib.suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not (only_if_untouched and self.new_files()):
                # A crash may leave a part of the files, which must not pass for all.
                state.write(self._record, {"files": dict.fromkeys(self._unpacked(), "")})
                _remove_tree(self.directory)
                shutil.rmtree(self.folder)
                with contextlib.suppress(OSError):
                    self.folder.parent.rmdir()

    @property
    def _record(self) -> Path:
        return self.folder / "copy.json"

    def _unpacked(self) -> dict[str, str]:
        """Return the version of each file that was unpacked. It is empty for one that may be missing or incomplete."""
        return state.section(state.read(self._record), "files")

    def _missing(self) -> list[str]:
        return [path for path, version in self._unpacked().items() if _is_missing(self.directory / path, version)]

    def _update(self, tree: str, wanted: Files) -> None:
        old = self._unpacked() | dict.fromkeys(self._missing(), "")
        versions = {path: f"{mode} {_hash(content)}" for path, (mode, content) in wanted.items()}
        differing = {path for path, _ in old.items() ^ versions.items()}
        state.write(self._record, {"files": old | dict.fromkeys(differing, "")})
        _make_real_folder(self.directory)
        for path in differing:
            if not all(_is_written_by_a_step(self.directory / path, known.get(path)) for known in (old, versions)):
                _remove_file(self.directory, path)
        to_write = sorted(differing & wanted.keys())
        for path in to_write:
            for folder in rules.folders_of(path):
                _make_real_folder(self.directory / folder)
            _move_aside(self.directory / path)
            _write(self.directory / path, wanted[path])
        _flush(self.directory, to_write)
        state.write(self._record, {"tree": tree, "files": versions})

    @contextlib.contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        while True:
            try:
                files.make_folder(self.folder)
                descriptor = files.open_file(self.folder / "use.lock", os.O_RDWR)
            except FileNotFoundError:  # Another tick is just removing the folder.
                continue
            try:
                fcntl.flock(descriptor, how)
                if os.fstat(descriptor).st_nlink:
                    yield
                    return
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child between fork and exec shares the descriptor.
                os.close(descriptor)


def all_copies(state_directory: Path) -> list[SourceCopy]:
    return [SourceCopy(folder) for folder in (state_directory / _HOME).glob("*/*")]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_missing(path: Path, version: str) -> bool:
    """Say whether an unpacked file is gone. So is a program that has been emptied, which would succeed at anything."""
    try:
        is_empty = not path.lstat().st_size
    except OSError:
        return True
    return is_empty and version.startswith(rules.PROGRAM) and not version.endswith(_hash(b""))


def _is_written_by_a_step(path: Path, version: str | None) -> bool:
    """Say whether a file is new, or has other content than the `version` that was unpacked there."""
    if not version:
        return version is None
    try:
        if path.is_symlink():
            return not version.endswith(_hash(os.readlink(bytes(path))))
        is_comparable = path.is_file() and path.stat().st_size <= rules.MAX_BYTES
        return not (is_comparable and version.endswith(_hash(path.read_bytes())))
    except OSError:
        return True


def _remove_file(top: Path, path: str) -> None:
    """Remove a file of an earlier tree, and the folders that this leaves empty. No link is followed."""
    folders = [top / folder for folder in rules.folders_of(path)]
    if not any(folder.is_symlink() for folder in folders):
        with contextlib.suppress(OSError):  # A step may have removed it, or have files of its own in its folder.
            (top / path).unlink()
            for folder in reversed(folders):
                folder.rmdir()


def _make_real_folder(path: Path) -> None:
    """See to it that a path is a folder, and no link to one, whoever has made what is there."""
    if path.is_symlink() or not path.is_dir():
        _move_aside(path)
        files.make_folder(path)


def _move_aside(path: Path) -> None:
    """Rename what a step has left where the source now has something else."""
    if os.path.lexists(path):
        path.rename(path.with_name(f"{path.name[:100]}.left-{stamps.token()[:8]}"))


def _write(path: Path, file: File) -> None:
    if file.mode == rules.LINK:
        try:
            os.symlink(file.content, path)
        except ValueError as error:
            raise OSError(f"the link {path}: {error}") from None
        return
    is_program = file.mode == rules.PROGRAM
    with open(files.open_file(path, os.O_WRONLY | os.O_EXCL, 0o777 if is_program else 0o666), "wb") as stream:
        stream.write(file.content)
        if is_program:
            fcntl.flock(stream, fcntl.LOCK_EX)
    if is_program:
        # Another thread may have forked while the file was open for writing, and nothing can run it until that child
        # has closed it too ("Text file busy"). The lock lasts exactly as long.
        with open(path, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)


def _flush(top: Path, paths: Collection[str]) -> None:
    """Force these files and their folders to disk. A power cut could leave a script empty, and that one exits 0."""
    folders = {folder for path in paths for folder in rules.folders_of(path)}
    for path in (top / each for each in (*paths, *folders, "")):
        if not path.is_symlink():
            files.sync_to_disk(path)


def _files_in(top: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if name != _MADE_BY_PYTHON)
        yield from (os.path.relpath(os.path.join(folder, name), top) for name in sorted(names))


def _remove_tree(top: Path) -> None:
    """Remove a folder, even if steps have left read-only folders in it. No link is followed."""
    if top.is_symlink() or not top.is_dir():
        top.unlink(missing_ok=True)
        return
    for folder, inner, _ in os.walk(top):
        for path in (Path(folder), *(Path(folder, name) for name in inner)):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(0o700)
    shutil.rmtree(top)
