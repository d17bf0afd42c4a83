"""Says which of two versions of a job, or of a machine's pause, is the earlier, without the help of any clock.

Release 0.2 keeps a lineage unchanged when it pauses or starts a job, and drops it in `job add`. So the numbers under
one origin never fall, and versions of different origins have no known order.
"""

from .record import Record, part, record, replace

_MOST_MARKS = 8


@record
class Trail(Record):
    """Counts the changes that people have made to one setting."""

    count: int = 0
    marks: tuple[str, ...] = ()
    """A random mark for each of the last changes. They tell an earlier state from one that has gone another way."""

    def marked(self, token: str) -> "Trail":
        return Trail(count=self.count + 1, marks=(*self.marks, token[-8:])[-_MOST_MARKS:])

    def precedes(self, other: "Trail") -> bool:
        """Say whether `other` has come from this by further changes. Beyond its marks, the count alone decides."""
        since = other.count - self.count
        return since > 0 and other.marks[:-since][-1:] in ((), self.marks[-1:])


@record
class Lineage(Record):
    """Says what has led to one version of a record. `schemas/job.json` describes each key."""

    origin: str | None = None
    writes: int = 0
    document: Trail = part(Trail)
    pause: Trail = part(Trail)
    paused: bool = False
    """Whether the record was paused when this was written. If it says otherwise now, release 0.2 has changed that."""

    def followed(self, token: str, *, paused: bool, new_pause: bool, new_document: bool = False) -> "Lineage":
        """Return the lineage of the next version, whose token is given."""
        return replace(
            self,
            origin=self.origin or token,
            writes=self.writes + 1,
            document=self.document.marked(token) if new_document else self.document,
            pause=self.pause.marked(token) if new_pause or paused != self.paused else self.pause,
            paused=paused,
        )

    def is_kin_of(self, other: "Lineage") -> bool:
        return self.origin is not None and self.origin == other.origin

    def lacks_part_of(self, other: "Lineage") -> bool:
        """Say whether this version provably cannot have come from `other`, although both have one origin."""
        lacks_a_change = self.document.precedes(other.document) or self.pause.precedes(other.pause)
        return self.is_kin_of(other) and (self.writes < other.writes or lacks_a_change)
