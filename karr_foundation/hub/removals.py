"""Lists, in one ref of the hub, the chains that were last cleared and the jobs that were last removed.

A missing ref does not say whether it was removed or lost, and this list does. Releases 0.1 and 0.2 add nothing to it,
and the `clear` of 0.2 empties it.
"""

import json
from collections.abc import Iterable

from ..documents.writer import dump_json
from ..git.namespace import Namespace
from ..git.reconcile import Refs
from ..git.repository import Git
from ..model import stamps
from ..model.job import Job
from .layout import CLEARED

_MOST_CHAINS, _MOST_JOBS = 100, 1000  # One sync may remove that many jobs.


class Removals:
    """Holds the list as one view of the hub has it. A list that cannot be read is empty."""

    def __init__(self, git: Git, view: Refs) -> None:
        try:
            stored = json.loads(git.read(view[CLEARED]) or b"")
            self.chains, self.jobs = _texts(stored["chains"]), _texts(stored["jobs"])
        except (KeyError, TypeError, ValueError, RecursionError):
            self.chains, self.jobs = [], []

    def has_job(self, job: Job) -> bool:
        """Say whether this is a version of a job that was removed, and not a new job of the same name."""
        return job.token in self.jobs or _lifetime(job) in self.jobs


def of_chain(refs: Namespace, id: str | None) -> dict[str, bytes]:
    """Return the write that goes with the clearing of a chain."""
    return _adding(refs, [id], [])


def of_jobs(refs: Namespace, jobs: Iterable[Job], now: float) -> dict[str, bytes]:
    """Return the write that goes with the removal of jobs.

    Within the second of its adding, a successor could still get the same `added`. Only the token is listed then.
    """
    return _adding(refs, [], [_lifetime(job) if stamps.stamp(now) > job.added else job.token for job in jobs])


def _adding(refs: Namespace, chains: Iterable[str | None], jobs: Iterable[str | None]) -> dict[str, bytes]:
    known = Removals(refs.git, refs.refs)
    lists = {"chains": _texts([*known.chains, *chains])[-_MOST_CHAINS:], "jobs": _texts([*known.jobs, *jobs])}
    return {CLEARED: dump_json({"token": stamps.token(), **lists})}


def _lifetime(job: Job) -> str:
    """Return what all versions of a job share, from its adding to its removal."""
    return f"{job.name} {job.added}"


def _texts(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str) and value.isprintable()][-_MOST_JOBS:]
