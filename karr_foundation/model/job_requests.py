"""Requests are how a person starts or cancels a job that each machine runs by itself.

A request waits in the job's record, and each machine that it names gives it one answer.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from ..errors import KarrError
from .chain import ChainState
from .record import Record, mapping, record

_ALWAYS_KEPT = 10  # The newest requests stay even once they are answered, since `job start --wait` may still look.
_MOST_KEPT = 100
_KEPT_AFTER_EXPIRY = 86400


@record
class JobRequest(Record):
    """Asks some machines to do one thing with their own copy of a job. `schemas/job.json` describes each key."""

    id: str
    action: Literal["start", "cancel", "forget"]
    machines: tuple[str, ...]
    made: int
    expires: int
    clones: tuple[str, ...] = ()
    """The clones that those machines had. Another clone cannot know whether the request has been carried out."""
    by: str | None = None
    params: Mapping[str, str] = mapping()
    chain: str | None = None
    steps: tuple[str, ...] = ()

    def is_for(self, machine: str) -> bool:
        return machine.casefold() in map(str.casefold, self.machines)


@record
class Answer(Record):
    """Says what one machine has made of a request. `schemas/machine.json` describes each key."""

    expires: int
    chain: str | None = None
    state: ChainState | None = None
    """How the chain that was started has ended. Only a machine's summary has this."""
    refused: str | None = None

    @property
    def is_final(self) -> bool:
        """Whether nothing more will come of the request."""
        return self.chain is None or self.state is not None


def with_request(
    requests: Sequence[JobRequest], new: JobRequest, is_settled: Callable[[JobRequest], bool], now: float
) -> list[JobRequest]:
    """Add a request, and drop the older ones that are settled or have long expired."""
    recent = [one for one in requests if now < one.expires + _KEPT_AFTER_EXPIRY]
    kept = [one for one in recent[:-_ALWAYS_KEPT] if now < one.expires and not is_settled(one)]
    if len(kept) + _ALWAYS_KEPT >= _MOST_KEPT:
        raise KarrError(f"{_MOST_KEPT} requests for this job are open already; `status` shows who has not answered")
    return [*kept, *recent[-_ALWAYS_KEPT:], new]
