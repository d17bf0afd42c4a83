"""Each chain's own copy of its source on this machine, in which its steps run and may write."""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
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

        After an amendment, the old tree's files are replaced, and those that steps have written stay.
        """
        with self._locked(fcntl.LOCK_SH):
            with state.editing(self._record) as record:
                if record.get("tree") != tree or not self.directory.is_dir():
                    wanted, old = load(), self._unpacked()
                    state.write(self._record, {"paths": sorted({*old, *wanted})})  # A crash leaves no tree on record.
                    _unpack(self.directory, wanted, old)
                    state.write(self._record, {"tree": tree, "paths": sorted(wanted)})
            yield

    def new_files(self) -> list[str]:
        """Return the first few files in the copy that are not from its source."""
        known = self._unpacked()
        return list(itertools.islice((path for path in _files_in(self.directory) if path not in known), _MOST_NAMED))

    def remove(self, *, only_if_untouched: bool) -> None:
        """Remove the copy, unless an attempt is using it."""
        with contextlib.suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not (only_if_untouched and self.new_files()):
                state.write(self._record, {"paths": sorted(self._unpacked())})  # A part of it must not pass for all.
                _remove_tree(self.directory)
                shutil.rmtree(self.folder)
                with contextlib.suppress(OSError):
                    self.folder.parent.rmdir()

    @property
    def _record(self) -> Path:
        return self.folder / "copy.json"

    def _unpacked(self) -> set[str]:
        return set(state.read(self._record).get("paths", ()))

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


def _unpack(top: Path, wanted: Files, old: set[str]) -> None:
    """Write files below `top` in place of the `old` ones. No link is followed, whoever has made it."""
    _make_real_folder(top)
    for path in old - wanted.keys():
        folders = [top / folder for folder in rules.folders_of(path)]
        if not any(folder.is_symlink() for folder in folders):
            with contextlib.suppress(OSError):  # A step may have removed it, or have files of its own in its folder.
                (top / path).unlink()
                for folder in reversed(folders):
                    folder.rmdir()
    for path, file in wanted.items():
        for inner in rules.folders_of(path):
            _make_real_folder(top / inner)
        (top / path).unlink(missing_ok=True)
        _write(top / path, file)


def _make_real_folder(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    files.make_folder(path)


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
