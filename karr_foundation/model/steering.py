"""What an operator's commands do to a chain."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..documents.checking import shown, suggestion
from ..errors import KarrError
from . import graph
from .chain import Chain
from .stamps import stamp
from .step import Step, order
from .words import listed

_FRESH = dict.fromkeys(
    ("started finished stale_at stale_reason result claim cancel failures losses unfinished not_before").split()
)


class Revision(NamedTuple):
    steps: Sequence[Step] = ()
    touched: Sequence[Step] = ()
    """Rewritten as they are, so that a claim made on an older view loses."""
    header: Mapping[str, Any] = {}


def find(chain: Chain, step_id: str) -> Step:
    if step_id in chain.broken:
        raise KarrError(f"{chain.broken[step_id]}; plan the chain again to replace it")
    if step_id not in chain.steps:
        raise KarrError(f"{chain.label} has no step {shown(step_id)}{suggestion(step_id, chain.steps)}")
    return chain.steps[step_id]


def retry(chain: Chain, ids: Sequence[str], *, downstream: bool, force: bool) -> Revision:
    chosen = {step_id: find(chain, step_id) for step_id in ids}
    later = [chain.steps[step_id] for step_id in sorted(graph.downstream(chain.steps, ids), key=order)]
    if downstream:
        chosen |= {step.id: step for step in later if step.state != "pending" or step.get("attempts")}
    running = [step.id for step in chosen.values() if step.state == "running"]
    if running and not force:
        raise KarrError(f"still running: {listed(running)}. Cancel first, or use --force if its machine is gone")
    if not force:
        _await_cleanups(later)
    # A clean-up step passes readiness on, in both directions, so its neighbours count as well.
    sources = {*chosen, *(step.id for step in later if step.is_cleanup)}
    touched = [
        step
        for step in later
        if step.state == "pending" and step.id not in chosen and (step.is_cleanup or not sources.isdisjoint(step.needs))
    ]
    return Revision([step.changed(state="pending", **_FRESH) for step in chosen.values()], touched)


def skip(chain: Chain, ids: Sequence[str], who: str, now: float) -> Revision:
    steps = [find(chain, step_id) for step_id in dict.fromkeys(ids)]
    for step in steps:
        if step.state == "running":
            raise KarrError(f"step {step.id} is running; cancel it first")
    _await_cleanups([chain.steps[step_id] for step_id in sorted(graph.downstream(chain.steps, ids), key=order)])
    result = {"detail": f"skipped by {who}", "skipped": True}
    return Revision([_ended(step, "done", result, now) for step in steps if step.state != "done"])


def cancel(chain: Chain, ids: Sequence[str], who: str, now: float) -> Revision:
    cancelled = []
    for step in (find(chain, step_id) for step_id in dict.fromkeys(ids)):
        if step.state == "pending":
            cancelled.append(_ended(step, "failed", {"detail": f"cancelled by {who}"}, now).changed(cancel=who))
        elif step.state != "running":
            raise KarrError(f"step {step.id} is already {step.state}")
        elif not step.claim.get("lease"):
            raise KarrError(f"step {step.id} runs without a lease, so nothing can reach it; use retry --force")
        elif not step.get("cancel"):
            cancelled.append(step.changed(cancel=who))
    return Revision(cancelled)


def pause(chain: Chain, who: str) -> Revision:
    return Revision(header={} if chain.paused else {"paused": who})


def resume(chain: Chain) -> Revision:
    return Revision(header={"paused": None} if chain.paused else {})


def undone_by(chain: Chain, cleanup: Step) -> list[str]:
    """The set-up that must run again for a clean-up's unfinished work, once the clean-up has run.

    That is each of its needs that has run and leads to such work. Steps in between go too, or the work would not wait.
    """
    needs = [chain.steps[need] for need in cleanup.needs if need in chain.steps]
    ran = {step.id for step in needs if step.state == "done" and "exit" in step.result and not step.is_cleanup}
    unfinished = [step.id for step in needs if step.state != "done"] if ran else []
    earlier = {step_id: chain.steps[step_id] for step_id in graph.upstream(chain.steps, unfinished)}
    again = ran | graph.downstream(earlier, ran)
    return [step.id for step in graph.in_running_order(earlier) if step.id in again and step.state == "done"]


def _await_cleanups(later: Sequence[Step]) -> None:
    if running := [step.id for step in later if step.is_cleanup and step.state == "running"]:
        raise KarrError(f"the clean-up {listed(running)} is running, and work must not start beside it; wait for it")


def _ended(step: Step, state: str, result: Mapping[str, Any], now: float) -> Step:
    return step.changed(**_FRESH).changed(state=state, finished=stamp(now), result={**result, "at": stamp(now)})
