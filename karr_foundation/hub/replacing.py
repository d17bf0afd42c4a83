"""Plans, steers and clears chains for people and programs. Each change lands whole or not at all."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..documents.writer import dump
from ..errors import KarrError, LostRace
from ..git.namespace import Changes
from ..model import stamps
from ..model.chain import Chain, Header, signed_text
from ..model.log_entry import LogEntry, Steering
from ..model.planning.plan import Plan
from ..model.question import of_chain, on_step
from ..model.record import replace, updated
from ..model.reporting.alerts import dropped_cleanups_alert
from ..model.reporting.replanning import fruitless_replans
from ..model.running import cleanups, spending
from ..model.steering import amending
from ..model.steering.commands import Effect
from ..model.steering.revisions import Revision
from ..model.step import Claim, Step, StepAddress, order
from ..model.words import listed
from . import folding, formats, notices
from .history import Ending
from .hub import Hub
from .layout import CLEARED, header_payload, header_ref, read_step, step_ref
from .runlog import RunWriter, now_stamp


class Planned(NamedTuple):
    """Says what storing a plan has done."""

    id: str
    replaced: str | None
    unfinished: list[Step]
    """These are the steps that the replaced chain left undone."""


class Revised(NamedTuple):
    """Holds a revision with the chain before and after it."""

    before: Chain
    revision: Revision
    after: Chain
    changed_job: bool = False
    """Whether the schedule of the job of that name was paused or resumed."""

    @property
    def effect(self) -> Effect:
        return Effect(self.before, self.revision, self.after)


class Amended(NamedTuple):
    """Holds an amendment with the chain before it."""

    before: Chain
    amendment: amending.Amendment


def check_name(hub: Hub, name: str) -> None:
    """Refuse a name that a file system without case would take for another."""
    for other in (*hub.names(), *hub.history.tips(), *(job.name for job in hub.jobs.all())):
        if other != name and other.lower() == name.lower():
            raise KarrError(f"the name {name} differs only in case from the chain {other}")


def check_replaceable(hub: Hub, name: str, *, force: bool) -> None:
    """Refuse a name that clashes with another, and, unless forced, a chain with a running step."""
    check_name(hub, name)
    stored = {} if hub.glance(name).header.folded else hub.stored_steps(name)
    if not force and (running := sorted((s.id for s in stored.values() if s.state == "running"), key=order)):
        raise KarrError(
            f"the stored chain has a step still running: {listed(running)}. Wait, cancel it, or use --force"
        )


def next_sequence(*earlier: int | None) -> int:
    """Return the sequence for a new signature. The time keeps it rising after `clear` and after an unsigned plan."""
    return max([int(time.time() * 1000), *(number + 1 for number in earlier if number)])


def new_chain(name: str, plan: Plan) -> tuple[Header, list[Step]]:
    """Give a plan its id."""
    now = time.time()
    header = replace(plan.header, id=stamps.chain_id(now), name=name or None, created=stamps.stamp(now))
    return header, [replace(step, chain=header.id) for step in plan.steps]


def replace_chain(hub: Hub, header: Header, steps: Sequence[Step], more: Changes | None = None) -> Planned:
    """Publish a chain, with `more` writes, and move the one before it into the history. The caller holds the lock."""
    name = header.name or ""
    takes_outputs = any(step.state == "done" for step in steps)
    before, ref = hub.chain(name) if takes_outputs else hub.glance(name), header_ref(name)
    paused = header.paused or before.header.paused  # The nightly plan must not undo an operator's pause.
    header = replace(header, step_count=len(steps), token=stamps.token(), paused=paused)
    steps = cleanups.with_debts_of(before, (amending.with_kept_outputs(step, before) for step in steps))
    writes: Changes = {
        **dict.fromkeys(hub.chain_refs(name)),
        **hub.step_writes(name, steps),
        ref: header_payload(header),
        **({} if before.header.folded else _archiving(hub, before, "replaced", header.by)),
        **(more or {}),
    }
    _publish_in_place_of(hub, before, steps, writes, [ref], what=f"the new {before._replace(header=header).label}")
    unfinished = [step for step in before.having("pending", "running", "failed", "stale") if not step.is_excused]
    return Planned(str(header.id), before.id, unfinished)


def write_chain(
    hub: Hub,
    name: str,
    plan: Plan,
    *,
    force: bool = False,
    sign: Callable[[bytes], str] | None = None,
    coordinator_saw: Mapping[str, str] | None = None,
) -> Planned:
    """Store a plan in place of the chain of that name.

    A coordinator gives `coordinator_saw`: the edition of each chain that it was called for.
    """
    header, steps = new_chain(name, plan)
    trigger = "plan" if coordinator_saw is None else "coordinator"
    header = replace(header, by=hub.repository.person, trigger=header.trigger or trigger)
    if sign:  # Signing may wait for a passphrase, so it happens outside the lock.
        hub.pull()
        header = _signed(name, header, steps, hub.glance(name).header, sign)

    def write() -> Planned:
        check_replaceable(hub, name, force=force)
        if coordinator_saw is None:
            return replace_chain(hub, header, steps)
        _check_coordinator(before := hub.chain(name), coordinator_saw, plan)
        if owed := cleanups.owed(before):
            raise KarrError(
                f"the coordinator may not replace a chain that owes the clean-up {listed(s.id for s in owed)}"
            )
        if spending.is_limited(before):
            raise KarrError("the coordinator may not replace a chain with limits on its agents, only amend it")
        return replace_chain(hub, replace(header, replans=fruitless_replans(before) + 1), steps)

    return hub.refs.decide(write)


def amend(
    hub: Hub,
    seen: Chain,
    plan: Plan,
    sign: Callable[[bytes], str] | None = None,
    coordinator_saw: Mapping[str, str] | None = None,
) -> Amended:
    """Change the chain `seen` in place. The plan must have been checked with that chain's parameters."""
    name, ref, old = seen.name, header_ref(seen.name), seen.header
    if old.is_signed and not sign:
        raise KarrError(f"{seen.label} is signed, so an amendment must be too: add --sign")
    kept = replace(plan.header, id=old.id, name=old.name, created=old.created, by=old.by, trigger=old.trigger)
    header = replace(kept, scheduled=old.scheduled, format=max(old.format or 1, plan.header.format or 1))
    header = _signed(name, header, plan.steps, old, sign) if sign else header

    def write() -> Amended:
        if (chain := _sound(hub, name)).id != seen.id:
            raise KarrError(f"{seen.label} has been replaced meanwhile")
        change, replans = amending.amendment(chain, plan.steps), None
        if coordinator_saw is not None:
            _check_coordinator(chain, coordinator_saw, plan)
            if spending.is_limited(chain) and (paid := [id for id in change.removed if chain.steps[id].runs]):
                raise KarrError(f"the coordinator may not remove {listed(paid)}, whose runs count towards the limits")
            replans = fruitless_replans(chain) + 1
        number, renewed = chain.header.revision + 1, set(change.renewed)
        # A folded chain gets all its step refs back.
        written = {*renewed, *change.touched}
        steps = [replace(s, revision=number) for s in change.steps if s.id in written or chain.header.folded]
        stored = replace(
            header, step_count=len(change.steps), revision=number, revised=len(steps), paused=chain.header.paused
        )
        void = [
            q for id in (*change.renewed, *change.removed) for q in on_step(hub.mailbox.all(), chain, id) if q.ask.chain
        ]
        log = _log(hub, chain, "amend", hub.repository.person or "somebody", [s for s in steps if s.id in renewed])
        writes: Changes = {
            **dict.fromkeys(step_ref(name, id) for id in change.removed),
            **hub.step_writes(name, steps),
            **hub.mailbox.spending(void),
            ref: header_payload(replace(stored, replans=replans, token=stamps.token())),
            **log,
        }
        hub.refs.publish(writes, witnesses=[ref, *log], what=f"the amendment of {chain.label}")
        return Amended(chain, change)

    return hub.refs.decide(write)


def revise(hub: Hub, name: str, action: Steering, who: str, decide: Callable[[Chain], Revision]) -> Revised:
    """Store and log what `decide` makes of the chain. It is asked again after a lost race.

    A pause or its end also reaches the job of that name, even before it has a chain.
    """
    ref = header_ref(name)

    def write() -> Revised:
        job = hub.jobs.pausing(name, who if action == "pause" else None) if action in ("pause", "resume") else {}
        if (
            hub.jobs.find(name)
            and action in ("pause", "resume")
            and not (absent := hub.chain(name)).header
            and not absent.fault
        ):
            hub.refs.publish(job, witnesses=job, what=f"the {action} of the job {name}")
            return Revised(absent, Revision(), absent, bool(job))
        revision = decide(chain := _sound(hub, name))
        if revision.steps and chain.header.folded:
            folding.unfold(hub, name)
            revision = decide(chain := _sound(hub, name))
        if revision.steps or revision.header or job:
            number = chain.header.revision + 1
            writes = hub.step_writes(name, (replace(s, revision=number) for s in (*revision.steps, *revision.touched)))
            header = replace(revision.header or chain.header, revision=number, revised=len(writes), replans=None)
            writes[ref] = header_payload(replace(header, token=stamps.token()))
            # A lost step keeps its place in a pool until a person says what has become of it.
            steered = (chain.steps[step.id] for step in revision.steps)
            writes |= hub.pools.changing((), [step.token for step in steered if step.state == "failed"])
            log = _log(hub, chain, action, who, revision.steps)
            of_steps = f"{listed(step.id for step in revision.steps)} in " if revision.steps else ""
            what = f"the {action} of {of_steps}{chain.label}"
            hub.refs.publish(writes | job | log, witnesses=[ref, *log], what=what)
        return Revised(chain, revision, hub.chain(name), bool(job))

    return hub.refs.decide(write)


def clear_chain(hub: Hub, name: str, *, force: bool = True, forget: bool = False) -> int:
    """Move a chain into the history, or with `forget` drop that as well. Returns how many of the chain's refs went."""

    def clear() -> int:
        check_replaceable(hub, name, force=force)
        names, chain = hub.chain_refs(name), hub.chain(name)
        past = hub.history.forgetting(name) if forget else _archiving(hub, chain, "cleared", hub.repository.person)
        # A header that comes and goes between two pulls leaves no sign that the history has changed, but this does.
        mark = {CLEARED: dump({"token": stamps.token()})} if past else {}
        writes: Changes = {**dict.fromkeys(names), **past, **mark}
        _publish_in_place_of(hub, chain, (), writes, list(mark), what=f"the clearing of {chain.label}")
        return len(names)

    return hub.refs.decide(clear)


def update_step(hub: Hub, address: StepAddress, change: Callable[[Step], Mapping[str, Any] | None]) -> Step | None:
    """Store the fields that `change` makes of a step, unless it declines with None. A lost race asks it again."""
    refs, ref, header = hub.refs, step_ref(*address), header_ref(address.name)

    def versions() -> tuple[str | None, str | None]:
        return refs.refs.get(ref), refs.refs.get(header)

    def update() -> Step | None:
        seen, step = versions(), hub.stored_step(address)
        wanted = change(step) if step else None  # This is not under the lock: it may be slow, or use the hub.
        if step is None or wanted is None:
            return None
        # The header vouches for `chain` and `revision`; without them the whole chain would look torn.
        kept = {"id": step.id, "chain": wanted.get("chain") or step.chain, "revision": step.revision}
        after = read_step(dump(updated(wanted, kept)), ref)
        if formats.needed({}, [after]) > max(formats.needed({}, [step]), hub.chain(address.name).header.format or 1):
            raise KarrError(f"step {step.id} would need format 2, which its chain is not in; plan the chain again")
        if after.state == "running" and step.state != "running" and after.token == step.token:
            after = replace(after, claim=Claim(token=stamps.token()))  # Or two equal claims would both win.
        with refs.locked():
            if versions() != seen:
                raise LostRace(f"step {step.id} changed while the update was worked out")
            folding.unfold(hub, address.name)
            if hub.glance(address.name).header.folded:
                raise KarrError(f"the history of {hub.glance(address.name).label} is damaged, so it cannot be changed")
            refs.publish(hub.step_writes(address.name, [after]), guards=[header])
        return after

    refs.pull()
    return refs.until_won(update)


def _sound(hub: Hub, name: str) -> Chain:
    """Return a chain that a person wants to change, or say why it cannot be."""
    if hub.chain(name).fault:
        hub.pull(name)
    chain = hub.existing(name)
    if why := chain.fault or (next(iter(chain.broken.values()), None) if chain.header.folded else None):
        raise KarrError(f"{why}. Try again, or plan it anew")
    return chain


def _signed(name: str, header: Header, steps: Sequence[Step], before: Header, sign: Callable[[bytes], str]) -> Header:
    header = replace(header, sequence=next_sequence(before.sequence))
    return replace(header, signature=sign(signed_text(name, header, steps)))


def _archiving(hub: Hub, chain: Chain, ending: Ending, by: str | None) -> Changes:
    """Return the writes that put a chain into the history. Without a readable header there is none to keep."""
    if not chain.header or (chain.header.folded and chain.fault):
        return {}
    return hub.history.adding(chain, ending, by, of_chain(hub.mailbox.all(), chain))


def _log(hub: Hub, chain: Chain, action: Steering, who: str, steps: Sequence[Step]) -> dict[str, bytes]:
    """Return the writes of a run that says what a person has done to these steps."""
    entry = LogEntry(event=action, ts=now_stamp(), chain=chain.id, name=chain.name or None, by=who)
    entries = [replace(entry, step=step.id, state=step.state) for step in steps] or [entry]
    return RunWriter(hub.refs, by=who).writes([*entries, LogEntry(event="end", ts=entry.ts, chain=chain.id)])


def _check_coordinator(chain: Chain, saw: Mapping[str, str], plan: Plan) -> None:
    """Refuse a coordinator's plan that would overwrite a person's work, or change their limits."""
    its_own = chain.header.replans is not None  # Whatever a person does to a chain clears that.
    if saw.get(chain.name, chain.edition) != chain.edition and not its_own:
        raise KarrError("the chain that the coordinator was called for has changed: a person has planned or steered it")
    for key in (key for key in spending.SPENDING_LIMITS if key in chain.header.limits):
        if plan.header.limits.get(key) != chain.header.limits[key]:
            raise KarrError(f"the coordinator may not change limits.{key}")


def _publish_in_place_of(
    hub: Hub, chain: Chain, steps: Sequence[Step], writes: Changes, witnesses: Sequence[str], what: str
) -> None:
    """Publish the writes that put `steps` in a chain's place. If that drops an owed clean-up, everybody is told."""
    if not (dropped := [step.id for step in cleanups.dropped(chain, steps)]):
        hub.refs.publish(writes, witnesses=witnesses, what=what)
        return
    how = f"{'replaced' if steps else 'cleared'} by {hub.repository.person or 'somebody'}"
    alert = dropped_cleanups_alert(chain, dropped, how)
    hub.refs.publish({**writes, **notices.adding(hub, alert)}, witnesses=witnesses, what=what)
    hub.warn(alert.message)
