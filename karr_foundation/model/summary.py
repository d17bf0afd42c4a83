"""A chain summed up without its steps, as a listing or a monitor needs it."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from .chain import Chain, ChainState, Header, label
from .step import State


class Health(enum.Enum):
    """What a monitor should make of a chain."""

    DONE = enum.auto()
    UNFINISHED = enum.auto()
    FAILED = enum.auto()


class ChainSummary(NamedTuple):
    """One chain in a line."""

    name: str
    header: Header
    state: ChainState
    counts: Mapping[State, int]
    age: float | None
    """The seconds since the chain was planned."""
    overdue: bool
    fault: str | None
    is_still_going: bool

    @classmethod
    def of(cls, chain: Chain, now: float) -> "ChainSummary":
        state, counts = chain.state(), chain.counts()
        return cls(
            chain.name,
            chain.header,
            state,
            counts,
            chain.age(now),
            chain.overdue(now) and not chain.is_past,
            chain.fault,
            chain.is_still_going(),
        )

    @property
    def label(self) -> str:
        return label(self.name, self.header.id)

    def health(self, max_age: float | None = None) -> Health:
        """Judge the chain. It counts as failed if it was planned more than `max_age` seconds ago."""
        too_old = max_age is not None and bool(self.header) and (self.age is None or self.age > max_age)
        if self.state == "failed" or self.overdue or too_old:
            return Health.FAILED
        return Health.DONE if self.state == "done" else Health.UNFINISHED
