"""Tracks the change that a person's command is pushing, so that after a signal we can still say whether it landed.

Signal handlers belong to the whole process, and so does this record. Only the main thread writes to it.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..errors import LostRace, RemoteError

_SECONDS_TO_FIND_OUT = 5


class Change(NamedTuple):
    """A change in words, such as "the job backup", with what has become of it."""

    what: str
    fate: Literal["landed", "refused", "unknown"]


@dataclass
class _Record:
    last: Change | None = None
    hurry: Callable[[float], None] | None = None
    """While a push is under way, this limits how long its clone waits for the remote."""
    then: Callable[[Change | None], None] | None = None


_record = _Record()


@contextlib.contextmanager
def tracked(what: str | None, hurry: Callable[[float], None]) -> Iterator[None]:
    """Record whether the change that the block publishes has landed. Nothing is tracked if `what` is None."""
    if what is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = _record.last
    _record.hurry, _record.last = hurry, Change(what, "unknown")
    try:
        yield
        _record.last = Change(what, "landed")
    except (LostRace, RemoteError) as error:
        if isinstance(error, LostRace) or error.rejected:
            # A cancel may take several pushes, and a refused push does not undo the earlier ones.
            _record.last = before if before and before.fate == "landed" else Change(what, "refused")
        raise
    finally:
        _record.hurry = None
        if _record.then:
            _record.then(_record.last)


def once_known(then: Callable[[Change | None], None]) -> None:
    """Call `then` with the last change: at once, or when the outcome of the push in progress is settled.

    A signal handler may call this.
    """
    if _record.hurry:
        _record.then = then
        _record.hurry(_SECONDS_TO_FIND_OUT)
    else:
        then(_record.last)
