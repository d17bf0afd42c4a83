"""A job's last result and last success. The job stores both, since its history may be too short to hold them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, get_args

from .chain import ChainState, Header
from .job import Job
from .record import updated

Which = Literal["last", "success"]

_KEY = "results"
_HEADER_KEYS = ("id", "created", "trigger", "scheduled", "by")


class JobResult(NamedTuple):
    """What one chain of a job came to."""

    header: Header
    state: ChainState
    seconds: int | None


class _HasState(Protocol):
    @property
    def header(self) -> Header: ...

    @property
    def state(self) -> ChainState: ...


C = TypeVar("C", bound=_HasState)


def is_started_by_job(header: Header) -> bool:
    """Say whether a job has started the chain. One that was planned under the job's name may have any steps."""
    return header.trigger in ("manual", "schedule")


def remembering(job: Job, header: Header, state: ChainState, seconds: int | None) -> Job:
    """Return the job with this chain as its last result, and as its last success if it is done.

    A chain that the job has not started changes nothing.
    """
    if not is_started_by_job(header):
        return job
    facts = {**{key: header.fields.get(key) for key in _HEADER_KEYS}, "state": state, "seconds": seconds}
    result = {key: value for key, value in facts.items() if value is not None}
    return _with(job, {**_stored(job), "last": result, **({"success": result} if state == "done" else {})})


def remembered(job: Job, which: Which) -> JobResult | None:
    """Return one of the results that the job has stored. A damaged one counts as absent."""
    result = _stored(job).get(which)
    if not isinstance(result, Mapping) or result.get("state") not in get_args(ChainState):
        return None
    header = Header.of({key: result[key] for key in _HEADER_KEYS if isinstance(result.get(key), str)})
    return JobResult(header, result["state"], result["seconds"] if isinstance(result.get("seconds"), int) else None)


def worth_reading(job: Job, newest_first: Iterable[C], at_least: int = 0) -> Iterator[C]:
    """Yield the chains that the job has started, back to its last success or else to the last one that it remembers.

    Without a success, `at_least` that many chains are looked at.
    """
    last, is_known = remembered(job, "last"), False
    for number, chain in enumerate(newest_first, 1):
        if is_started_by_job(chain.header):
            yield chain
            if chain.state == "done":
                return
        is_known = is_known or (last is not None and chain.header.id == last.header.id)
        if is_known and number >= at_least:
            return


def inheriting(job: Job, before: Job) -> Job:
    """Return the job with the results of the job that it replaces."""
    return _with(job, _stored(before))


def forgetting(job: Job) -> Job:
    return _with(job, {})


def _stored(job: Job) -> Mapping[str, Any]:
    results = job.extra.get(_KEY)
    return results if isinstance(results, Mapping) else {}


def _with(job: Job, results: Mapping[str, Any]) -> Job:
    return Job.of(updated(job.fields, {_KEY: dict(results) or None}))
