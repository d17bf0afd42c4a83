"""Queues starts of a job, and takes them out again."""

import time
from collections.abc import Mapping

from ..documents.checking import shown
from ..errors import KarrError
from ..execution import queued_starts
from ..execution.queued_starts import Queued
from ..execution.queues import Queues
from ..execution.scheduler.publisher import StepPublisher
from ..hub import queue_writes
from ..model import stamps
from ..model.audit_entry import AuditEntry
from ..model.start_queue import LONGEST_KEY, Start
from ..model.words import assignments, listed
from . import jobs
from .actor import Actor


def queue(
    actor: Actor,
    name: str,
    given: Mapping[str, str],
    key: str | None = None,
    token: str | None = None,
    seen: str | None = None,
) -> Queued:
    """Start a job now if nothing is in the way, or else in its turn, in place of any waiting start with the `key`.

    A form gives its own random `token`, so that sending it twice queues one start. `seen` is as for `jobs.start`.
    """
    if key is not None and not (0 < len(key) <= LONGEST_KEY and key.isprintable()):
        raise KarrError(f"the key {shown(key)} must be one line of text, of 1 to {LONGEST_KEY} characters")
    hub = actor.begin("job start", recover=False)
    hub.pull(name)
    jobs.require_parameters(job := hub.jobs.existing(name), seen)
    if token and (earlier := job.queue.find(token)):
        raise KarrError(f"that has been sent before, and became start {earlier.number} of the job {name}")
    queued = stamps.stamp(time.time())
    start = Start(token=token or stamps.token(), queued=queued, by=actor.person, key=key, params=dict(given))

    def entries() -> list[AuditEntry]:
        before = hub.jobs.existing(name).queue
        detail = f"queued as start {before.count + 1}"
        detail += f", in place of start {replaced.number}" if (replaced := before.with_key(key)) else ""
        return [AuditEntry(action="job start", name=name, detail=detail, input=assignments(given))]

    with actor.audited(entries):
        return queued_starts.enqueue(hub, name, start, actor.finder(name))


def unqueue(actor: Actor, name: str, number: int | None = None) -> list[Start]:
    """Drop one waiting start of a job, or all, and return them. A step that has queued one of them then fails."""
    hub, dropped = actor.begin("job unqueue", recover=False), list[Start]()

    def write() -> None:
        job = hub.jobs.existing(name)
        dropped[:] = [start for start in job.queue.waiting if number in (None, start.number)]
        if dropped:
            unqueued = [(start, f"unqueued by {actor.name}") for start in dropped]
            queue_writes.drop(hub, job, unqueued, f"the unqueue of {name}")
        elif number is not None:
            left = next((start for start in reversed(job.queue.past) if start.number == number), None)
            why = (
                "`job show` lists those that do" if not left else left.dropped or f"it has begun as chain {left.chain}"
            )
            raise KarrError(f"start {number} of the job {name} does not wait: {why}")

    def entries() -> list[AuditEntry]:
        return [
            AuditEntry(action="job unqueue", name=name, detail=f"start {listed((str(s.number) for s in dropped), 20)}")
        ]

    with actor.audited(entries):
        hub.decide(write)
    return dropped


def pass_on_cancels(actor: Actor, name: str) -> None:
    """Unqueue or cancel the starts of a chain's cancelled calls now. If that fails, the next tick does it."""
    publisher = StepPublisher(actor.machine, lambda event: None)
    try:
        Queues(actor.machine, publisher, lambda event: None).move_on(name, lambda job: False, lambda: True)
        publisher.close([])
    except KarrError as error:
        actor.warn(f"the cancel has landed, and the next tick passes it on to the called job: {error}")
