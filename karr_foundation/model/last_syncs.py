"""The record of the commit that each set of jobs is at. It is what refuses a late sync."""

from collections.abc import Mapping
from typing import Any

from .lineage import Lineage, Trail
from .record import Record, mapping, part, record, replace
from .source import Source


@record
class LastSyncs(Record):
    """The content of `meta/sets`; `schemas/meta.json` describes each key."""

    token: str | None = None
    lineage: Lineage = part(Lineage)
    sets: Mapping[str, Any] = mapping()
    trails: Mapping[str, Any] = mapping()

    def trail(self, name: str) -> Trail:
        return Trail.of(self.trails.get(name, {}))

    def with_set(self, name: str, source: Source, trail: Trail) -> "LastSyncs":
        return replace(self, sets={**self.sets, name: source.fields}, trails={**self.trails, name: trail.fields})

    def rewritten(self, token: str) -> "LastSyncs":
        """Return the record as its next write stores it."""
        return replace(self, token=token, lineage=self.lineage.followed(token, paused=False, new_pause=False))
