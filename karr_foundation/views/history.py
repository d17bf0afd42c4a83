"""Lists chains, live and past, and finds one by its id."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..documents.checking import shown
from ..errors import KarrError, NoSuchChain
from ..hub.history import PastChain
from ..hub.hub import Hub
from ..model.chain import Chain, ChainState, Header
from ..model.step import State
from ..model.words import listed
from . import queues
from .chains import going_word


class ChainRow(NamedTuple):
    """One chain in a history. A live chain has no `entry`."""

    name: str
    header: Header
    state: ChainState
    counts: Mapping[State, int]
    seconds: int | None
    entry: PastChain | None = None
    is_present: bool = False
    ending: str | None = None
    """Why this is no longer the present chain: replaced or cleared."""
    ended_by: str | None = None
    going: ChainState | None = None
    """The chain's `going_word`."""

    @classmethod
    def of(cls, chain: Chain) -> "ChainRow":
        facts = chain.name, chain.header, chain.state(), chain.counts(), chain.seconds()
        return cls(*facts, is_present=not chain.is_past, going=going_word(chain))

    @property
    def badge(self) -> str:
        """The state on the web page's badge. A chain that goes on has not failed yet, and a past one does not go on."""
        is_over = self.is_present or self.state in ("done", "failed")
        return self.going or (self.state if is_over else "unfinished")

    def plain(self) -> dict[str, Any]:
        """Return the row as `--json` and the library give it."""
        header = self.header
        return {
            "chain": header.id,
            "name": self.name or None,
            "state": self.state,
            "created": header.created,
            "seconds": self.seconds,
            "trigger": header.trigger or "plan",
            "scheduled": header.scheduled,
            "by": header.by,
            **queues.of_header(header),
            "params": dict(header.params),
            "source": header.source.fields or None,
            "counts": dict(self.counts),
            "present": self.is_present,
            "ending": self.ending,
            "ended_by": self.ended_by,
        }


def rows(hub: Hub, only: str | None, limit: int | None = None) -> list[ChainRow]:
    """Return the newest chains of all names, or of `only` one."""
    if only is not None:
        return list(itertools.islice(of_name(hub, only), limit))
    names = {*hub.names(), *hub.history.tips()}
    found = [row for name in sorted(names) for row in itertools.islice(of_name(hub, name), limit)]
    return sorted(found, key=lambda row: row.header.created or "", reverse=True)[:limit]


def of_name(hub: Hub, name: str) -> Iterator[ChainRow]:
    """Yield the chains of one name, newest first. Entries are read only as they are asked for."""
    present, live = hub.header(name), hub.live_chain(name)
    if present and live:
        yield ChainRow.of(live)
    for entry in hub.history.entries(name, present):
        row = ChainRow(name, entry.header, entry.state, entry.counts, entry.seconds, entry)
        if entry.header.id != present.id:
            yield row._replace(ending=entry.ending, ended_by=entry.ended_by)
        elif not live:
            yield row._replace(is_present=True)


def whole(hub: Hub, row: ChainRow) -> Chain:
    """Read the steps of a row's chain."""
    return hub.history.chain(row.entry) if row.entry and not row.is_present else hub.chain(row.name)


def matching(hub: Hub, given: str, only: str | None) -> list[ChainRow]:
    """Return the chains whose id starts with what a person has given. A date may be written with dashes."""
    starts = (given, given.replace("-", "", 2))
    return [row for row in rows(hub, only) if str(row.header.id).startswith(starts)]


def find(hub: Hub, given: str, only: str | None) -> Chain:
    """Return the one chain that is `matching`, or raise."""
    found = matching(hub, given, only)
    if len(found) == 1:
        return whole(hub, found[0])
    if not found:
        raise NoSuchChain(f"no chain's id starts with {shown(given)}; `history` lists them")
    matches = listed(f"{row.header.id} ({row.name or 'default'})" for row in found)
    raise KarrError(f"{len(found)} chains start with {shown(given)}: {matches}. Give more of the id, or --name")
