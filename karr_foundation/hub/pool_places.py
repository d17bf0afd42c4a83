"""Compares the places of a pool with the steps that have taken them."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.pool import Holder
from ..model.reporting.reasons import Reason
from ..model.step import Step, StepAddress
from .hub import Hub


class PlaceView(NamedTuple):
    """One held place of a pool."""

    token: str
    holder: Holder
    is_orphan: bool
    """Whether the hub no longer shows its step running under that claim."""


def places(hub: Hub, pool: str) -> Iterator[PlaceView]:
    """Yield the held places of a pool."""
    for token, holder in hub.pools.existing(pool).by_token().items():
        step = hub.stored_step(StepAddress(holder.name, holder.step))
        yield PlaceView(token, holder, not (step and step.state == "running" and step.token == token))


def why_outside_its_pool(hub: Hub, step: Step) -> Reason | None:
    """Explain a ready step whose pool is full, or return None."""
    if not (why := hub.pools.why_full(step)):
        return None
    name = step.pool.name
    if name in hub.pools.broken() or any(place.is_orphan for place in places(hub, name)):
        heading = "Once you know that the pool's holder has ended"
        return Reason(f"ready, but {why}, which is lost or replaced", ("pool", "free", name), heading=heading)
    return Reason(f"ready, but {why}", in_line=True)
