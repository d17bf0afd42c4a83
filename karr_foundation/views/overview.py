"""Sums up a whole hub: how each name has done lately."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..hub.history import PastChain
from ..hub.hub import Hub
from ..model.chain import EXEC_HISTORY, Chain
from ..model.job import Job
from ..model.own_jobs import on_machines
from ..recent import Recent
from . import history, own_jobs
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
        return self._of_entry(row.entry) if row.entry else self._hub.chain(row.name)

    def find(self, name: str, id: str | None) -> Chain | None:
        """Return the very chain with that id, present or past, if the hub still has it."""
        if id is not None and self._hub.header(name).id == id:
            return self._hub.chain(name)
        entry = self._hub.history.find(name, id) or self._hub.history.find(EXEC_HISTORY, id)
        return self._of_entry(entry) if entry else None

    def _of_entry(self, entry: PastChain) -> Chain:
        chain = self._chains.get(entry.token) or self._hub.history.chain(entry)
        self._chains.add({entry.token: chain})
        return chain


class NameRow(NamedTuple):
    """One name, with its job if it has one, and its last chains."""

    name: str
    job: Job | None
    rows: Sequence[ChainRow]
    next_time: int | None
    machines: Mapping[str, int]
    """For a job with `each_machine`, how many of its machines are in each state."""
    is_unreadable: bool
    """Whether its job, or the header of its present chain, is damaged."""

    @property
    def states(self) -> set[str]:
        """The words by which the name can be filtered: how its last chains stand, and whether it is paused."""
        words = {*self.machines, *(word for last in self.rows[:1] for word in (last.badge, last.state))}
        words |= {"failed"} if self.is_unreadable else set()
        return words | ({"paused"} if self.job and self.job.paused is not None else set())


def name_rows(hub: Hub, histories: HistoryCache, now: float) -> list[NameRow]:
    """Return every name that has a chain, a history or a job. Those with unfinished work come first."""
    rows, jobs = histories.last_rows(), {job.name: job for job in hub.jobs.all()}
    found, records, broken = [], hub.machines.all(), hub.jobs.broken()
    for name in sorted({*rows, *jobs, *broken}, key=str.casefold):
        job = jobs.get(name)
        times = job.next_times(now, 1) if job and job.paused is None else ()
        places = on_machines(job, records) if job and job.each_machine else ()
        machines = collections.Counter(own_jobs.state_of(place, now) for place in places)
        is_unreadable = name in broken or (not hub.header(name) and bool(hub.summary(name).fault))
        found.append(NameRow(name, job, rows.get(name, ()), next(iter(times), None), machines, is_unreadable))
    return sorted(found, key=lambda one: not _is_unfinished(one))


def _is_unfinished(one: NameRow) -> bool:
    return (
        one.is_unreadable
        or "failed" in one.machines
        or any(last.is_present and last.state != "done" for last in one.rows[:1])
    )
