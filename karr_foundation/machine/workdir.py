"""The files that we share with Perl karr in a repository: .karr, .karr.lock, .karr.state and .karr.log."""

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Any

from ..documents import checking, reader
from ..git.repository import Git
from .locks import Resource

_IGNORED = (".karr.lock", ".karr.log", ".karr.state", ".karr.state.new")
_SUFFIX_ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyz"


def has_settings(directory: Path) -> bool:
    return os.path.isfile(directory / ".karr")


def settings(directory: Path) -> dict[str, Any]:
    """Return the checked settings in the directory's .karr file, which may be missing or empty."""
    if not has_settings(directory):
        return {}
    document = reader.read_file(directory / ".karr")
    return {} if document.value is None else checking.checked(document, "repo")


def lock(directory: Path, *, shared: bool) -> Resource:
    """Describe the directory's .karr.lock, which Perl karr honours too, for the caller to take."""
    return Resource(directory / ".karr.lock", f"{directory} is locked by another run", shared, perl=True)


def state_path(directory: Path) -> Path:
    """Return the path of .karr.state, where the results of agent runs in the directory are kept."""
    return directory / ".karr.state"


def log(directory: Path, message: str) -> None:
    """Append one line to the directory's .karr.log. A failure to write is ignored."""
    with contextlib.suppress(OSError), (directory / ".karr.log").open("a", encoding="utf-8", errors="replace") as file:
        print(f"[{time.strftime('%Y-%m-%dT%H:%M:%S')}] {os.getpid()}: {' '.join(message.split())}", file=file)


def keep_out_of_status(git: Git) -> None:
    """Add our local files to the repository's info/exclude, so that `git status` does not list them."""
    exclude = git.common_directory / "info" / "exclude"
    with contextlib.suppress(OSError):
        present = exclude.read_bytes() if exclude.exists() else b""
        if missing := [name for name in _IGNORED if name.encode() not in present.splitlines()]:
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("a") as file:
                print("\n# karr's local files", *missing, sep="\n", file=file)


def claim_name(directory: Path) -> str:
    """Make up a name for one run's claims on cards: the directory's name and three random characters."""
    stem = re.sub("[^a-z0-9]+", "-", directory.name.lower()).strip("-") or "agent"
    suffix = "".join(_SUFFIX_ALPHABET[byte % len(_SUFFIX_ALPHABET)] for byte in os.urandom(3))
    return f"{stem}-{suffix}"
