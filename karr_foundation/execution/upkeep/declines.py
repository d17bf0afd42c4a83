"""Sums up the work that this machine is passing over, for its record and for its own alerts."""

import time
from collections.abc import Iterator

from ...git import packing
from ...model import stamps
from ...model.chain import Chain
from ...model.declines import Cause, Decline
from ...model.step import Step, order
from ..context import MachineContext
from ..deferrals import Deferred
from ..scheduler import lock_holders

_NAMED_AFTER = 3  # Seconds for which a step must have been passed over. Most waits for a lock are shorter.
_MOST_DECLINES, _MOST_STEPS, _LONGEST_TEXT = 50, 20, 1500


def of_machine(machine: MachineContext) -> list[Decline]:
    """Return this machine's declines, the refused pushes first. Their number and size are bounded."""
    found = [*_set_aside(machine), *_tasks(machine), *_distrusted(machine), *_deferred(machine)]
    return found[:_MOST_DECLINES]


def _set_aside(machine: MachineContext) -> Iterator[Decline]:
    for subject, setback in machine.setbacks.setbacks.items():
        yield Decline(
            why=setback.why[:_LONGEST_TEXT],
            cause="refusal",
            since=stamps.stamp(setback.since),
            chain=subject.chain if subject.kind in ("step", "chain") else None,
            steps=(subject.step,) if subject.step else (),
            job=subject.name if subject.kind == "job" else None,
            task=subject.name if subject.kind in ("task", "results") else None,
        )


def of_task(task: str, why: str, refused_since: str | None = None) -> Decline:
    """Return the decline for a task of this machine's own. With a time since which it has failed, it is a refusal."""
    cause: Cause = "refusal" if refused_since else "obstacle"
    return Decline(why=why[:_LONGEST_TEXT], cause=cause, since=refused_since, task=task)


def _tasks(machine: MachineContext) -> Iterator[Decline]:
    if machine.config.notify and (failure := machine.courier.failure):
        yield of_task("deliver its alerts", failure.why, stamps.stamp(failure.since))
    troubles = {
        "keep the hub small": machine.hub.logs.trouble(),
        "add its entries to the audit": machine.hub.audit.trouble(),
        "upload its shared output": None if machine.hub.is_own else machine.uploader.trouble(),
        "keep its clone small": packing.trouble(machine.hub.repository),
    }
    yield from (of_task(task, why) for task, why in troubles.items() if why)


def _distrusted(machine: MachineContext) -> Iterator[Decline]:
    """Name the signed chains that `trust` rules out. The record already says that it rules out unsigned ones."""
    for chain in machine.hub.live_chains() if machine.config.allowed_signers else ():
        if chain.header.is_signed and chain.progress.ready and not chain.fault and (why := machine.distrust(chain)):
            yield Decline(why=why[:_LONGEST_TEXT], chain=chain.id)


def _deferred(machine: MachineContext) -> Iterator[Decline]:
    """Yield one decline for the steps of each chain that have one cause."""
    alike: dict[tuple[str, str], tuple[Chain, Deferred, list[Step]]] = {}
    for chain, step, deferred in machine.deferrals.current(machine.hub):
        if time.monotonic() - deferred.noticed_at >= _NAMED_AFTER:
            alike.setdefault((chain.name, deferred.topic), (chain, deferred, []))[2].append(step)
    for chain, deferred, steps in list(alike.values())[:_MOST_DECLINES]:
        why: str = deferred.why
        cause: Cause = "obstacle"
        if deferred.lock:
            why, is_ours = lock_holders.explain(machine, steps[0], deferred.lock)
            cause = "busy" if is_ours else "obstacle"
        ids = sorted((step.id for step in steps), key=order)
        yield Decline(
            why=why[:_LONGEST_TEXT],
            cause=cause,
            since=stamps.stamp(deferred.since),
            chain=chain.id,
            steps=() if _MOST_STEPS < len(ids) == len(chain.progress.ready) else tuple(ids[:_MOST_STEPS]),
        )
