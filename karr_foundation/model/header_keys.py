"""The table of the keys in a chain's header: where each comes from, and where a signature need not cover it."""

import enum
from typing import Literal, NamedTuple

Signed = Literal["format 1", "job"]
"""The two kinds of chain whose signature omits most of the header. Later formats sign all planned keys."""


class Origin(enum.Enum):
    """Who writes a key."""

    DOCUMENT = enum.auto()
    """The chain document gives the value, and `export` writes it back."""
    PLANNING = enum.auto()
    """The value is worked out from the document."""
    START = enum.auto()
    """The value says how the chain began, and an amendment keeps it."""
    STORING = enum.auto()
    """The value is written when the chain is stored or steered. It is no part of the plan."""


class HeaderKey(NamedTuple):
    origin: Origin
    allowed_in: tuple[Signed, ...] = ("format 1", "job")
    """The signed chains that may have this key although their signature does not cover it."""


KEYS = {
    "name": HeaderKey(Origin.DOCUMENT),
    "note": HeaderKey(Origin.DOCUMENT),
    "planner": HeaderKey(Origin.DOCUMENT),
    "deadline": HeaderKey(Origin.DOCUMENT),
    "cancel_after": HeaderKey(Origin.DOCUMENT, ("job",)),
    "limits": HeaderKey(Origin.DOCUMENT),
    "keep": HeaderKey(Origin.DOCUMENT, ("job",)),
    "format": HeaderKey(Origin.PLANNING),
    "params": HeaderKey(Origin.PLANNING, ("job",)),
    "job": HeaderKey(Origin.PLANNING, ("job",)),
    "source": HeaderKey(Origin.PLANNING, ("job",)),
    "sequence": HeaderKey(Origin.PLANNING),
    "id": HeaderKey(Origin.START),
    "created": HeaderKey(Origin.START),
    "by": HeaderKey(Origin.START),
    "trigger": HeaderKey(Origin.START),
    "scheduled": HeaderKey(Origin.START, ("job",)),
    "start": HeaderKey(Origin.START, ("job",)),
    "timezone": HeaderKey(Origin.START, ("job",)),
    "token": HeaderKey(Origin.STORING),
    "steps": HeaderKey(Origin.STORING),
    "revision": HeaderKey(Origin.STORING),
    "revised": HeaderKey(Origin.STORING),
    "paused": HeaderKey(Origin.STORING),
    "out_of_time": HeaderKey(Origin.STORING),
    "replans": HeaderKey(Origin.STORING),
    "signature": HeaderKey(Origin.STORING),
    "folded": HeaderKey(Origin.STORING),
    "left_files": HeaderKey(Origin.STORING),
}

FROM_DOCUMENT = tuple(key for key, row in KEYS.items() if row.origin is Origin.DOCUMENT)
FROM_START = tuple(key for key, row in KEYS.items() if row.origin is Origin.START)
FROM_STORING = tuple(key for key, row in KEYS.items() if row.origin is Origin.STORING)


def allowed_in(signed: Signed) -> set[str]:
    return {key for key, row in KEYS.items() if signed in row.allowed_in}
