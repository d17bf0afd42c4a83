"""Clears a chain."""

import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import GitError, KarrError
from ..hub import output_reader, output_refs, replacing, starts
from ..model import job_results
from ..model.audit_entry import AuditEntry
from ..model.job_requests import JobRequest
from ..model.own_jobs import without_past_requests
from ..model.record import replace
from . import own_jobs
from .actor import Actor


class Cleared(NamedTuple):
    """Says what there was to clear."""

    refs: int
    had_history: bool
    request: JobRequest | None = None
    """For a job with `each_machine`, this asks its machines to forget their histories too."""
    sharing: Sequence[str] = ()
    """After `forget`, the machines that have shared logs of any name. Each drops those of this name by itself."""


def clear(actor: Actor, name: str, *, force: bool, forget: bool) -> Cleared:
    """Move a chain into the history, or with `forget` drop that as well. Unless forced, no step may be running."""
    hub = actor.begin("clear")
    if forget:
        hub.pull()
    had_history = name in hub.history.tips()

    def entries() -> list[AuditEntry]:
        what = [f"chain {id}"] if (id := hub.header(name).id) else []
        return [AuditEntry(action="clear", name=name, detail=", ".join(what + ["history forgotten"] * forget))]

    with actor.audited(entries):
        refs = replacing.clear_chain(hub, name, actor.person, force=force, forget=forget)
    if not forget:
        if not refs:
            own_jobs.refuse_steering(hub, name)
        return Cleared(refs, had_history)

    def forget_results() -> None:
        if job := hub.jobs.find(name):
            blank = without_past_requests(job_results.forgetting(job), hub.machines.all(), time.time())
            blank = replace(blank, queue=job.queue.trimmed(starts.awaited(hub), keep=0))
            if blank != job:
                hub.jobs.store(blank)

    hub.decide(forget_results, pull=False)
    try:
        had_history |= hub.audit.forget(name)
    except GitError as error:
        raise KarrError(f"the history is forgotten, but the audit may still hold its documents: {error}") from None
    request, sharing = own_jobs.forget(actor, name), []
    output_reader.drop_downloads(hub.repository, only_if_old=False)
    with contextlib.suppress(GitError):  # The list is only for a message.
        sharing = output_refs.machines_with_logs(hub)
    return Cleared(refs, had_history, request, sharing)
