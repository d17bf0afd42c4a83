"""What a clone remembers of its uploads, from one round and one process to the next."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ...documents import checking
from ...local import state
from ...model.record import Record, mapping, record, replace

Task = Literal["logs", "tidy", "live"]

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 3600


@record
class UploadState(Record):
    """Holds the file `uploads.json`. `schemas/output.json` describes each key."""

    refs: Mapping[str, str] = mapping()
    settled: str = ""
    live_at: float = 0
    live_tokens: tuple[str, ...] = ()
    tries: Mapping[str, int] = mapping()
    failures: Mapping[str, Mapping[str, Any]] = mapping()

    @classmethod
    def load(cls, path: Path) -> "UploadState":
        """Read the file. A damaged one counts as empty, since the remote knows all that matters."""
        fields = state.read(path)
        return cls() if checking.problems(fields, "output#/$defs/state") else cls.of(fields)

    def after(self, task: Task, why: str | None, now: float) -> "UploadState":
        """Note that a task has failed for that reason, or with None that it has worked."""
        failures = {other: failure for other, failure in self.failures.items() if other != task}
        if why is not None:
            since = self.failures.get(task, {}).get("since", now)
            failures[task] = {"why": why, "since": min(since, now), "at": now}
        return replace(self, failures=failures)

    def wait(self, task: Task, now: float, *, has_failed_here: bool) -> float:
        """Return the seconds until a task is tried again: half as long as it has been failing, up to an hour.

        A remote may take in a whole log before it refuses it, so tries must become rare.
        """
        if not (failure := self.failures.get(task)) or failure["at"] > now:
            return 0
        pause = min(max((failure["at"] - failure["since"]) / 2, _SHORTEST_PAUSE * has_failed_here), _LONGEST_PAUSE)
        return max(0.0, float(failure["at"] + pause - now))
