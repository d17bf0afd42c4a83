"""`Jobs`, the library's view of the stored jobs."""

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..documents import reader
from ..documents.writer import dump
from ..errors import KarrError
from ..hub import own_hubs
from ..hub.hub import Hub
from ..machine.trust import Signer
from ..model.planning import job_files
from ..operations import amend, job_sync, jobs, own_jobs, queues
from ..views import audit, history
from ..views import queues as queue_views
from ..views.jobs import JobView
from .access import Fields, Repository, actor_on, open_hub, output_of, spelled


class Jobs:
    """Lets a program add, inspect and start jobs. Writes land on the remote or raise; reads show this clone."""

    def __init__(self, git: Repository | Hub) -> None:
        self._hub = open_hub(git)
        self.git = self._hub.repository

    def add(self, document: str | Mapping[str, Any]) -> Fields:
        """Store a chain document, given as text or as a dict, as the job of its name, and return the job."""
        if job_files.has_jobs(parsed := reader.parse(_text(document), "the job")):
            raise KarrError("add() stores one job; give a document with 'jobs' to add_all()")
        return self._add(parsed)[0]

    def add_all(self, document: str | Mapping[str, Any]) -> list[Fields]:
        """Store all jobs of a document, or none, and return each with its `change`: added, changed or same."""
        return self._add(reader.parse(_text(document), "the jobs"))

    def sync(
        self,
        directory: str | os.PathLike[str],
        *,
        revision: str = "HEAD",
        set: str | None = None,
        prune: bool = False,
        force: bool = False,
        sign: bool = False,
        dry_run: bool = False,
    ) -> Fields:
        """Store the jobs of a committed folder with that folder as their source, and return what `job sync` prints."""
        signer = Signer.of(self._hub.repository.config) if sign else None
        options = job_sync.SyncOptions(revision, set, prune, force, signer)
        return job_sync.sync(actor_on(self._hub, dry_run=dry_run), os.fspath(directory), options).plain()

    def amend(self, name: str) -> list[str]:
        """Amend a job's chain to the job's present document and source. Returns the steps that start afresh."""
        actor = actor_on(self._hub)
        return list(amend.store(actor, amend.check_job(actor, name)).amendment.renewed)

    def audit(self, name: str | None = None, *, since: float | None = None, diff: bool = False) -> list[Fields]:
        """Fetch the audit, and return its entries about all names or one, newest first. `since` is in seconds."""
        self._hub.audit.pull()
        return audit.rows(self._hub, name, since, with_diffs=diff)

    def jobs(self) -> list[Fields]:
        """Return every readable job, by name."""
        self._hub.reload()
        for why in self._hub.jobs.broken().values():
            self._hub.warn(why)
        return [JobView.of(self._hub, job, time.time()).plain() for job in self._hub.jobs.all()]

    def job(self, name: str) -> Fields | None:
        """Return one job, or None if there is no readable one of that name."""
        self._hub.reload()
        job = self._hub.jobs.find(name)
        return JobView.of(self._hub, job, time.time()).plain() if job else None

    def start(self, name: str, values: Mapping[str, Any] | None = None, *, on: str | None = None) -> str:
        """Start a job now with `values` for its parameters, and return the id of its chain.

        For a job with `each_machine`, ask all of its machines or the one `on`, and return the id of that request.
        """
        started = jobs.start(actor_on(self._hub), name, spelled(values), on=on)
        return started if isinstance(started, str) else started.id

    def queue(self, name: str, values: Mapping[str, Any] | None = None, *, key: str | None = None) -> Fields:
        """Start a job now or in its turn, and return what `job start --queue --json` prints."""
        return queue_views.of_queued(name, queues.queue(actor_on(self._hub), name, spelled(values), key))

    def unqueue(self, name: str, start: int | None = None) -> list[Fields]:
        """Drop the waiting start with that number, or all of a job's, and return them."""
        return [queue_views.plain(dropped) for dropped in queues.unqueue(actor_on(self._hub), name, start)]

    def cancel(self, name: str, *, on: str, steps: Sequence[str] = (), chain: str | None = None) -> str:
        """Ask a machine to cancel its chain of a job with `each_machine`, and return the id of that request."""
        return own_jobs.cancel(actor_on(self._hub), name, on, steps, chain).id

    def history(self, name: str, *, on: str, limit: int | None = None) -> list[Fields]:
        """Fetch one machine's runs of a job with `each_machine`, and return them newest first."""
        with contextlib.closing(own_hubs.of_machine(self._hub, on)) as own:
            own.pull()
            return [row.plain() for row in history.rows(own, name, limit)]

    def output(self, name: str, step: str, *, on: str, chain: str | None = None, attempt: int | None = None) -> bytes:
        """Fetch what a step of a job with `each_machine` has printed on one machine."""
        with contextlib.closing(own_hubs.of_machine(self._hub, on)) as own:
            own.pull()
            return output_of(own, name, step, chain, attempt, agent=False)

    def remove(self, name: str) -> None:
        """Remove a job. Its chain and its history stay."""
        jobs.remove(actor_on(self._hub), name)

    def _add(self, document: reader.Document) -> list[Fields]:
        actor = actor_on(self._hub)
        changes = jobs.add(actor, jobs.check(actor, document))
        return [
            JobView.of(self._hub, one.after, time.time()).plain() | {"change": one.kind} for one in changes if one.after
        ]


def _text(document: str | Mapping[str, Any]) -> bytes:
    return document.encode() if isinstance(document, str) else dump(document, for_people=True)
