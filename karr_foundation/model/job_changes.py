"""Says what storing or removing a job changes, in the words that a command, the audit and `notify` share."""

import difflib
from typing import Literal, NamedTuple

from .job import Job

ChangeKind = Literal["added", "changed", "same", "removed"]


class JobChange(NamedTuple):
    """A job before and after a command. None stands for no job, or for one that could not be read."""

    name: str
    before: Job | None
    after: Job | None

    @property
    def kind(self) -> ChangeKind:
        if not self.after:
            return "removed"
        return "added" if not self.before else "changed" if self.aspects else "same"

    @property
    def aspects(self) -> list[str]:
        """What differs between the two versions. A renewed signature counts only if a sync has seen cause."""
        if not (self.before and self.after):
            return []
        old, new = _compared(self.before), _compared(self.after)
        is_renewed = self.after.set_name is not None and self.before.signature != self.after.signature
        return [aspect for aspect in old if old[aspect] != new[aspect]] or ["signature"] * is_renewed

    @property
    def words(self) -> str:
        return self.kind + (f" ({', '.join(self.aspects)})" if self.aspects else "")

    @property
    def documents(self) -> tuple[str, str]:
        """The old and the new document. A missing one is empty."""
        return self.before.document if self.before else "", self.after.document if self.after else ""


def diff(old: str, new: str, label: str) -> str:
    """Return a unified diff of two texts, which is empty if their lines are the same."""
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), f"a/{label}", f"b/{label}", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def _compared(job: Job) -> dict[str, object]:
    return {
        "document": (job.document, job.schedule, job.catch_up, job.overlap),
        "source": job.source.tree,
        "signature": job.signature is not None,
        "set": job.set_name,
    }
