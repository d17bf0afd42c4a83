"""Lets a program rewrite one step as it likes, which `ChainStore.update_step` offers."""

from collections.abc import Callable, Mapping
from typing import Any

from ..documents.writer import dump
from ..errors import KarrError, LostRace
from ..model import stamps
from ..model.planning import formats
from ..model.record import replace, updated
from ..model.step import Claim, Step, StepAddress
from .commit import NextChain, commit, unfold
from .hub import Hub
from .layout import header_ref, read_step, step_ref
from .rewinds import needs_revision


def update_step(hub: Hub, address: StepAddress, change: Callable[[Step], Mapping[str, Any] | None]) -> Step | None:
    """Store the fields that `change` returns for a step, unless it returns None. A lost race calls it again."""
    refs, ref, header = hub.refs, step_ref(*address), header_ref(address.name)

    def versions() -> tuple[str | None, str | None]:
        return refs.refs.get(ref), refs.refs.get(header)

    def update() -> Step | None:
        seen, step = versions(), hub.stored_step(address)
        wanted = change(step) if step else None  # This is not under the lock: it may be slow, or use the hub.
        if step is None or wanted is None:
            return None
        # `chain` and `revision` must match the header, or the whole chain would look partly pushed.
        kept = {"id": step.id, "chain": wanted.get("chain") or step.chain, "revision": step.revision}
        after = read_step(dump(updated(wanted, kept)), ref)
        if (needed := formats.of_step(after)) > max(formats.of_step(step), hub.header(address.name).format or 1):
            raise KarrError(
                f"step {step.id} would need format {needed}, which its chain is not in; plan the chain again"
            )
        if after.state == "running" and step.state != "running" and after.token == step.token:
            after = replace(after, claim=Claim(token=stamps.token()))  # Or two equal claims would both win.
        with refs.locked():
            if versions() != seen:
                raise LostRace(f"step {step.id} changed while the update was worked out")
            unfold(hub, address.name)
            if hub.header(address.name).folded:
                raise KarrError(f"the history of {hub.summary(address.name).label} is damaged, so it cannot be changed")
            if needs_revision(step, after) and (chain := hub.chain(address.name)).id == after.chain:
                commit(hub, chain, NextChain(chain.header, [after]))
                return hub.stored_step(address)
            refs.publish(hub.step_writes(address.name, [after]), guards=[header])
        return after

    refs.pull()
    return refs.until_won(update)
