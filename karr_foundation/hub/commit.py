"""The only way to change a chain as a whole: `commit` takes the old and the new chain, and makes one push."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..git.namespace import Changes
from ..model import stamps
from ..model.chain import EXEC_HISTORY, Chain, Header
from ..model.question import of_chain
from ..model.record import NOTHING, replace
from ..model.reporting.alerts import dropped_cleanups_alert
from ..model.running import cleanups
from ..model.step import Step
from . import notices, queue_writes
from .history import Ending
from .hub import Hub
from .layout import header_payload, header_ref, job_ref, step_ref


class NextChain(NamedTuple):
    """Says what a chain is to be. `commit` fills in the header's token, revision and counts."""

    header: Header
    """A header with another id replaces the chain, and an empty header clears it."""
    written: Sequence[Step] = ()
    """These steps are new or changed. A chain that keeps its id also keeps the steps that are not named."""
    removed: Collection[str] | None = None
    """The ids of the steps that an amendment removes. Unless it is None, the header's step count is recomputed."""
    keeps_history: bool = True
    """Whether a chain that is cleared goes into the history."""


def commit(
    hub: Hub,
    before: Chain,
    after: NextChain,
    *,
    by: str | None = None,
    along: Changes = NOTHING,
    guards: Collection[str] = (),
    witnesses: Collection[str] = (),
    what: str | None = None,
) -> None:
    """Publish a change of the chain `before`, `along` with other writes. Call it within `Hub.decide`.

    `by` is whoever ends the chain, if it is replaced or cleared. The last three are as for `publish`.
    """
    header, ref, notice = after.header, header_ref(before.name), None
    if not header or header.id != before.id:
        header, writes = _replacing(hub, before, after, by)
        along = queue_writes.with_outcome(hub, before, along)
        if dropped := [step.id for step in cleanups.dropped(before, after.written)]:
            how = f"{'replaced' if header else 'cleared'} by {by or hub.repository.person or 'somebody'}"
            notice = dropped_cleanups_alert(before, dropped, how)
            writes = {**writes, **notices.adding(hub, notice)}
    elif header.folded and not before.header.folded:
        writes = {**dict.fromkeys(hub.chain_refs(before.name)), **_archiving(hub, before, "folded", None)}
    else:
        header, writes = _revising(hub, before, after)
    if header:
        writes, witnesses = {**writes, ref: header_payload(replace(header, token=stamps.token()))}, [ref, *witnesses]
    if before.name and (before.fault or max(before.header.format or 1, header.format or 1) > 2):
        along, guards = hub.jobs.beside(header, before.name, along), [*guards, job_ref(before.name)]
    hub.refs.publish({**writes, **along}, guards, witnesses, what)
    if notice:
        hub.warn(notice.message)


def unfold(hub: Hub, name: str) -> None:
    """Give a folded chain its step refs back, unless its history is damaged. The caller holds the clone's lock."""
    if hub.header(name).folded and not (chain := hub.chain(name)).fault and not chain.broken:
        commit(hub, chain, NextChain(replace(chain.header, folded={})))


def _replacing(hub: Hub, before: Chain, after: NextChain, by: str | None) -> tuple[Header, Changes]:
    """Return the header and writes that replace or clear `before`, and put it into the history."""
    writes: Changes = {**dict.fromkeys(hub.chain_refs(before.name)), **hub.step_writes(before.name, after.written)}
    if not after.header:
        return after.header, {**writes, **(_archiving(hub, before, "cleared", by) if after.keeps_history else {})}
    past = {} if before.header.folded else _archiving(hub, before, "replaced", by)
    return replace(after.header, step_count=len(after.written)), {**writes, **past}


def _revising(hub: Hub, before: Chain, after: NextChain) -> tuple[Header, Changes]:
    """Change a chain in place, under its next revision. A folded chain is unfolded if its steps or its plan change.

    The history holds the header as it was folded, and only folding it again brings that up to date.
    """
    number, removed = before.header.revision + 1, after.removed or ()
    steps = {step.id: replace(step, revision=number) for step in after.written}
    header = replace(after.header, revision=number, revised=len(steps))
    if after.removed is not None:
        header = replace(header, step_count=len({*before.steps, *steps}.difference(removed)))
    if before.header.folded and (steps or removed or not header.folded or header.plan != before.header.plan):
        header = replace(header, folded={})
        steps = {id: step for id, step in before.steps.items() if id not in removed} | steps
    removals = dict.fromkeys(step_ref(before.name, id) for id in removed)
    return header, {**removals, **hub.step_writes(before.name, steps.values())}


def _archiving(hub: Hub, chain: Chain, ending: Ending, by: str | None) -> Changes:
    """Return the writes that put a chain into the history. A chain without a readable header is not kept."""
    if not chain.header or (chain.header.folded and chain.fault):
        return {}
    if chain.is_exec:
        unfold(hub, EXEC_HISTORY)  # Release 0.2 may have folded a chain of this name; exec entries would evict it.
    return hub.history.adding(chain, ending, by, of_chain(hub.mailbox.all(), chain))
