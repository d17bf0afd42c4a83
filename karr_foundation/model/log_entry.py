"""One line of a run log, as we write it."""

from typing import Literal

from .record import Record, record
from .step import State

Steering = Literal["retry", "skip", "cancel", "pause", "resume", "amend"]
LogEvent = Literal["start", "end", "step", "superseded", "planner", "coordinator"] | Steering


@record
class LogEntry(Record):
    """Says that something happened in a run. `docs/storage.md` lists the keys that each event has."""

    event: LogEvent
    ts: str
    chain: str | None = None
    name: str | None = None
    step: str | None = None
    state: State | None = None
    detail: str | None = None
    by: str | None = None
    host: str | None = None
    pid: int | None = None
    kind: str | None = None
    repo: str | None = None
    ticket: str | None = None
    policy: str | None = None
    reason: str | None = None
    agent: str | None = None
