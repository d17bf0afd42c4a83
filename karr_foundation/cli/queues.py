"""The commands `job start --queue` and `job unqueue`, and what `job show` says of a queue."""

import time
from collections.abc import Mapping

from ..errors import NoSuchChain
from ..hub import starts
from ..model import stamps
from ..model.job import Job
from ..model.running.calls import Standing
from ..model.start_queue import Start
from ..model.summary import Health
from ..model.words import assignments, listed
from ..operations import queues
from ..views import queues as views
from . import chains
from .arguments import UsageError
from .context import Context
from .polling import Poll
from .terminal import titles

_DROPPED_SHOWN = 5


def queue(context: Context, name: str, given: Mapping[str, str]) -> int:
    if context["--on"] is not None:
        raise UsageError("--on is for a job with each_machine, which has no queue", context.command)
    queued = queues.queue(context.actor, name, given, context["--key"])
    start, job = queued.start, context.hub.jobs.find(name)
    if start.chain:
        context.say(f"Started {name} as chain {start.chain} (start {start.number}); a worker or the next tick runs it")
    elif job and not start.dropped:
        replaced = f", in place of start {queued.replaced.number}" if queued.replaced else ""
        context.say(
            f"Queued start {start.number} of {name}{replaced}: {views.why_waiting(context.hub, job, start).text}"
        )
        if job.paused is not None:
            context.warn(f"the start waits until the job is resumed: {context.command_line(['resume'], name)}")
    return _wait_for(context, name, start) if context["--wait"] else context.result(views.of_queued(name, queued))


def unqueue(context: Context) -> int:
    name, number = context["NAME"], context.number("ID", least=1)
    dropped = queues.unqueue(context.actor, name, number)
    for start in (start for start in dropped if start.caller):
        context.warn(f"{start.caller} has queued start {start.number}, and fails now")
    words = f"Dropped start {listed((str(start.number) for start in dropped), 20)}" if dropped else "No start waits"
    return context.result([views.plain(start) for start in dropped], f"{words} in the queue of {name}")


def show(context: Context, job: Job) -> None:
    """Print a job's waiting starts, and the last that were dropped."""
    terminal, now = context.terminal, time.time()
    if first := job.queue.first:
        terminal.line()
        terminal.line((f"Waiting, since {views.why_waiting(context.hub, job, first).text}", "dim"))
        rows = [
            (
                str(start.number),
                f"{stamps.span(int(now - (stamps.seconds(start.queued) or now)))} ago",
                start.key or "",
                str(start.caller or start.by or ""),
                assignments(start.params)[:200],
            )
            for start in job.queue.waiting
        ]
        terminal.table([titles("START", "QUEUED", "KEY", "BY", "VALUES"), *rows], "  ")
    if dropped := views.lately_dropped(job)[-_DROPPED_SHOWN:]:
        terminal.line()
        terminal.line(("Dropped lately", "dim"))
        terminal.table([(str(start.number), str(start.dropped)) for start in dropped], "  ")


def _wait_for(context: Context, name: str, start: Start) -> int:
    """Follow a start through the queue, and then wait for its chain. An outage of the remote is waited out."""
    found = _past_the_queue(context, name, start)
    if found.chain:
        try:
            return chains.wait_for(context, name, found.chain)
        except NoSuchChain:  # It has left the history, or a rewind has erased it. The job's record knows which.
            if (found := _past_the_queue(context, name, found.start)).is_open:
                raise
    return _without_chain(context, found)


def _past_the_queue(context: Context, name: str, start: Start) -> Standing:
    """Wait until a start has begun or was dropped, or until a further pull still shows no trace of it."""
    hub, poll, was_missing = context.hub, Poll(context, name), False
    while (found := starts.standing(hub, name, start)).phase == "waiting" or (
        found.phase == "missing" and not was_missing
    ):
        job = hub.jobs.find(name) if found.phase == "waiting" else None
        poll.rest(f"start {start.number} waits: {views.why_waiting(hub, job, found.start).text}" if job else "")
        was_missing = poll.pull() and found.phase == "missing"
    return found


def _without_chain(context: Context, found: Standing) -> int:
    """Report a start that was dropped, or whose chain has already left the history."""
    is_done = found.phase == "done"
    result = {"name": found.job, "start": found.start.number, "chain": found.chain, "reason": found.detail}
    if not is_done:
        context.terminal.message(found.words)
    context.result(result | {"state": "dropped" if found.phase == "missing" else found.phase}, *[found.words] * is_done)
    return chains.EXIT_CODES[Health.DONE if is_done else Health.FAILED]
