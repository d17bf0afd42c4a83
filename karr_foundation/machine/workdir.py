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


def has_settings(directory: Path) -> bool:
    return os.path.isfile(directory / ".karr")


def settings(directory: Path) -> dict[str, Any]:
    document = reader.read_file(directory / ".karr") if has_settings(directory) else None
    return checking.checked(document, "repo") if document and document.value is not None else {}


def lock(directory: Path, *, shared: bool) -> Resource:
    return Resource(directory / ".karr.lock", f"{directory} is locked by another run", shared, perl=True)


def state_path(directory: Path) -> Path:
    return directory / ".karr.state"


def log(directory: Path, message: str) -> None:
    with contextlib.suppress(OSError), (directory / ".karr.log").open("a", encoding="utf-8", errors="replace") as file:
        print(f"[{time.strftime('%Y-%m-%dT%H:%M:%S')}] {os.getpid()}: {' '.join(message.split())}", file=file)


def keep_out_of_status(git: Git) -> None:
    exclude = git.common_directory / "info" / "exclude"
    with contextlib.suppress(OSError):
        present = exclude.read_bytes() if exclude.exists() else b""
        if missing := [name for name in _IGNORED if name.encode() not in present.splitlines()]:
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("a") as file:
                print("\n# karr's local files", *missing, sep="\n", file=file)


def claim_name(directory: Path) -> str:
    """A fresh name for one run's claims on cards."""
    stem = re.sub("[^a-z0-9]+", "-", directory.name.lower()).strip("-") or "agent"
    return stem + "-" + "".join("0123456789abcdefghijklmnopqrstuvwxyz"[byte % 36] for byte in os.urandom(3))
