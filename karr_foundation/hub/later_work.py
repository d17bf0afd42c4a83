"""Finds the work that was done on a remote since its rewind, by machines that did not notice. A restore keeps it."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from ..documents.writer import dump_json
from ..errors import InvalidDocument
from ..git.namespace import Namespace
from ..git.reconcile import Refs
from ..model.pool import Holder, Pool
from ..model.step import Step
from . import lost_changes, rewinds
from .history import History
from .layout import POOLS, header_ref, read_pool, step_payload, step_ref
from .rewinds import Rewound


class _Side:
    """Reads the hub as this clone has seen it, or as the remote has it."""

    def __init__(self, refs: Namespace, view: Refs) -> None:
        self._git, self._view, self._history = refs.git, view, History(refs, view)
        self._past: dict[str, Mapping[str, Step]] = {}

    def step(self, name: str, chain: str, id: str) -> Step | None:
        """Return a step of the chain with that id, from its ref or else from the history."""
        if (step := rewinds.step_at(self._git, step_ref(name, id), self._view)) and step.chain == chain:
            return step
        if chain not in self._past:
            entry = self._history.find(name, chain)
            self._past[chain] = self._history.chain(entry).steps if entry else {}
        return self._past[chain].get(id)

    def pool(self, ref: str) -> Pool | None:
        """Return the pool in that ref. A missing pool is empty, and an unreadable one gives None."""
        if ref not in self._view:
            return Pool()
        with contextlib.suppress(InvalidDocument):
            return read_pool(self._git.read(self._view[ref]) or b"", ref.removeprefix(POOLS))
        return None


class LaterWork:
    """Works out the writes that carry the remote's later work over into what a restore puts back."""

    def __init__(self, refs: Namespace, rewind: Rewound) -> None:
        self._git, self._rewind = refs.git, rewind
        self._ours, self._theirs = _Side(refs, rewind.seen), _Side(refs, rewind.remote)

    def writes(self, keep: Collection[str]) -> dict[str, bytes]:
        """Return a new version for each of the refs in `keep` that would otherwise undo such work."""
        return dict(self._steps(keep)) | dict(self._pools(keep))

    def _steps(self, keep: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the remote's version of each step that has got further there, in a chain that is put back whole."""
        for ref in keep:
            name = rewinds.chain_of(ref)
            if name is None or ref == header_ref(name) or header_ref(name) not in keep:
                continue
            ours = rewinds.step_at(self._git, ref, self._rewind.seen)
            theirs = self._theirs.step(name, str(ours.chain), ours.id) if ours else None
            if ours and theirs and lost_changes.has_gone_further(ours, theirs):
                yield ref, step_payload(theirs)

    def _pools(self, keep: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each pool in which the remote has freed or given a place since the rewind."""
        for ref in (ref for ref in keep if ref.startswith(POOLS) and ref in self._rewind.remote):
            ours, theirs = self._ours.pool(ref), self._theirs.pool(ref)
            if ours is not None and theirs is not None:
                over = {*_outlived(ours.by_token(), self._ours, self._theirs)}
                over.update(_outlived(theirs.by_token(), self._theirs, self._ours))
                if (merged := lost_changes.of_pool(ours, theirs, over)) != ours:
                    yield ref, dump_json(merged.fields)


def _outlived(holders: Mapping[str, Holder], side: _Side, other: _Side) -> Iterator[str]:
    """Yield the tokens of those of one side's holders whose claim the other side has seen end."""
    for token, holder in holders.items():
        here, there = (each.step(holder.name, holder.chain, holder.step) for each in (side, other))
        if there and lost_changes.is_past_claim(there, token, here.attempts if here and here.token == token else None):
            yield token
