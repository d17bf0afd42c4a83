"""`retry`, `skip`, `cancel`, `pause` and `resume`."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..execution import recovery
from ..hub import rewrites
from ..machine.config import host_name
from ..model import graph, reasons, steering
from ..model.chain import Chain
from ..model.question import on_step
from ..model.steering import Revision
from ..model.words import listed
from .context import Context


def retry(context: Context) -> int:
    were_done: set[str] = set()

    def decide(chain: Chain) -> Revision:
        were_done.clear()
        were_done.update(step.id for step in chain.having("done"))
        return steering.retry(chain, context["STEP"], downstream=context["--downstream"], force=context["--force"])

    revision, chain = _revise(context, decide)
    ids = [step.id for step in revision.steps]
    context.say(f"Pending again: {listed(ids, 20)}")
    _mind_the_cleanups(context, chain, ids, were_done)
    questions = context.hub.mailbox.all()
    for step in revision.steps:
        if step.kind == "question" and step.id in chain.progress.ready and not on_step(questions, chain, step.id):
            ask = context.command_line(reasons.asking(chain, step, questions), chain.name)
            context.warn(f"step {step.id} goes stale unless it has a new question before the next tick: {ask}")
    return _result(context, chain, revision)


def skip(context: Context) -> int:
    were_ready: set[str] = set()

    def decide(chain: Chain) -> Revision:
        were_ready.clear()
        were_ready.update(chain.progress.ready)
        return steering.skip(chain, context["STEP"], _who(context), time.time())

    revision, chain = _revise(context, decide)
    released = [step.id for step in chain.ready() if step.id not in were_ready]
    context.say(f"Skipped: {listed((step.id for step in revision.steps), 20)}" if revision.steps else "Already done.")
    if revision.steps:
        context.say(f"That releases: {listed(released, 20)}" if released else "That releases no step yet.")
    needs = dict.fromkeys(need for step in revision.steps for need in step.needs if need in chain.steps)
    if released and (passed := [need for need in needs if chain.steps[need].state != "done"]):
        context.warn(f"{listed(released)} no longer waits for {listed(passed)}, which is not done")
    _mind_the_cleanups(context, chain, released)
    return _result(context, chain, revision, released=released)


def cancel(context: Context) -> int:
    revision, chain = _revise(
        context, lambda chain: steering.cancel(chain, context["STEP"], _who(context), time.time())
    )
    for step in revision.steps:
        until = f"; it stays running until {step.claim.get('host')} has stopped it" if step.state == "running" else ""
        context.say(f"Cancelled {step.id}{until}")
    if not revision.steps:
        context.say("Already cancelled.")
    return _result(context, chain, revision)


def pause(context: Context) -> int:
    revision, chain = _revise(context, lambda chain: steering.pause(chain, _who(context)))
    running = listed(step.id for step in chain.having("running"))
    context.say(f"Paused {chain.label}" + (f"; still running: {running}" if running else ""))
    return _result(context, chain, revision)


def resume(context: Context) -> int:
    revision, chain = _revise(context, steering.resume)
    context.say(f"Resumed {chain.label}" if revision.header else f"{chain.label} was not paused")
    return _result(context, chain, revision)


def _mind_the_cleanups(
    context: Context, chain: Chain, will_run: Sequence[str], were_done: Collection[str] = ()
) -> None:
    later = [chain.steps[step_id] for step_id in sorted(graph.downstream(chain.steps, will_run))]
    have_run = [step for step in later if step.is_cleanup and (step.state == "done" or step.id in were_done)]
    set_up = dict.fromkeys(step_id for step in have_run for step_id in steering.undone_by(chain, step))
    if left_out := [*set_up, *(step.id for step in have_run if step.state == "done")]:
        undone = f" and may have undone {listed(set_up)}" if set_up else ""
        context.warn(
            f"the clean-up {listed(step.id for step in have_run)} has already run{undone}; finished steps run again "
            f"only after: {context.command_line(['retry', *left_out], chain.name)}"
        )


def _who(context: Context) -> str:
    return context.hub.git.config.get("user.name") or f"someone on {host_name()}"


def _revise(context: Context, decide: Callable[[Chain], Revision]) -> tuple[Revision, Chain]:
    hub, name = context.hub, context.name
    context.refuse_the_coordinator()
    recovery.recover(context.site)
    revision = rewrites.revise(hub, name, context.command, _who(context), decide)
    return revision, hub.chain(name)


def _result(context: Context, chain: Chain, revision: Revision, **more: Any) -> int:
    steps = [{"id": step.id, "state": step.state} for step in revision.steps]
    return context.result(
        {"chain": chain.id, "name": chain.name or None, "state": chain.state(), "steps": steps, **more}
    )
