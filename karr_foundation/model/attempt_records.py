"""What a step remembers of each attempt, so that any clone can find that attempt's output."""

from collections.abc import Mapping
from typing import Any

from .record import Record, part, record, replace
from .step import OfAMachine, SharedLog, Step

EXCERPT = 8192
"""How many bytes at the end of its output a step stores, if it shares any."""

_MOST_RECORDS = 200
_MOST_KEPT_TEXT = 4 * EXCERPT  # Every machine downloads a step, so it holds only this much of earlier attempts.


@record
class AttemptRecord(Record, OfAMachine):
    """Says where one attempt ran, and what it has shared. `schemas/step.json` describes each key."""

    attempt: int
    machine: str | None = None
    host: str | None = None
    agent: str | None = None
    no_command: bool = False
    token: str | None = None
    log_at: int | None = None
    log: SharedLog = part(SharedLog)
    output: str | None = None

    @property
    def shares_all(self) -> bool:
        return self.log_at is not None

    @property
    def is_whole_in_step(self) -> bool:
        """Whether the attempt shares all its output, and that is so little that no log was uploaded."""
        return self.shares_all and self.output is not None and not self.log


def find(step: Step, attempt: int) -> AttemptRecord:
    """Return what a step knows of an attempt. Earlier releases kept no records, so that may be only its number."""
    for fields in step.past_attempts:
        if fields["attempt"] == attempt:
            return AttemptRecord.of(fields)
    if attempt != step.attempts or not step.claim:
        return AttemptRecord(attempt=attempt)
    claim, result = step.claim, step.result
    found = AttemptRecord(attempt=attempt, machine=claim.machine, host=claim.host, agent=claim.agent)
    found = found if claim.log_at is None else replace(found, token=claim.token, log_at=claim.log_at)
    if step.state == "running":  # Its result is still that of the attempt before.
        return found
    has_run = step.ran_command or result.lost or result.interrupted or claim.agent or result.log
    return replace(found, no_command=not has_run and bool(claim.token), log=result.log, output=result.output)


def with_the_last(step: Step) -> tuple[Mapping[str, Any], ...]:
    """Return a step's records with that of its last attempt, whose claim or result is about to be replaced."""
    if not (step.token and step.attempts) or any(one["attempt"] == step.attempts for one in step.past_attempts):
        return step.past_attempts
    last = find(step, step.attempts)
    last = replace(last, token=None) if last.is_whole_in_step else replace(last, output=None)
    return (*step.past_attempts, last.fields)[-_MOST_RECORDS:]


def room_for_output(step: Step) -> int:
    """Return how many bytes of the present attempt's output the step can keep for good. More needs a log."""
    used = sum(len(one.get("output", "").encode(errors="replace")) for one in step.past_attempts)
    return max(0, min(EXCERPT, _MOST_KEPT_TEXT - used))


def last_with_a_command(step: Step) -> int:
    """Return the latest attempt that has run a command. An attempt that only delivers an agent's work runs none."""
    return next((number for number in _latest_first(step) if not find(step, number).no_command), step.attempts)


def last_by_an_agent(step: Step) -> int | None:
    """Return the latest attempt that was an agent's run, and not its check."""
    for number in _latest_first(step):
        found = find(step, number)
        if found.agent or (step.traits.works_card and not found.holder):  # Without a record, it is the likeliest.
            return number
    return None


def _latest_first(step: Step) -> range:
    return range(step.attempts, max(0, step.attempts - _MOST_RECORDS - 1), -1)
