"""The starts of a job that wait for their turn, and what has become of the last ones. The job's record holds them."""

import functools
from collections.abc import Collection, Mapping
from typing import Any, Literal

from .canonical import canonical_json
from .record import Record, mapping, part, record, replace, stored_as

MOST_WAITING = 100
MOST_BYTES = 2**19
"""The most bytes in all waiting starts together. A job's ref has this much room beside the longest document."""
LONGEST_KEY = 200

_MOST_PAST = 100
_LONGEST_TEXT = 500

Ending = Literal["done", "failed"]


@record
class Caller(Record):
    """Names the step that has queued a start."""

    name: str = ""
    chain: str = ""
    step: str = ""

    def __str__(self) -> str:
        return f"step {self.step} of chain " + (f"{self.name} ({self.chain})" if self.name else self.chain)


@record
class Start(Record):
    """One start of a job, from its queueing to the end of its chain. `schemas/job.json` describes each key."""

    number: int = 0
    token: str = ""
    queued: str | None = None
    by: str | None = None
    key: str | None = None
    params: Mapping[str, str] = mapping()
    caller: Caller = part(Caller)
    chain: str | None = None
    dropped: str | None = None
    ending: Ending | None = None
    detail: str | None = None

    @property
    def size(self) -> int:
        return len(canonical_json(self.fields))

    @property
    def for_header(self) -> "Start":
        """What the chain that this start begins keeps of it."""
        return Start(number=self.number, token=self.token, caller=self.caller)


@record
class StartQueue(Record):
    """A job's queue. Every start gets the next number, and the waiting ones begin in that order."""

    count: int = 0
    due_behind: int = 0
    stored_waiting: tuple[Mapping[str, Any], ...] = stored_as("waiting", ())
    stored_past: tuple[Mapping[str, Any], ...] = stored_as("past", ())

    @property
    def waiting(self) -> list[Start]:
        return [Start.of(fields) for fields in self.stored_waiting]

    @property
    def past(self) -> list[Start]:
        """The last starts that have begun or were dropped, in the order in which they left."""
        return [Start.of(fields) for fields in self.stored_past]

    @property
    def first(self) -> Start | None:
        return Start.of(self.stored_waiting[0]) if self.stored_waiting else None

    def find(self, token: str) -> Start | None:
        """Return the start with that token, whether it waits or has left."""
        stored = (fields for fields in (*self.stored_waiting, *self.stored_past) if fields["token"] == token)
        return next(map(Start.of, stored), None)

    def has_begun(self, chain: str | None) -> bool:
        """Say whether one of the past starts has begun the chain with that id."""
        return bool(chain) and any(fields.get("chain") == chain for fields in self.stored_past)

    def ahead_of(self, start: Start) -> int:
        return sum(fields["number"] < start.number for fields in self.stored_waiting)

    def with_key(self, key: str | None) -> Start | None:
        """Return the waiting start that a new one with this key replaces."""
        return next((start for start in self.waiting if start.key == key), None) if key is not None else None

    def why_no_room(self, start: Start) -> str | None:
        """Say why a further start cannot wait here for now, if it cannot."""
        others = [one for one in self.waiting if start.key is None or one.key != start.key]
        if len(others) >= MOST_WAITING:
            return f"{MOST_WAITING} starts wait already, which is the limit"
        if sum(one.size for one in (*others, start)) > MOST_BYTES:
            return f"the waiting starts would take more than {MOST_BYTES // 1024} KiB with their values"
        return None

    def adding(self, start: Start) -> "StartQueue":
        """Put a start at the end. The one with its key leaves, so that no older start can run after the newest."""
        start, queue = replace(start, number=self.count + 1), self
        if replaced := self.with_key(start.key):
            queue = self.dropping(replaced, f"replaced by start {start.number}")
        return replace(queue, count=start.number, stored_waiting=(*queue.stored_waiting, start.fields))

    def beginning(self, start: Start, chain: str) -> "StartQueue":
        return self._leaving(Start(number=start.number, token=start.token, key=start.key, chain=chain))

    def dropping(self, start: Start, why: str) -> "StartQueue":
        return self._leaving(Start(number=start.number, token=start.token, dropped=why[:_LONGEST_TEXT]))

    def with_outcome(self, chain: str | None, ending: Ending, detail: str | None) -> "StartQueue":
        """Note how a start's chain has ended, since that chain is about to be replaced."""
        outcome = {"ending": ending, **({"detail": detail[:_LONGEST_TEXT]} if detail else {})}
        past = ({**one, **outcome} if chain and one.get("chain") == chain else one for one in self.stored_past)
        return replace(self, stored_past=tuple(past))

    def trimmed(self, awaited: Collection[str], keep: int = _MOST_PAST) -> "StartQueue":
        """Forget all past starts but the last `keep`, and those with an `awaited` token, which a step still needs."""
        first = len(self.stored_past) - keep
        kept = (one for n, one in enumerate(self.stored_past) if n >= first or one["token"] in awaited)
        return replace(self, stored_past=tuple(kept))

    def _leaving(self, start: Start) -> "StartQueue":
        waiting = tuple(fields for fields in self.stored_waiting if fields["token"] != start.token)
        return replace(self, stored_waiting=waiting, stored_past=(*self.stored_past, start.fields))


def went_back(seen: StartQueue, now: StartQueue) -> bool:
    """Say whether `now` cannot have come from `seen`, an earlier look at the queue of the same job.

    That is so if it has counted fewer starts, if one that had left waits again, or if a number has a new owner.
    """
    if now.count < seen.count or any(_has_left(start, seen) for start in now.waiting):
        return True
    before, after = ({start.token: start.number for start in (*one.waiting, *one.past)} for one in (seen, now))
    lost = {number for token, number in before.items() if token not in after}
    return any(number in lost for token, number in after.items() if token not in before)


def merged(ours: StartQueue, theirs: StartQueue) -> StartQueue:
    """Join the two sides of a restore. No start that has left on either side waits, and their new ones follow ours.

    One of their new starts replaces ours with its key even if it has begun, since the older one must not run last.
    """
    left = {start.token for start in theirs.past}
    queue = replace(
        ours,
        stored_waiting=tuple(start.fields for start in ours.waiting if start.token not in left),
        stored_past=(*ours.stored_past, *(start.fields for start in theirs.past if not _has_left(start, ours))),
    )
    for begun in (start for start in theirs.past if start.chain and _is_new(start, ours)):
        if older := queue.with_key(begun.key):
            queue = queue.dropping(older, f"replaced by the start that has begun as chain {begun.chain}")
    new = [start for start in theirs.waiting if _is_new(start, ours)]
    return functools.reduce(StartQueue.adding, new, replace(queue, count=max(ours.count, theirs.count)))


def _is_new(start: Start, queue: StartQueue) -> bool:
    return not (queue.find(start.token) or _has_left(start, queue))


def _has_left(start: Start, queue: StartQueue) -> bool:
    """Say whether a queue shows that a start has begun or was dropped, even if it has forgotten that start since."""
    if known := queue.find(start.token):
        return bool(known.chain or known.dropped)
    numbers = (fields["number"] for fields in (*queue.stored_waiting, *queue.stored_past))
    return start.number <= queue.count and start.number not in numbers
