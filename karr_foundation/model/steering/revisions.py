"""What an operator's commands do to a chain."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from ...documents.checking import shown, suggestion
from ...errors import KarrError
from .. import attempt_records, graph
from ..chain import Chain, Header
from ..record import replace
from ..running import cleanups, holds
from ..running.conditions import judged_again
from ..running.spending import limit_reached
from ..stamps import stamp
from ..step import Claim, Result, State, Step, order
from ..words import listed
from . import places


class Revision(NamedTuple):
    """What one command changes in a chain. It is stored whole or not at all."""

    steps: Sequence[Step] = ()
    touched: Sequence[Step] = ()
    """Steps that are rewritten unchanged, so that a claim based on an older snapshot fails its compare-and-swap."""
    header: Header | None = None


def find(chain: Chain, step_id: str) -> Step:
    """Return the step that a person has named, or say why there is none."""
    if step_id in chain.broken:
        raise KarrError(f"{chain.broken[step_id]}; plan the chain again to replace it")
    if step_id not in chain.steps:
        raise KarrError(f"{chain.label} has no step {shown(step_id)}{suggestion(step_id, chain.steps)}")
    return chain.steps[step_id]


def retry(chain: Chain, ids: Sequence[str], *, downstream: bool, force: bool, note: str | None = None) -> Revision:
    """Make steps pending again; with `downstream`, also every step after them that has begun.

    A `note` goes to the agents of the named steps. With `force`, work that only one machine has is given up.
    """
    revision, named = _retried(chain, ids, downstream=downstream, force=force), {*ids}
    is_named = {step.id for step in revision.steps if named & {step.id, step.member.group}}
    if note is not None and not (note.strip() and any(chain.steps[id].traits.works_card for id in is_named)):
        raise KarrError("a note needs some text, and a ticket step whose agent is to read it")
    wants_an_agent = any(s.traits.works_card and (note or not s.work.is_handed_off) for s in revision.steps)
    if wants_an_agent and not force and (why := limit_reached(chain)):
        raise KarrError(f"no agent would start: {why}. First raise that limit, with `export` and `plan --amend`")

    def sent_back(step: Step) -> Step:
        work = replace(step.work, phase=None, where=None, base=None) if force else step.work
        if note and step.traits.works_card:
            work = replace(work, phase=None, note=note)
        return replace(step, work=work)

    return revision._replace(steps=[sent_back(step) if step.id in is_named else step for step in revision.steps])


def _retried(chain: Chain, named: Sequence[str], *, downstream: bool, force: bool) -> Revision:
    ids = _with_members(chain, named, _to_retry)
    chosen = {step_id: find(chain, step_id) for step_id in ids}
    later = _steps_after(chain, ids)
    if downstream:
        chosen |= {step.id: step for step in later if step.state != "pending" or step.attempts or step.asked}
    chosen |= {step.id: step for step in judged_again(chain, chosen)}
    running = [step.id for step in chosen.values() if step.state == "running"]
    if running and not force:
        raise KarrError(f"still running: {listed(running)}. Cancel first, or use --force if its machine is gone")
    if not force:
        _refuse_beside_cleanups(later)
    return _revision(chain, named, [reset(step) for step in chosen.values()])


def skip(chain: Chain, named: Sequence[str], who: str, now: float) -> Revision:
    """Mark steps done without running them."""
    ids = _with_members(chain, named, _to_skip)
    steps = [find(chain, step_id) for step_id in ids]
    for step in steps:
        if step.state == "running":
            raise KarrError(f"step {step.id} is running; cancel it first")
        if step.approvers and step.state != "done":
            raise KarrError(
                f"step {step.id} has approvers, so only their signed answer releases it; `retry` asks again"
            )
    _refuse_beside_cleanups(_steps_after(chain, ids))
    result = Result(detail=f"skipped by {who}", skipped=True)
    skipped = [_ended(step, "done", result, now) for step in steps if step.state != "done"]
    judges = judged_again(chain, ids)
    reopened = {step.id: reset(step) for step in judges if step.is_ruled_out or step.is_group or step.is_held}
    # A handler that has run stays done, unless the skip lets a step upstream of it run.
    if handlers := [step for step in judges if step.id not in reopened]:
        changed = [*skipped, *reopened.values()]
        revived = {*holds.revived_by(chain, changed), *(id for id in reopened if chain.steps[id].when != "failed")}
        after_work = graph.downstream(chain.steps, (id for id in revived if not chain.steps[id].is_group))
        reopened |= {step.id: reset(step) for step in handlers if step.id in after_work}
    return _revision(chain, named, [*skipped, *reopened.values()])


def cancel(chain: Chain, ids: Sequence[str], who: str, now: float) -> Revision:
    """Fail pending steps, and ask the holders of running ones to stop them."""
    cancelled = []
    for step in (find(chain, step_id) for step_id in _with_members(chain, ids, _to_cancel)):
        if step.is_group:
            cancelled += [] if step.cancel else [replace(step, cancel=who)]  # It fails once its members have ended.
        elif step.state == "pending":
            ended = _ended(step, "failed", Result(detail=f"cancelled by {who}"), now)
            cancelled.append(places.keeping_place(chain, replace(ended, cancel=who)))
        elif step.state != "running":
            raise KarrError(f"step {step.id} is already {step.state}")
        elif not step.can_be_stopped:
            raise KarrError(f"step {step.id} runs without a lease, so nothing can reach it; use retry --force")
        elif not step.cancel:
            cancelled.append(replace(step, cancel=who))
    return Revision(cancelled)


def cancel_work(chain: Chain, who: str, now: float) -> Revision:
    """Cancel all that is running or ready and not cancelled yet, but for clean-ups and handlers."""
    running = (step for step in chain.having("running") if step.can_be_stopped and not step.cancel)
    work = [step for step in (*running, *chain.ready()) if not (step.is_cleanup or step.is_group)]
    groups = {step.id for step in chain.having("pending") if step.is_group and not step.is_cleanup}
    ids = [step.member.group if step.member.group in groups else step.id for step in work]
    return cancel(chain, list(dict.fromkeys(ids)), who, now)


def steps_that_end(chain: Chain) -> list[str]:
    """Return the steps and groups whose cancelling ends a chain. Clean-ups are spared, unless only they are left."""
    active = [*chain.having("running"), *chain.ready()]
    cleanups = {step.id for step in chain.having("pending", "running") if step.is_cleanup}
    released = [step for step in chain.having("pending") if not step.is_group and cleanups.intersection(step.needs)]
    if work := [step for step in (*active, *released) if not step.is_cleanup]:
        return list(dict.fromkeys(step.outer_id for step in work))
    return [step.id for step in active]


def pause(chain: Chain, who: str) -> Revision:
    """Keep every machine from claiming a step of the chain."""
    return Revision() if chain.paused else Revision(header=replace(chain.header, paused=who))


def resume(chain: Chain) -> Revision:
    """Undo a pause."""
    return Revision(header=replace(chain.header, paused=None)) if chain.paused else Revision()


def keeping_cancel(group: Step, before: Step, members: Iterable[Step]) -> Step:
    """Keep a reset group cancelled while any member is cancelled, so that the steps after it stay blocked."""
    return replace(group, cancel=before.cancel if any(member.cancel for member in members) else None)


def _revision(chain: Chain, named: Collection[str], steps: Sequence[Step]) -> Revision:
    """Make the revision that resets or skips these steps, with all that follows for their groups and windows."""
    changed = {step.id: places.keeping_place(chain, step) for step in steps}
    for id in sorted({*changed, *named, *(step.member.group for step in steps)} & chain.progress.windows.keys()):
        before = chain.steps.get(id)
        if not before or not (id in changed or before.cancel):
            continue
        changed |= {
            s.id: reset(s)
            for s in chain.members(before)
            if s.is_held and s.result.held_by == id and s.id not in changed
        }
        members = (changed.get(member.id, member) for member in chain.members(before))
        changed[id] = reset(before) if id in named else keeping_cancel(reset(before), before, members)
    # A clean-up's readiness depends on steps beyond its direct needs, so also rewrite it and the steps that need it.
    pending = [step.id for step in changed.values() if step.state == "pending"]
    later = _steps_after(chain, changed)
    sources = {*pending, *(step.id for step in later if step.is_cleanup)}
    waiting = (step for step in later if step.state == "pending" and step.id not in changed)
    touched = [step for step in waiting if step.is_cleanup or not sources.isdisjoint(step.needs)]
    if changed and chain.progress.windows:
        touched += places.to_rewrite(chain, {**chain.steps, **changed}, {*changed, *(step.id for step in touched)})
    return Revision(list(changed.values()), touched)


def _with_members(chain: Chain, ids: Sequence[str], choose: Callable[[Chain, Step], list[Step]]) -> list[str]:
    """Replace each group among `ids` by the steps that `choose` returns for it."""
    named = (find(chain, step_id) for step_id in ids)
    return list(dict.fromkeys(s.id for step in named for s in (choose(chain, step) if step.is_group else [step])))


def _to_retry(chain: Chain, group: Step) -> list[Step]:
    """Return a group with its held steps and all steps of its failed items, so that those are set up anew.

    If the group is done, take the items with an excused failure, or all items if there is no such failure.
    """
    members, window = chain.members(group), chain.progress.windows.get(group.id)
    if not window:
        return [group]
    again = window.failed | (window.begun & {step.member.position for step in members if step.is_held})
    if all(step.has_succeeded for step in members) and group.state == "done":
        again = window.excused or frozenset(window.items)
    return [*(step for step in members if step.member.position in again or step.is_held), group]


def _to_skip(chain: Chain, group: Step) -> list[Step]:
    """Return a group's members, without owed clean-ups unless the group is a clean-up. A tick then ends the group."""
    owed = set() if group.is_cleanup else {step.id for step in cleanups.owed(chain)}
    return [step for step in chain.members(group) if step.id not in owed]


def _to_cancel(chain: Chain, group: Step) -> list[Step]:
    """Return a pending group and its unfinished members. Clean-ups are left to run, unless the group is a clean-up."""
    members = (step for step in chain.members(group) if not step.is_cleanup or group.is_cleanup)
    return [*(s for s in members if s.state in ("pending", "running")), group] if group.state == "pending" else []


def _refuse_beside_cleanups(later: Sequence[Step]) -> None:
    if running := [step.id for step in later if step.is_cleanup and step.state == "running"]:
        raise KarrError(f"the clean-up {listed(running)} is running, and work must not start beside it; wait for it")


def _steps_after(chain: Chain, ids: Iterable[str]) -> list[Step]:
    return [chain.steps[step_id] for step_id in sorted(graph.downstream(chain.steps, ids), key=order)]


def reset(step: Step) -> Step:
    """Return the step pending again. It keeps its attempts, claim names, agent work, last call and `owed` mark."""
    result, step = Result(owed=step.result.owed), replace(step, past_attempts=attempt_records.with_the_last(step))
    step = replace(step, state="pending", claim=Claim(), result=result, failures=0, losses=0, unfinished=0, asked=None)
    step = replace(step, started=None, finished=None, stale_at=None, stale_reason=None, holds_place=False)
    return replace(step, cancel=None, not_before=None, errors=0, work=replace(step.work, rounds=0, was_reminded=False))


def _ended(step: Step, state: State, result: Result, now: float) -> Step:
    return replace(reset(step), state=state, finished=stamp(now), result=replace(result, at=stamp(now)))
