"""Replaces or clears the chain of a name."""

import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import KarrError
from ..git.namespace import Changes
from ..model import outputs, stamps
from ..model.chain import Header
from ..model.planning import formats
from ..model.record import NOTHING, replace
from ..model.running import cleanups, suspensions
from ..model.step import Step, order
from ..model.words import listed
from . import generations, removals
from .commit import NextChain, commit
from .hub import Hub

if TYPE_CHECKING:
    from ..model.planning.plan import Plan


class Planned(NamedTuple):
    """Says what storing a plan has done."""

    id: str
    format: int
    replaced: str | None
    unfinished: list[Step]
    """These are the steps that the replaced chain left undone."""


def check_names(hub: Hub, names: Collection[str]) -> None:
    """Refuse a name that differs only in case from another, as they clash on a case-insensitive file system."""
    spellings = {name.lower(): name for name in names}
    for other in (*hub.names(), *hub.history.tips(), *(job.name for job in hub.jobs.all())):
        if (name := spellings.get(other.lower(), other)) != other:
            raise KarrError(f"the name {name} differs only in case from the chain {other}")


def check_replaceable(hub: Hub, name: str, *, force: bool) -> None:
    """Refuse a name that clashes with another, and, unless forced, a chain with a running step."""
    check_names(hub, [name])
    stored = hub.stored_steps(name) if hub.live_chain(name) else {}
    if not force and (running := sorted((s.id for s in stored.values() if s.state == "running"), key=order)):
        raise KarrError(
            f"the stored chain has a step still running: {listed(running)}. Wait, cancel it, or use --force"
        )


def new_chain(name: str, plan: "Plan") -> tuple[Header, list[Step]]:
    """Give a plan its id and its format."""
    now = time.time()
    header = replace(plan.header, id=stamps.chain_id(now), name=name or None, created=stamps.stamp(now))
    return replace(header, format=formats.of_plan(plan)), [replace(step, chain=header.id) for step in plan.steps]


def replace_chain(
    hub: Hub, header: Header, steps: Sequence[Step], along: Changes = NOTHING, guards: Collection[str] = ()
) -> Planned:
    """Publish a new chain, `along` with other writes.

    It takes over the old one's pause, outputs, owed clean-ups and suspended cards.
    """
    name = header.name or ""
    takes_outputs = any(step.state == "done" for step in steps)
    before = hub.chain(name) if takes_outputs else hub.in_refs(name)
    header = replace(header, paused=header.paused or before.header.paused)
    steps = cleanups.with_debts_of(before, (outputs.taken_over(step, before.steps) for step in steps))
    if any(step.is_suspended_card for step in before.having("pending")):
        steps = [suspensions.taken_over(step, before) for step in steps]
        carried = suspensions.questions_of((s for s in steps if s.is_suspended_card), before, hub.mailbox.all())
        along = {**along, **hub.mailbox.rewriting(carried)}
    what = f"the new {before._replace(header=header).label}"
    commit(hub, before, NextChain(header, steps), by=header.by, along=along, guards=guards, what=what)
    unfinished = [step for step in before.having("pending", "running", "failed", "stale") if not step.is_excused]
    return Planned(str(header.id), header.format or 1, before.id, unfinished)


def clear_chain(hub: Hub, name: str, by: str | None, *, force: bool = True, forget: bool = False) -> int:
    """Move a chain into the history, or with `forget` drop it and its history. Returns how many chain refs went."""

    def clear() -> int:
        check_replaceable(hub, name, force=force)
        count, chain = len(hub.chain_refs(name)), hub.chain(name)
        forgotten = hub.history.forgetting(name) if forget else {}
        # Other clones fetch the histories when a header changes. If this header came and went between two of their
        # pulls, only the list of removals tells them.
        mark = removals.of_chain(hub.refs, chain.id) if forgotten or chain.header else {}
        logs = generations.advancing(hub.refs, name) if forget and hub.remote_url else {}
        after = NextChain(Header(), keeps_history=not forget)
        what = f"the clearing of {chain.label}"
        commit(hub, chain, after, by=by, along={**forgotten, **mark, **logs}, witnesses=mark or logs, what=what)
        return count

    return hub.decide(clear)
