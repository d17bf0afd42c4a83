"""The jobs of a hub, one ref each."""

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument, KarrError
from ..model import stamps
from ..model.job import Job
from ..model.record import replace
from .layout import JOBS, job_ref, read_job
from .refs import HubRefs
from .shelf import Shelf


class JobShelf:
    """Reads the jobs in the present view, and prepares the writes that change them."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs = refs
        self._shelf = Shelf(refs, JOBS, read_job)

    def all(self) -> list[Job]:
        """Return the readable jobs, by name."""
        return [found for found in self._shelf.current().values() if isinstance(found, Job)]

    def broken(self) -> dict[str, str]:
        """Return the error for each job that cannot be read, by name."""
        return {name: f"unreadable job: {why}" for name, why in self._shelf.current().items() if isinstance(why, str)}

    def find(self, name: str) -> Job | None:
        """Return the job of that name, if there is a readable one."""
        payload = self._refs.read(job_ref(name)) if name else None
        try:
            return None if payload is None else read_job(payload, name)
        except InvalidDocument:
            return None

    def existing(self, name: str) -> Job:
        """Return the job that a person has named, or raise if it is missing or unreadable."""
        if job := self.find(name):
            return job
        hint = checking.suggestion(name, self._shelf.current())
        raise KarrError(self.broken().get(name) or f"there is no job {checking.shown(name)}{hint}")

    def writes(self, job: Job) -> dict[str, bytes]:
        return {job_ref(job.name): dump_json(replace(job, token=stamps.token()).fields)}

    def store(self, job: Job, what: str | None = None) -> None:
        """Publish a job alone. Call this within `Hub.decide`; `what` is as for `publish`."""
        writes = self.writes(job)
        self._refs.publish(writes, witnesses=writes, what=what)

    def remove(self, name: str) -> None:
        """Remove a job, readable or not. Call this within `Hub.decide`."""
        if job_ref(name) not in self._refs.refs:
            self.existing(name)
        self._refs.publish({job_ref(name): None}, what=f"the removal of the job {name}")
