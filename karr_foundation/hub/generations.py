"""Keeps, in one ref of the hub, a number for each name that rises with every `clear --forget` of that name.

A shared log notes the number of its name as its attempt begins. Its machine drops the log once the hub has a higher
number, so no two clocks need to agree.
"""

import time

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument
from ..git.namespace import Namespace
from ..git.repository import Git
from ..model import stamps
from .layout import FORGOTTEN, LAYOUT

_MOST_NAMES = 1000


def current(git: Git) -> dict[str, int]:
    """Return each name's number as the clone has it now. Any thread, and a machine's own hub, can ask this way."""
    return _parsed(git.read(LAYOUT.shared + FORGOTTEN))


def advancing(refs: Namespace, name: str) -> dict[str, bytes]:
    """Return the write that makes every machine drop its logs of a name."""
    known = _parsed(refs.read(FORGOTTEN))
    known[name] = stamps.next_sequence(time.time(), known.get(name))
    return {FORGOTTEN: dump_json({"generations": dict(sorted(known.items(), key=lambda pair: pair[1])[-_MOST_NAMES:])})}


def _parsed(payload: bytes | None) -> dict[str, int]:
    try:
        return dict(checking.stored_json(payload, FORGOTTEN, "meta").get("generations", {})) if payload else {}
    except InvalidDocument:
        return {}
