"""Keeps track of how old the data on a page is. A page that shows several sources is as old as the oldest."""

import time
from typing import NamedTuple

import flask

OLD_AFTER = 20
"""A view counts as old after this many seconds, whether or not any fetch has failed."""


class Freshness(NamedTuple):
    """Says when a source was last fetched, if ever, and why the last try has failed."""

    fetched_at: float | None
    trouble: str | None = None

    @property
    def age(self) -> float | None:
        return None if self.fetched_at is None else abs(time.time() - self.fetched_at)

    @property
    def is_old(self) -> bool:
        return self.age is None or self.age > OLD_AFTER

    @property
    def moment(self) -> float:
        """The time as of which the view is judged. By the present time, an old view would show every machine silent."""
        return min(self.fetched_at, time.time()) if self.is_old and self.fetched_at else time.time()


def note(source: Freshness) -> None:
    """Record that the present request shows a source. Call this before reading it."""
    flask.g.freshness = min(flask.g.get("freshness", source), source, key=lambda one: one.fetched_at or 0)


def of_page() -> Freshness:
    found: Freshness = flask.g.get("freshness") or Freshness(time.time())
    return found
