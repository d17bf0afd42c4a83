"""Changes a chain in place for a person, and logs that. Call these functions within `Hub.decide`."""

from collections.abc import Sequence

from ..errors import KarrError
from ..git.namespace import Changes
from ..model.chain import Chain, Header
from ..model.log_entry import LogEntry, Steering
from ..model.question import on_step
from ..model.record import NOTHING, replace
from ..model.steering.amending import Amendment
from ..model.steering.revisions import Revision
from ..model.step import Step
from ..model.words import listed
from .commit import NextChain, commit
from .hub import Hub
from .runlog import RunWriter, now_stamp


def changeable(hub: Hub, name: str) -> Chain:
    """Return a chain that a person wants to change, or say why it cannot be."""
    if hub.chain(name).fault:
        hub.pull(name)
    chain = hub.existing(name)
    if why := chain.fault or (next(iter(chain.broken.values()), None) if chain.header.folded else None):
        raise KarrError(f"{why}. Try again, or plan it anew")
    return chain


def store_amendment(
    hub: Hub, chain: Chain, header: Header, change: Amendment, who: str, along: Changes = NOTHING
) -> None:
    """Publish an amendment, `along` with other writes. It spends the questions of restarted or removed steps."""
    renewed, written = {*change.renewed}, {*change.renewed, *change.touched}
    steps = [step for step in change.steps if step.id in written]
    asked = (q for id in (*change.renewed, *change.removed) for q in on_step(hub.mailbox.all(), chain, id))
    log = _log(hub, chain, "amend", who, [step for step in steps if step.id in renewed])
    along = {**along, **hub.mailbox.spending(question for question in asked if question.ask.chain), **log}
    after = NextChain(replace(header, paused=chain.header.paused), steps, change.removed)
    commit(hub, chain, after, along=along, witnesses=log, what=f"the amendment of {chain.label}")


def store_revision(
    hub: Hub, chain: Chain, revision: Revision, action: Steering, who: str, along: Changes = NOTHING
) -> None:
    """Publish what a steering command has changed, `along` with other writes."""
    header = replace(revision.header or chain.header, replans=None)
    # Whoever retries, skips, pauses or resumes has taken the chain in hand, so its `cancel_after` counts anew.
    header = header if action == "cancel" else replace(header, out_of_time=False)
    after = NextChain(header, [*revision.steps, *revision.touched])
    # A lost step keeps its place in a pool until a person says what has become of it.
    steered = (chain.steps[step.id] for step in revision.steps)
    freed = hub.pools.changing((), [step.token for step in steered if step.state == "failed"])
    log = _log(hub, chain, action, who, revision.steps)
    of_steps = f"{listed(step.id for step in revision.steps)} in " if revision.steps else ""
    what = f"the {action} of {of_steps}{chain.label}"
    commit(hub, chain, after, along={**freed, **along, **log}, witnesses=log, what=what)


def _log(hub: Hub, chain: Chain, action: Steering, who: str, steps: Sequence[Step]) -> dict[str, bytes]:
    """Return the writes of a run that says what a person has done to these steps."""
    entry = LogEntry(event=action, ts=now_stamp(), chain=chain.id, name=chain.name or None, by=who)
    entries = [replace(entry, step=step.id, state=step.state) for step in steps] or [entry]
    return RunWriter(hub.refs, by=who).writes([*entries, LogEntry(event="end", ts=entry.ts, chain=chain.id)])
