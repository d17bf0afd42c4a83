"""Pauses, resumes and forgets machines, and frees pools."""

import time
from typing import NamedTuple

from ..errors import GitError, KarrError
from ..hub import output_refs, own_hubs
from ..hub.pool_places import PlaceView, places
from ..model import stamps
from ..model.machines import MachineRecord
from ..model.pool import Holder
from ..model.step import Step, StepAddress
from ..model.words import listed
from .actor import Actor
from .steer import fail_pending


class Freed(NamedTuple):
    """Holds the places that were chosen to be freed, and the holders that were actually removed."""

    chosen: list[PlaceView]
    holders: list[Holder]


class Forgotten(NamedTuple):
    """Says what became of the steps of a machine that was forgotten."""

    failed: list[StepAddress]
    unsettled: list[StepAddress]
    """These may still be running there, so they are left for a person to retry or skip."""


def pause_machine(actor: Actor, name: str, seconds: float | None) -> MachineRecord:
    """Keep a machine from claiming steps, for so many seconds or else until it is resumed."""
    until = None if seconds is None else time.time() + seconds
    hub = actor.begin("machine pause", recover=False)
    with actor.doing("machine pause", name, f"until {stamps.stamp(until)}" if until else "until it is resumed"):
        return hub.machines.pause(name, actor.name, until)


def resume_machine(actor: Actor, name: str) -> bool:
    """End a machine's pause, and say whether it had one."""
    hub = actor.begin("machine resume", recover=False)
    with actor.doing("machine resume", name, "resumed"):
        return hub.machines.resume(name)


def forget_machine(actor: Actor, name: str) -> Forgotten:
    """Remove a machine's record and logs, and fail the steps that only it could run, which would wait for ever."""
    hub = actor.begin("machine forget", recover=False)
    hub.pull()
    others = [record for record in hub.machines.all() if record.name.casefold() != name.casefold()]

    def is_tied(step: Step) -> bool:
        is_named = name.casefold() in (word.casefold() for word in (step.machine, *step.runs_on))
        return is_named and not step.is_group and not any(other.is_meant_by(step) for other in others)

    going = (chain for chain in hub.live_chains() if not chain.fault and chain.is_still_going())
    waiting = [chain.name for chain in going if any(map(is_tied, chain.having("pending")))]
    try:
        had_logs = output_refs.delete_all(hub, name)
    except GitError as error:
        had_logs = False
        actor.warn(f"its shared logs may be left on the remote: {error}")
    with actor.doing("machine forget", name, f"failed its steps in {listed(waiting)}" if waiting else "forgotten"):
        revised = [
            fail_pending(actor, one, is_tied, f"{actor.name} has forgotten its machine, {name}") for one in waiting
        ]
        failed = [StepAddress(one.before.name, step.id) for one in revised for step in one.revision.steps]
        # A machine that only ticks has no record. And release 0.2 removed the record, but left the steps waiting.
        if not (failed or had_logs) or hub.machines.find(name):
            hub.machines.forget(name)
    try:
        own_hubs.forget_machine(hub, name)
    except GitError as error:
        actor.warn(f"the results of its own jobs may be left on the remote: {error}")
    begun = ((chain.name, step) for chain in hub.live_chains() for step in chain.having("running", "failed"))
    return Forgotten(failed, [StepAddress(one, s.id) for one, s in begun if s.may_be_running and s.claim.is_by(name)])


def free_pool(actor: Actor, name: str, *, force: bool) -> Freed:
    """Free the places whose steps no longer run under their claims, or with `force` all places."""
    hub = actor.begin("pool free")
    hub.pull()
    held = list(places(hub, name))
    chosen = [place for place in held if place.is_orphan or force]
    if held and not chosen:
        holders = listed(str(place.holder) for place in held)
        raise KarrError(f"the pool {name} has no orphan: it is held by {holders}. Cancel that, or use --force")
    with actor.doing("pool free", name, listed(str(place.holder) for place in chosen)):
        return Freed(chosen, hub.pools.free(name, [place.token for place in chosen]))
