"""A pool lets only so many steps run at once in the whole fleet."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from .record import Record, mapping, record, replace
from .step import Step
from .words import listed


class Holder(NamedTuple):
    """One claim that holds a place. `schemas/pool.json` describes each field."""

    name: str
    chain: str
    step: str
    machine: str
    since: str
    size: int

    def __str__(self) -> str:
        return f"step {self.step} of chain {self.name or self.chain} on {self.machine}"


@record
class Pool(Record):
    """A pool as its ref holds it. All places are in one ref, so that a fetch never sees a partial update."""

    holders: Mapping[str, Mapping[str, Any]] = mapping()
    freed: tuple[str, ...] = ()

    def by_token(self) -> dict[str, Holder]:
        return {token: Holder(*(fields[key] for key in Holder._fields)) for token, fields in self.holders.items()}

    def why_full(self, step: Step) -> str | None:
        """Say who holds the pool, if it is full. The limit is the pool size that this step declares."""
        if len(self.holders) < step.pool.size:
            return None
        return f"the pool {step.pool.name} is held by {listed(map(str, self.by_token().values()), 3)}"

    def taken_by(self, name: str, claimed: Step) -> "Pool":
        """Return the pool with a place for a step of the chain `name` that has just been claimed."""
        size, machine = claimed.pool.size, str(claimed.claim.holder)
        holder = Holder(name, str(claimed.chain), claimed.id, machine, str(claimed.started), size)
        return replace(self, holders={**self.holders, str(claimed.token): holder._asdict()}, freed=())

    def without(self, tokens: Collection[str | None]) -> "Pool":
        """Return the pool with these claims' places freed."""
        gone = tuple(token for token in self.holders if token in tokens)
        kept = {token: fields for token, fields in self.holders.items() if token not in tokens}
        return replace(self, holders=kept, freed=self.freed + gone) if gone else self

    def changed_as(self, before: "Pool", after: "Pool") -> "Pool":
        """Return the pool with the change from `before` to `after`, which a clone has made but not yet published.

        Such a change frees places. Only a restore can also add some, since a claim is published at once.
        """
        pool = self.without({*after.freed, *(before.holders.keys() - after.holders.keys())})
        added = {
            token: fields for token, fields in after.holders.items() if token not in {*before.holders, *self.freed}
        }
        return replace(pool, holders={**pool.holders, **added}) if added else pool
