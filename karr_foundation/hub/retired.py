"""Remembers, in a file of the clone, the chains that are known to have been replaced or cleared."""

import contextlib
from collections.abc import Collection

from ..git.repository import Git
from ..local import state

_FILE = "retired.json"
_MOST = 5000


def chains(git: Git) -> list[object]:
    """Return the ids of the retired chains, oldest first."""
    return _listed(state.read(git.state_directory / _FILE))


def add(git: Git, gone: Collection[str], *, present: Collection[str | None] = ()) -> None:
    """Retire the chains that are `gone`. One that is `present` again, since a person has allowed that, is taken off."""
    if gone or present:
        with contextlib.suppress(OSError), state.editing(git.state_directory / _FILE) as content:
            moved = {*gone, *present}
            known = [id for id in _listed(content) if isinstance(id, str) and id not in moved]
            content["chains"] = [*known, *(id for id in gone if id not in present)][-_MOST:]


def _listed(content: dict[str, object]) -> list[object]:
    ids = content.get("chains")
    return ids if isinstance(ids, list) else []
