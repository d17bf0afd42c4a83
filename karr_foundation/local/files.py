"""Makes files and directories that the other users of a shared clone can use too, as git does with its own."""

import contextlib
import os
import pwd
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path


def make_state_directory(path: Path, shared_repository: str) -> None:
    """Make the clone's state directory, shared as `core.sharedRepository` says. Its contents inherit the sharing."""
    setting = shared_repository.lower()
    octal = int(setting, 8) if len(setting) > 2 and set(setting) <= set("01234567") else 0
    by_group = setting in ("1", "2", "true", "yes", "on", "group", "all", "world", "everybody") or octal & stat.S_IWGRP
    path.mkdir(exist_ok=True)
    if by_group and not _is_shared(path):
        with contextlib.suppress(PermissionError):  # Another user owns the directory; `unusable` reports that.
            path.chmod(path.stat().st_mode | stat.S_ISGID | stat.S_IRWXG)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """Make a directory and its missing parents, each with `mode`, and open to the group if its parent is shared."""
    if not path.is_dir():
        make_folder(path.parent, mode)
        with contextlib.suppress(FileExistsError):
            path.mkdir(mode)
            if _is_shared(path.parent):
                path.chmod(path.stat().st_mode | stat.S_ISGID | stat.S_IRWXG)


def open_file(path: str | os.PathLike[str], flags: int, mode: int = 0o666) -> int:
    """Open or create a file, and return its descriptor. In a shared directory the group may read and write it."""
    descriptor = os.open(path, flags | os.O_CREAT, mode)
    if _is_shared(os.path.dirname(path) or "."):
        with contextlib.suppress(PermissionError):  # Another user owns the file, and has already set its mode.
            os.fchmod(descriptor, os.fstat(descriptor).st_mode | stat.S_IRGRP | stat.S_IWGRP)
    return descriptor


def write_whole(path: Path, text: str) -> None:
    """Replace a file atomically. The caller must hold a lock, since all writers share one draft file."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", opener=open_file) as file:
        file.write(text)
    draft.replace(path)


def unusable(folder: Path, depth: int, last: int = 0) -> Iterator[Path]:
    """Yield `folder`, or what lies up to `depth` levels below it, if this user may not read and write it.

    With `last`, only so many entries of each folder are looked at: those whose names sort last.
    """
    if not os.access(folder, os.R_OK | os.W_OK):
        if folder.exists():
            yield folder
    elif depth and folder.is_dir():
        for name in sorted(os.listdir(folder))[-last:]:
            yield from unusable(folder / name, depth - 1, last)


def ownership_problem(path: Path, clone: Path) -> str:
    """Say whose file stands in our way, and how to mend that."""
    owner, user = user_name(path.stat().st_uid), user_name(os.geteuid())
    return (
        f"{path} belongs to {owner}, and {user} may not write it. Give the clone back to one user "
        f"(sudo chown -R {user} {shlex.quote(str(clone))}), or share it through git's core.sharedRepository "
        "and chmod -R g+rwX"
    )


def _is_shared(folder: Path | str) -> bool:
    wanted = stat.S_ISGID | stat.S_IWGRP
    return os.stat(folder).st_mode & wanted == wanted


def user_name(uid: int) -> str:
    """Return a user's name, or the number if it has none, as in a container."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def sync_to_disk(path: Path) -> None:
    """Force a file, or the entries of a folder, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
