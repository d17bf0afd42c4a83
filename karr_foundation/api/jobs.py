"""`Jobs`, the library's view of the stored jobs."""

import time
from collections.abc import Mapping
from typing import Any

from ..documents import reader
from ..documents.scalars import spelling
from ..documents.writer import dump
from ..hub.hub import Hub
from ..operations import jobs
from ..views.jobs import JobView
from .access import Fields, Repository, actor_on, open_hub


class Jobs:
    """Lets a program add, inspect and start jobs. Writes land on the remote or raise; reads show this clone."""

    def __init__(self, git: Repository | Hub) -> None:
        self._hub = open_hub(git)
        self.git = self._hub.repository

    def add(self, document: str | Mapping[str, Any]) -> Fields:
        """Store a chain document, given as text or as a dict, as the job of its name, and return the job."""
        text = document.encode() if isinstance(document, str) else dump(document, for_people=True)
        job, _ = jobs.check(actor := actor_on(self._hub), reader.parse(text, "the job"))
        return JobView.of(self._hub, jobs.add(actor, job), time.time()).plain()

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

    def start(self, name: str, values: Mapping[str, Any] | None = None) -> str:
        """Start a job now with `values` for its parameters, and return the id of its chain."""
        given = {key: spelling(value) for key, value in (values or {}).items()}
        return jobs.start(actor_on(self._hub), name, given)

    def remove(self, name: str) -> None:
        """Remove a job. Its chain and its history stay."""
        jobs.remove(actor_on(self._hub), name)
