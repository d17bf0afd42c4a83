"""Pauses, resumes and forgets machines, and frees pools."""

import time
from typing import NamedTuple

from ..errors import KarrError
from ..model.machines import MachineRecord
from ..model.pool import Holder
from ..model.words import listed
from ..views.fleet import PlaceView, places
from .actor import Actor


class Freed(NamedTuple):
    """Holds the places that were chosen to be freed, and the holders that were actually removed."""

    chosen: list[PlaceView]
    holders: list[Holder]


def pause_machine(actor: Actor, name: str, seconds: float | None) -> MachineRecord:
    """Keep a machine from claiming steps, for so many seconds or else until it is resumed."""
    until = None if seconds is None else time.time() + seconds
    return actor.begin("machine pause", recover=False).machines.pause(name, actor.name, until)


def resume_machine(actor: Actor, name: str) -> bool:
    """End a machine's pause, and say whether it had one."""
    return actor.begin("machine resume", recover=False).machines.resume(name)


def forget_machine(actor: Actor, name: str) -> None:
    actor.begin("machine forget", recover=False).machines.forget(name)


def free_pool(actor: Actor, name: str, *, force: bool) -> Freed:
    """Free the places whose steps no longer run under their claims, or with `force` all places."""
    hub = actor.begin("pool free")
    hub.pull()
    held = list(places(hub, name))
    chosen = [place for place in held if place.is_orphan or force]
    if held and not chosen:
        holders = listed(str(place.holder) for place in held)
        raise KarrError(f"the pool {name} has no orphan: it is held by {holders}. Cancel that, or use --force")
    return Freed(chosen, hub.pools.free(name, [place.token for place in chosen]))
