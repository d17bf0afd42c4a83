"""Says what this machine would do with a step, without pulling, claiming or keeping a lock."""

import time
from collections.abc import Iterator

from ..execution.context import MachineContext
from ..execution.events import DryRunKind, TickEvent
from ..execution.kinds.decisions import AskQuestion, CallJob, Decision, Defer, Finish, GoStale
from ..execution.scheduler import due_jobs
from ..execution.scheduler.admission import probe
from ..execution.upkeep.notifications import warn_of_problems
from ..hub import starts


def foretold(decision: Decision) -> tuple[DryRunKind, str]:
    """Put a decision that has not been carried out into words."""
    if isinstance(decision, Defer):
        return "would be left", decision.reason
    if isinstance(decision, GoStale):
        return "would go stale", decision.reason
    if isinstance(decision, Finish):
        return ("would be done" if decision.outcome.ending == "done" else "would fail"), decision.outcome.detail
    if isinstance(decision, AskQuestion):
        return "would ask", decision.ask.question
    if isinstance(decision, CallJob):
        return "would call", f"{'a new start' if decision.start else f'start {decision.call.number} again'} of its job"
    return "would run", ""


def dry_run(machine: MachineContext, only: str | None) -> Iterator[TickEvent]:
    """Yield a summary of each chain, or of `only` one, followed by an event for each of its ready steps."""
    machine.hub.reload()
    for job in due_jobs.due(machine, only):
        yield TickEvent("job", f"job {job.name} is due", job.name)
    for job in (job for job in machine.hub.jobs.all() if only in (None, job.name)):
        if start := starts.whose_turn(machine.hub, job, time.time()):
            yield TickEvent("job", f"job {job.name}: it is the turn of start {start.number}", job.name)
    for summary in machine.hub.summaries(only):
        if chain := machine.hub.live_chain(summary.name):
            warn_of_problems(machine, chain)
        ready = chain.ready() if chain and not machine.distrust(chain) else []
        held = "" if summary.header.paused is None else f", but paused by {summary.header.paused}"
        text = f"{summary.label}: {len(ready)} step(s) ready{held} (dry run; nothing is pulled)"
        yield TickEvent("summary", text, summary.name)
        if chain and not held:
            yield from (TickEvent(*foretold(probe(machine, chain, step)), chain.name, step) for step in ready)
    machine.forget()
