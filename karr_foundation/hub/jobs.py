"""The jobs of a hub, one ref each.

A job whose document or present chain is in format 3 is stored in a form that release 0.2 refuses, since 0.2 would take
that chain for still going and skip the job's times. So is a job with waiting starts, which 0.2 would pass or lose.
Such a job has a second ref; `job_copies.py` says why.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument, KarrError
from ..git.namespace import Changes
from ..model import stamps
from ..model.chain import Header
from ..model.job import Job
from ..model.lineage import Lineage
from ..model.record import NOTHING, replace
from ..recent import Recent
from . import formats, job_copies, removals
from .layout import JOB_COPIES, JOBS, SETS, header_ref, job_ref, read_header, read_job
from .refs import HubRefs
from .shelf import Shelf


class _Stored(NamedTuple):
    """A job as its own ref holds it."""

    job: Job
    is_plain: bool
    """Whether release 0.2 can read the ref, and so may have written it."""

    @classmethod
    def read(cls, payload: bytes, name: str) -> "_Stored":
        return cls(read_job(payload, name), not formats.is_refused_job(payload))


class JobShelf:
    """Reads the jobs in the present view, and prepares the writes that change them."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs = refs
        self._shelf = Shelf(refs, JOBS, _Stored.read)
        self._copies: Recent[str, Job] = Recent(1000)
        self._found: Recent[tuple[str, str], _Stored] = Recent(20)

    def all(self) -> list[Job]:
        """Return the readable jobs, by name."""
        return [self._whole(found) for found in self._shelf.current().values() if isinstance(found, _Stored)]

    def broken(self) -> dict[str, str]:
        """Return the error for each job that cannot be read, by name."""
        return {name: f"unreadable job: {why}" for name, why in self._shelf.current().items() if isinstance(why, str)}

    def find(self, name: str) -> Job | None:
        """Return the job of that name, if there is a readable one."""
        return self._whole(stored) if (stored := self._stored(name)) else None

    def existing(self, name: str) -> Job:
        """Return the job that a person has named, or raise if it is missing or unreadable."""
        if job := self.find(name):
            return job
        hint = checking.suggestion(name, self._shelf.current())
        raise KarrError(self.broken().get(name) or f"there is no job {checking.shown(name)}{hint}")

    def copy_of_unreadable(self, name: str) -> Job | None:
        """Return the copy of a job that can no longer be read, which still has its pause and its queue."""
        return self._copy(name) if name in self.broken() else None

    def writes(self, job: Job) -> dict[str, bytes | None]:
        """Return the writes that store a job, in the form that it needs beside its present chain."""
        return self._writes(job, self._header(job.name))

    def beside(self, header: Header, name: str, along: Changes) -> Changes:
        """Return `along`, with the job of that name in the form that it needs once `header` is its chain's."""
        if not isinstance(written := along.get(job_ref(name)), bytes):
            return {**along, **self._mending(stored, header)} if (stored := self._stored(name)) else along
        job = read_job(written, name)
        if header.trigger in ("schedule", "manual") and header.revision == 0 and (header.format or 1) > 2:
            job = Job.of(job.fields | {"format": header.format})  # Release 0.2 may have added it, without that key.
        return {ref: value for ref, value in along.items() if ref != JOB_COPIES + name} | self._writes(job, header)

    def store(
        self, job: Job, what: str | None = None, *, along: Changes = NOTHING, guards: Collection[str] = ()
    ) -> None:
        """Publish a job without a chain. Call this within `Hub.decide`; `what` and `guards` are as for `publish`."""
        self._refs.publish({**self.writes(job), **along}, [header_ref(job.name), *guards], [job_ref(job.name)], what)

    def record(self, job: Job) -> None:
        """Write a job in this clone only, with the token and lineage that it has. A copy stays until `mend` runs."""
        if _is_beyond_0_2(job, self._header(job.name)) or JOB_COPIES + job.name in self._refs.refs:
            self._refs.record(_in_refused_form(job))
        else:
            self._refs.record({job_ref(job.name): dump_json(job.fields)})

    def change(
        self, stored: Sequence[Job], removed: Sequence[str], *, along: Changes, kept: Collection[str], what: str
    ) -> None:
        """Store some jobs and remove others, readable or not, in one push. Call this within `Hub.decide`.

        The push lands only if the jobs named in `kept` are still as this view has them.
        """
        writes: dict[str, bytes | None] = {}
        for name in removed:
            if job_ref(name) not in self._refs.refs:
                self.existing(name)
            writes |= {job_ref(name): None, **self._without_copy(name)}
        for job in stored:
            writes |= self.writes(job)
        readable = list(filter(None, map(self.find, removed)))
        listing = removals.of_jobs(self._refs, readable, time.time()) if readable else {}
        # The form of a job depends on its chain's format, unless its own document needs the later form.
        guards = [header_ref(job.name) for job in stored if not _is_beyond_0_2(job, Header())]
        witnesses = [*listing, *(job_ref(job.name) for job in stored[:1]), *(along.keys() & {SETS})]
        self._refs.publish({**writes, **listing, **along}, [*guards, *map(job_ref, kept)], witnesses, what)

    def mend(self, header_of: Callable[[str], Header], on_removal: Callable[[Sequence[Job]], Changes]) -> None:
        """Put right what release 0.2 has left: a job in the wrong form, or the copy of a job that it has removed.

        `on_removal` is given those copies, and returns what to write as they go.
        """

        def write() -> None:
            copied = (ref.removeprefix(JOB_COPIES) for ref in self._refs.names(JOB_COPIES))
            gone = [name for name in copied if JOBS + name not in self._refs.refs]
            writes = {
                **{JOB_COPIES + name: None for name in gone},
                **on_removal([*filter(None, map(self._copy, gone))]),
            }
            guards = []
            for name, stored in self._shelf.current().items():
                if isinstance(stored, _Stored) and (mending := self._mending(stored, header_of(name))):
                    writes |= mending
                    guards.append(header_ref(name))
            if writes:
                self._refs.publish(writes, guards)

        self._refs.decide(write, pull=False)

    def _stored(self, name: str) -> _Stored | None:
        if not name or (commit := self._refs.refs.get(job_ref(name))) is None:
            return None
        if (name, commit) not in self._found:
            with contextlib.suppress(InvalidDocument):
                self._found.add({(name, commit): _Stored.read(self._refs.read(job_ref(name)) or b"", name)})
        return self._found.get((name, commit))

    def _whole(self, stored: _Stored) -> Job:
        """Return a job with all that it has lost, if release 0.2 has overwritten it."""
        if not stored.is_plain or (copy := self._copy(stored.job.name)) is None:
            return stored.job
        return job_copies.restored(stored.job, copy, is_blind=(self._header(copy.name).format or 1) > 2)

    def _writes(self, job: Job, header: Header) -> dict[str, bytes | None]:
        job = _succeeding(stored.job if (stored := self._stored(job.name)) else None, job)
        if not _is_beyond_0_2(job, header):
            return {job_ref(job.name): dump_json(job.fields), **self._without_copy(job.name)}
        return {**_in_refused_form(job)}

    def _mending(self, stored: _Stored, header: Header) -> dict[str, bytes | None]:
        """Return the writes that bring a job into the form that it needs beside that header, if it is in another."""
        job, copy = stored.job, self._copy(stored.job.name)
        if _is_beyond_0_2(job, header):
            is_right = not stored.is_plain and copy is not None and copy.token == job.token
        else:
            is_right = stored.is_plain and copy is None
        return {} if is_right else self._writes(self._whole(stored), header)

    def _copy(self, name: str) -> Job | None:
        if (commit := self._refs.refs.get(JOB_COPIES + name)) is None:
            return None
        if self._copies.get(commit) is None:
            with contextlib.suppress(InvalidDocument):
                self._copies.add({commit: read_job(self._refs.read(JOB_COPIES + name) or b"", name)})
        return self._copies.get(commit)

    def _without_copy(self, name: str) -> dict[str, None]:
        return {JOB_COPIES + name: None} if JOB_COPIES + name in self._refs.refs else {}

    def _header(self, name: str) -> Header:
        """Return the header of the job's present chain, which is empty if there is none or it cannot be read."""
        with contextlib.suppress(InvalidDocument):
            return read_header(payload, ref) if (payload := self._refs.read(ref := header_ref(name))) else Header()
        return Header()


def _succeeding(before: Job | None, job: Job) -> Job:
    """Return a job with a new token, and with the lineage that follows from the version in its ref."""
    token, paused = stamps.token(), job.paused is not None
    if before is None:
        return replace(job, token=token, lineage=Lineage(origin=token, paused=paused))
    lineage = before.descent.followed(
        token, paused=paused, new_pause=job.paused != before.paused, new_document=job.definition != before.definition
    )
    return replace(job, token=token, lineage=lineage)


def _in_refused_form(job: Job) -> dict[str, bytes]:
    refused, copy = formats.job_as_refused(job.fields), job_copies.copy_of(job).fields
    return {job_ref(job.name): dump_json(refused), JOB_COPIES + job.name: dump_json(copy)}


def _is_beyond_0_2(job: Job, header: Header) -> bool:
    """Say whether release 0.2 must leave a job alone, given the header of its present chain."""
    return bool(max(job.fields.get("format", 1), header.format or 1) > 2 or job.queue.first)
