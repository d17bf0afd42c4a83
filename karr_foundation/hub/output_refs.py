"""The refs in which one machine shares its logs: their names, and what their commits hold.

`index` is a small document that lists the running attempts, and changes in every push. `live` keeps their pieces
alive. Each further ref is a volume, named after its start. `docs/storage.md` has the whole format.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

from ..documents import checking
from ..errors import GitError, InvalidDocument
from ..git.repository import RefUpdate
from ..git.side_store import SideStore
from ..model.running.live_logs import LiveLog
from ..model.running.log_volumes import Log
from .extra import EXTRA
from .hub import Hub
from .layout import escaped_machine

FOLDER = f"{EXTRA}output/"
INDEX, LIVE = "index", "live"

_VOLUME = re.compile("0|[1-9][0-9]{0,17}")
_LINE = re.compile(r"(?m)^(\w+) ([0-9a-f]{40,64}) (\S+) (\S+) (\d{1,18}) (\d{1,18}) (\d{1,18}) (\d{1,18})$", re.ASCII)


class StoredLog(NamedTuple):
    """Says where a volume has a log."""

    blob: str
    commit: str


class Index(NamedTuple):
    """Holds the document of the ref `index`. `schemas/output.json` describes each key."""

    running: Mapping[str, LiveLog] = {}
    carrying: bool = False


def prefix_of(machine: str) -> str:
    """Return the prefix of a machine's refs."""
    return f"{FOLDER}{escaped_machine(machine)}/"


def volume_tips(refs: Mapping[str, str]) -> dict[int, str]:
    """Return the commit of each volume among a machine's refs, by its start."""
    return {int(name): commit for name, commit in refs.items() if _VOLUME.fullmatch(name)}


def volume_message(blobs: Mapping[Log, str]) -> str:
    """Return the message of a commit that adds logs to a volume. So the commits alone say what a volume has."""
    lines = (
        f"{log.token} {blob} {quote(log.name) or '.'} {quote(log.chain) or '.'} "
        f"{log.started} {log.ended} {log.size} {log.generation}"
        for log, blob in blobs.items()
    )
    return "karr logs\n\n" + "\n".join(lines)


def logs_in(store: SideStore, tip: str, known: Iterable[str] = ()) -> dict[Log, StoredLog]:
    """List a volume, in the order of the uploads. What the commits `known` have is left out."""
    found = {}
    for commit, message in store.messages([tip], known):
        for token, blob, name, chain, *numbers in _LINE.findall(message):
            names = ("" if word == "." else unquote(word) for word in (name, chain))
            found[Log._make([token, *names, *map(int, numbers)])] = StoredLog(blob, commit)
    return found


def read_index(store: SideStore, commit: str | None) -> Index:
    """Read an index that the store has. One that is not ours to read lists nothing."""
    if commit is None:
        return Index()
    if (payload := store.git.read(commit)) is None and store.lacking([commit]):
        raise GitError(f"the index of the shared logs, {commit}, is not in this clone")
    try:
        fields = checking.stored_json(payload or b"", INDEX, "output")
    except InvalidDocument:
        return Index()
    return Index({token: LiveLog.of(one) for token, one in fields["running"].items()}, fields.get("carrying", False))


def machines_with_logs(hub: Hub) -> list[str]:
    """Ask the remote which machines have shared logs, and return their names in lower case."""
    refs = hub.refs.remote.refs_under(FOLDER) if hub.refs.remote else {}
    return sorted({unquote(name.partition("/")[0]) for name in refs})


def delete_all(hub: Hub, machine: str) -> bool:
    """Delete a machine's logs on the remote without downloading them, and say whether it had any."""
    prefix, remote = prefix_of(machine), hub.refs.remote
    if not (remote and (refs := remote.refs_under(prefix))):
        return False
    remote.push_bulk([RefUpdate(prefix + name, None, commit) for name, commit in refs.items()])
    return True
