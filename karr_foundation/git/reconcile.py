"""The three-way decision between this clone, the remote, and what both last agreed on."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

Refs = Mapping[str, str]


class Reconciliation(NamedTuple):
    take: tuple[str, ...]
    """Changed only on the remote."""
    conflicts: tuple[str, ...]
    """Changed on both sides, differently."""


def reconcile(local: Refs, mirror: Refs, remote: Refs, deleted: Collection[str] = ()) -> Reconciliation:
    """A ref that is gone here counts as deleted only if it has a tombstone; otherwise it comes back."""
    take: list[str] = []
    conflicts: list[str] = []
    for name in sorted({name for name, _ in local.items() ^ remote.items()}):
        ours, agreed = local.get(name), mirror.get(name)
        if ours == agreed or (ours is None and name not in deleted):
            take.append(name)
        elif remote.get(name) != agreed:
            (conflicts if ours else take).append(name)
    return Reconciliation(tuple(take), tuple(conflicts))


def unpublished(local: Refs, mirror: Refs, deleted: Collection[str] = ()) -> set[str]:
    return {name for name, _ in local.items() ^ mirror.items() if name in local or name in deleted}
