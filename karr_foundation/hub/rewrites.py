"""The changes that rewrite a chain's header: planning, steering and clearing. Each lands whole or not at all."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ..documents.writer import dump
from ..errors import KarrError
from ..model import stamps
from ..model.chain import Chain, signed_text
from ..model.plan import Plan
from ..model.steering import Revision
from ..model.step import Step, order, updated
from ..model.wants import fruitless_replans
from ..model.words import listed
from .hub import Hub
from .runlog import RunWriter, entry


class Planned(NamedTuple):
    id: str
    replaced: str | None
    unfinished: list[Step]
    """What the replaced chain left undone."""


def check_replaceable(hub: Hub, name: str, *, force: bool) -> None:
    for other in hub.names():
        if other != name and other.lower() == name.lower():
            raise KarrError(f"the name {name} differs only in case from the chain {other}")
    running = sorted((step.id for step in hub.stored(name).stored().values() if step.state == "running"), key=order)
    if running and not force:
        raise KarrError(
            f"the stored chain has a step still running: {listed(running)}. Wait, cancel it, or use --force"
        )


def write_chain(
    hub: Hub,
    name: str,
    plan: Plan,
    *,
    force: bool = False,
    sign: Callable[[bytes], str] | None = None,
    by_coordinator: bool = False,
) -> Planned:
    stored = hub.stored(name)
    now = time.time()
    header = {key: value for key, value in plan.options.items() if key != "name"}
    header |= {"id": stamps.chain_id(now), "created": stamps.stamp(now), "steps": len(plan.steps)}
    steps = [step.changed(chain=header["id"]) for step in plan.steps]
    if sign:
        # Signing may wait for a passphrase, so it happens outside the lock. The time keeps the
        # sequence rising after `clear` and after an unsigned plan.
        hub.pull()
        header["sequence"] = max(stored.view().header.get("sequence", 0) + 1, int(now * 1000))
        header["signature"] = sign(signed_text(name, header, steps))

    def write() -> Planned:
        check_replaceable(hub, name, force=force)
        before = stored.view()
        planned = Planned(header["id"], before.id, before.having("pending", "running", "failed", "stale"))
        carried = {
            "name": name or None,
            "token": stamps.token(),
            "paused": before.header.get("paused"),  # The nightly plan must not undo an operator's pause.
            "replans": fruitless_replans(before) + 1 if by_coordinator else None,
        }
        writes: dict[str, bytes | None] = dict.fromkeys(hub.refs.names(stored.step_prefix))
        writes |= stored.drafts(steps)
        writes[stored.header_ref] = dump(updated(header, carried))
        hub.refs.publish(writes, witnesses=[stored.header_ref])
        return planned

    return hub.refs.decide(write)


def revise(hub: Hub, name: str, action: str, who: str, decide: Callable[[Chain], Revision]) -> Revision:
    stored = hub.stored(name)

    def write() -> Revision:
        if hub.chain(name).fault:
            hub.pull(name)
        chain = hub.existing(name)
        if chain.fault:
            raise KarrError(f"{chain.fault}. Try again, or plan it anew")
        revision = decide(chain)
        if not (revision.steps or revision.header):
            return revision
        number = chain.header.get("revision", 0) + 1
        writes = stored.drafts(step.changed(revision=number) for step in (*revision.steps, *revision.touched))
        changes = {**revision.header, "revision": number, "revised": len(writes), "token": stamps.token()}
        changes["replans"] = None
        writes[stored.header_ref] = dump(updated(chain.header, changes))
        about = {"chain": chain.id, "name": name or None, "by": who}
        entries = [entry(action, **about, step=step.id, state=step.state) for step in revision.steps]
        log = RunWriter(hub.refs, by=who).writes([*(entries or [entry(action, **about)]), entry("end", chain=chain.id)])
        hub.refs.publish(writes | log, witnesses=[stored.header_ref, *log])
        return revision

    return hub.refs.decide(write)


def clear_chain(hub: Hub, name: str, *, force: bool = True) -> int:
    stored = hub.stored(name)

    def clear() -> int:
        check_replaceable(hub, name, force=force)
        names = [ref for ref in (stored.header_ref, *hub.refs.names(stored.step_prefix)) if ref in hub.refs.refs]
        hub.refs.publish(dict.fromkeys(names))
        return len(names)

    return hub.refs.decide(clear)
