"""Works out what a changed document does to a chain in mid-run, and writes a chain out as such a document."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any, NamedTuple

from ...errors import KarrError
from .. import attempt_records, graph, header_keys
from ..chain import Chain
from ..planning import all_needs, fan_out
from ..record import replace
from ..running import cleanups, conditions, holds
from ..step import Result, Step
from ..words import listed
from ..work import Work
from . import places, revisions

_LEADING_KEYS = ("id", "kind", "needs")


class Amendment(NamedTuple):
    """The effect of `plan --amend`. `steps` and `renewed` are in running order."""

    steps: Sequence[Step]
    """These are all the steps of the amended chain."""
    renewed: Sequence[str]
    """These are new, changed, or after a changed one. They start afresh, and must be written."""
    removed: Sequence[str]
    touched: Sequence[str] = ()
    """These are rewritten, and keep their state. They wait in a window, or get a new plan without a new start."""


def amendment(chain: Chain, planned: Sequence[Step], staying: Set[str] = frozenset()) -> Amendment:
    """Keep each unchanged step that has no changed step upstream. Raise if a step to be rewritten may be running.

    The steps in `staying` get their new plans, and keep their states whatever has changed.
    """
    new = {step.id: replace(step, chain=chain.id) for step in planned}
    changed = {id for id, step in new.items() if id not in chain.steps or _work(chain.steps[id]) != _work(step)}
    renewed = (changed | graph.downstream(new, changed - staying)) - staying
    moved = {id for id, step in new.items() if id not in renewed and chain.steps[id].plan != step.plan}
    removed = [step.id for step in graph.in_running_order(chain.steps) if step.id not in new]
    removed += chain.broken.keys() - new
    touched = [chain.steps[id] for id in sorted({*renewed, *removed, *moved}) if id in chain.steps]
    # A late result rewrites the whole step from its machine's old copy, which would restore the old position.
    if running := [step.id for step in touched if step.may_be_running or (step.id in moved and step.result.lost)]:
        raise KarrError(f"that would touch {listed(running)}, which may still be running. Wait, or cancel or retry it")
    steps = {
        id: places.keeping_place(chain, _afresh(step, chain.steps.get(id), changed=id in changed))
        if id in renewed
        else Step.of(chain.steps[id].fields_without(chain.steps[id].plan) | step.plan)
        if id in moved
        else chain.steps[id]
        for id, step in new.items()
    }
    for id in renewed:
        if new[id].is_group and (before := chain.steps.get(id)) and before.cancel:
            members = (step for step in steps.values() if step.member.group == id)
            steps[id] = revisions.keeping_cancel(steps[id], before, members)
    if dropped := [
        step.id for step in cleanups.dropped(chain, steps.values()) if step.id in renewed or step.id in removed
    ]:
        raise KarrError(f"that would drop the clean-up {listed(dropped)}, which is owed. Let it run, or skip it")
    ordered = graph.in_running_order(steps)
    waiting = [step.id for step in places.to_rewrite(chain, steps, renewed)] if renewed or removed else []
    return Amendment(ordered, [step.id for step in ordered if step.id in renewed], removed, sorted({*waiting, *moved}))


def check_parameters(chain: Chain, values: Mapping[str, str]) -> None:
    """Refuse another value for a parameter, since the steps that are kept have run with the old one."""
    if other := [name for name, value in chain.header.params.items() if values.get(name, value) != value]:
        raise KarrError(f"an amendment keeps the value of {listed(other)}; plan the chain anew to change it")


def exported(chain: Chain, *, keep_done: bool) -> dict[str, Any]:
    """Return a document that plans this chain again.

    With `keep_done`, finished steps stay finished. The exceptions are the handlers that `retry` would reset, and work
    that a handler may have undone.
    """
    if why := chain.fault or next(iter(chain.broken.values()), None):
        raise KarrError(f"{chain.label} cannot be exported whole: {why}")
    header = chain.header.fields
    document: dict[str, Any] = {key: header[key] for key in header_keys.FROM_DOCUMENT if key in header}
    if chain.header.params:
        document["params"] = dict(chain.header.params)
    kept = _staying_done(chain) if keep_done else set()
    steps = (step for step in graph.in_running_order(chain.steps) if not step.member.group)
    return document | {
        "steps": [_exported_group(chain, s, kept) if s.is_group else _exported_step(chain, s, kept) for s in steps]
    }


def as_exported(chain: Chain) -> list[Step]:
    """Return the steps that a chain would start with if its export with `keep_done` were planned."""
    kept = _staying_done(chain)
    done = {id: {"state": "done", "result": {"outputs": chain.steps[id].result.outputs}} for id in kept}
    return [Step.of(step.plan | ({} if step.is_group else done.get(step.id, {}))) for step in chain.steps.values()]


def _staying_done(chain: Chain) -> set[str]:
    undone = {id for found in holds.undone_work(chain) for id in found.work}
    done = {step.id for step in chain.having("done")} - undone
    reset = {step.id for step in conditions.judged_again(chain, chain.steps.keys() - done)}
    return {id for id in done - reset if not chain.steps[id].is_ruled_out}


def _exported_group(chain: Chain, group: Step, kept: Collection[str]) -> dict[str, Any]:
    source = fan_out.source_of(group)
    done = {step.id: dict(step.result.outputs) for step in chain.members(group) if step.id in kept}
    ordered = {key: source[key] for key in (*_LEADING_KEYS, "for_each") if key in source} | source
    return ordered | ({"done": done} if done else {})


def _work(step: Step) -> dict[str, Any]:
    """Return a step's plan for comparison, without its item's position, which shifts as other items come and go."""
    return step.plan | {"member": (step.member.group, step.member.item, step.member.step)}


def _afresh(step: Step, before: Step | None, *, changed: bool) -> Step:
    """Return a step that starts afresh. It keeps its attempt count, so that no output file is overwritten."""
    if before is None:
        return step
    # An export marks steps as done. Ignore that mark if the step must run again because of the amendment.
    step = step if changed and before.state != "done" else replace(step, state="pending", result=Result())
    same_card = (step.repo, step.ticket, step.worktree) == (before.repo, before.ticket, before.worktree)
    # A changed `verify` must run again, even on work that has passed the old `verify`.
    phase = "verify" if before.work.is_handed_off and step.verify else before.work.phase
    work = replace(before.work, rounds=0, was_reminded=False, phase=phase) if same_card else Work()
    if before.result.owed and step.state == "pending":
        step = replace(step, result=Result(owed=True))
    step = replace(step, past_attempts=attempt_records.with_the_last(before))
    return replace(step, attempts=before.attempts, claim_names=before.claim_names, runs=before.runs, work=work)


def _exported_step(chain: Chain, step: Step, kept: Collection[str]) -> dict[str, Any]:
    fields = {key: value for key, value in step.plan.items() if (key, value) != ("needs", [])}
    implied = step.traits.without_repo
    if fields.pop("in_source", False):
        fields = {key: value for key, value in fields.items() if (key, value) not in implied.items()}
    elif not chain.header.source and all(fields.get(key) == value for key, value in implied.items()):
        fields = {key: value for key, value in fields.items() if key not in implied}
    if approvers := fields.pop("approvers", None):
        fields["ask"] = {**step.ask.fields, "approvers": approvers}
    if fields.pop("needs_all", False):
        fields["needs"] = all_needs.as_written(step, chain.steps)
    if step.id in kept:
        fields |= {"state": "done", **({"outputs": dict(step.result.outputs)} if step.result.outputs else {})}
    return {key: fields[key] for key in _LEADING_KEYS if key in fields} | fields
