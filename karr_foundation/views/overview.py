"""Sums up a whole hub: how each name has done lately."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..hub.hub import Hub
from ..model.chain import Chain
from ..model.job import Job
from ..recent import Recent
from . import history
from .history import ChainRow

_LAST_RESULTS = 10


class HistoryCache:
    """Remembers what was read from the histories, for a process that shows them again and again."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._rows: dict[str, tuple[object, list[ChainRow]]] = {}
        self._chains: Recent[str, Chain] = Recent(40)

    def last_rows(self) -> dict[str, list[ChainRow]]:
        """Return the newest few chains of each name, newest first."""
        hub, tips, rows = self._hub, self._hub.history.tips(), {}
        for name in sorted({*hub.names(), *tips}):
            present = hub.header(name)
            version, known = (tips.get(name), present.id, present.revision, present.token), self._rows.get(name)
            if not known or known[0] != version:
                known = version, list(itertools.islice(history.of_name(hub, name), _LAST_RESULTS))
            elif present and hub.live_chain(name):
                known[1][0] = next(history.of_name(hub, name))
            rows[name] = known
        self._rows = rows
        return {name: known for name, (_, known) in rows.items()}

    def whole(self, row: ChainRow) -> Chain:
        """Return a row's chain with its steps."""
        if not row.entry:
            return self._hub.chain(row.name)
        chain = self._chains.get(row.entry.token) or self._hub.history.chain(row.entry)
        self._chains.add({row.entry.token: chain})
        return chain


class NameRow(NamedTuple):
    """One name, with its job if it has one, and its last chains."""

    name: str
    job: Job | None
    rows: Sequence[ChainRow]
    next_time: int | None


def name_rows(hub: Hub, histories: HistoryCache, now: float) -> list[NameRow]:
    """Return every name that has a chain, a history or a job. Those with unfinished work come first."""
    rows, jobs = histories.last_rows(), {job.name: job for job in hub.jobs.all()}
    found = []
    for name in sorted({*rows, *jobs}, key=str.casefold):
        job = jobs.get(name)
        times = job.next_times(now, 1) if job and job.paused is None else ()
        found.append(NameRow(name, job, rows.get(name, ()), next(iter(times), None)))
    return sorted(found, key=lambda one: not (one.rows and one.rows[0].is_present and one.rows[0].state != "done"))
