"""What a machine's record says of each job that the machine runs by itself, and which changes cannot wait."""

from collections.abc import Mapping, Sequence
from typing import Any

from .chain import ChainState
from .job_requests import Answer
from .record import Record, mapping, part, record


@record
class OwnRun(Record):
    """One chain of a machine's own job, in a few words."""

    id: str | None = None
    created: str | None = None
    state: ChainState = "empty"
    seconds: int | None = None
    attempts: int = 0
    """How many commands the chain has started, if it is still going."""


@record
class OwnSummary(Record):
    """Sums up one job on one machine. `schemas/machine.json` describes each key."""

    version: str = ""
    paused: bool = False
    paused_here: bool = False
    """Whether the machine's own config pauses the job."""
    retired: bool = False
    handled: tuple[Sequence[int], ...] = ()
    going: OwnRun = part(OwnRun)
    last: OwnRun = part(OwnRun)
    success: OwnRun = part(OwnRun)
    waits: str | None = None
    prompt: bool = False
    findings: tuple[Mapping[str, Any], ...] = ()
    failure: tuple[Mapping[str, Any], ...] = ()
    answers: Mapping[str, Mapping[str, Any]] = mapping()

    @property
    def newest(self) -> OwnRun:
        return self.going or self.last

    def answer(self, request_id: str) -> Answer | None:
        return Answer.of(self.answers[request_id]) if request_id in self.answers else None


Summaries = Mapping[str, OwnSummary]
"""A machine's summaries, by the name of the job."""


def has_news(published: Summaries, present: Summaries) -> bool:
    """Say whether a machine's summaries must be published now. All else rides on its next heartbeat."""
    return published.keys() != present.keys() or any(_is_news(published[name], present[name]) for name in present)


def _is_news(old: OwnSummary, new: OwnSummary) -> bool:
    if len({(one.version, one.paused, one.paused_here, one.last.state) for one in (old, new)}) > 1:
        return True
    if any(old.answers.get(id) != answer for id, answer in new.answers.items()):
        return True
    if new.prompt and (old.going.id, old.last.id, old.waits) != (new.going.id, new.last.id, new.waits):
        return True
    if old.prompt and old.going and old.going.id != new.going.id:
        return True
    # A job that outlasts its interval skips every other time, so that problem is published once and then left standing.
    standing = _problem_kinds(old) & {"job_skipped"}
    if _problem_kinds(old) != _problem_kinds(new) | standing:
        return True
    return bool(_one_time_events(new, standing) - _one_time_events(old, standing))


def _problem_kinds(summary: OwnSummary) -> set[str]:
    return {one["alert"]["event"] for one in summary.findings if one.get("severity") == "problem"}


def _one_time_events(summary: OwnSummary, but_for: set[str]) -> set[str]:
    """Return the keys of the events that do not come anew with each run, as those of a job that keeps failing do."""
    of_the_job = (one for one in summary.findings if one.get("is_event") and not one["alert"].get("chain"))
    events = (*of_the_job, *(summary.failure if summary.last.state == "done" else ()))
    return {one["key"] for one in events if one["alert"]["event"] not in but_for}
