"""Reads and writes the small JSON files in which a machine keeps its local state."""

import contextlib
import fcntl
import json
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import files


def read(path: Path) -> dict[str, Any]:
    """Return the mapping in a state file. A missing or damaged file counts as empty."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def write(path: Path, content: dict[str, Any]) -> None:
    """Replace a state file atomically. The caller must hold a lock, since all writers share one draft file."""
    files.write_whole(path, json.dumps(content, sort_keys=True))


@contextlib.contextmanager
def editing(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a state file's content under a flock on PATH.lock, and write it back if the caller changed it."""
    files.make_folder(path.parent)
    descriptor = files.open_file(f"{path}.lock", os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        content = read(path)
        before = json.dumps(content)
        yield content
        if json.dumps(content) != before:
            write(path, content)
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def section(content: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the mapping under `key`, first putting an empty one into `content` if there is none."""
    if not isinstance(content.get(key), dict):
        content[key] = {}
    mapping: dict[str, Any] = content[key]
    return mapping


def age(path: Path, key: str) -> float:
    """Return how far the time under a file's key is from now, in either direction, since a clock can be set back."""
    return abs(time.time() - number(read(path), key))


def number(content: dict[str, Any], key: str) -> float:
    """Return the finite number under `key`, or 0. It may be stored as text, as Perl karr sometimes does."""
    try:
        found = float(content.get(key, 0))
    except (TypeError, ValueError, OverflowError):
        return 0
    return found if math.isfinite(found) else 0
