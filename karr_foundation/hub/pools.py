"""The pools of a hub, one ref each."""

from collections.abc import Collection, Iterable

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import KarrError, LostRace
from ..model.pool import Holder, Pool
from ..model.step import Step
from .layout import POOLS, read_pool
from .refs import HubRefs
from .shelf import Shelf


class Pools:
    """Reads the pools in the present view, and prepares the writes that take and free places."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs = refs
        self._shelf = Shelf(refs, POOLS, read_pool)

    def all(self) -> dict[str, Pool]:
        """Return the readable pools, by name."""
        return {name: pool for name, pool in self._shelf.current().items() if isinstance(pool, Pool)}

    def broken(self) -> dict[str, str]:
        return {name: f"unreadable pool: {why}" for name, why in self._shelf.current().items() if isinstance(why, str)}

    def version(self, name: str) -> str | None:
        """Return a text that changes whenever a place of the pool is taken or freed."""
        return self._refs.refs.get(POOLS + name)

    def why_full(self, step: Step) -> str | None:
        """Say why a step cannot get a place in its pool, or return None. An unreadable pool counts as full."""
        if not step.pool:
            return None
        pool = self._shelf.current().get(step.pool.name, Pool())
        return pool.why_full(step) if isinstance(pool, Pool) else self.broken()[step.pool.name]

    def changing(self, claimed: Iterable[tuple[str, Step]], freed: Collection[str | None]) -> dict[str, bytes]:
        """Return the writes that free the places of the `freed` tokens, and give each `claimed` step a place."""
        pools = self.all()
        changed = {name: after for name, pool in pools.items() if (after := pool.without(freed)) is not pool}
        for chain_name, step in claimed:
            name = step.pool.name
            pool = changed.get(name, pools.get(name, Pool()))
            if name in self.broken() or pool.why_full(step):
                raise LostRace(f"the pool {name} has filled up")
            changed[name] = pool.taken_by(chain_name, step)
        return {POOLS + name: dump_json(pool.fields) for name, pool in changed.items()}

    def free(self, name: str, tokens: Collection[str]) -> list[Holder]:
        """Free places for a person, and return who held them. An unreadable pool is made empty."""

        def write() -> list[Holder]:
            what = f"the freeing of the pool {name}"
            if name in self.broken():
                self._refs.publish({POOLS + name: None}, what=what)
                return []
            holders = [holder for token, holder in self.existing(name).by_token().items() if token in tokens]
            self._refs.publish(self.changing((), tokens), what=what)
            return holders

        return self._refs.decide(write, pull=False)

    def existing(self, name: str) -> Pool:
        """Return the pool that a person has named, or raise if it is missing. An unreadable pool reads as empty."""
        if name not in (found := self._shelf.current()):
            raise KarrError(f"there is no pool {checking.shown(name)}{checking.suggestion(name, found)}")
        return self.all().get(name, Pool())
