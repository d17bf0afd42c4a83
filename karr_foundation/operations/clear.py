"""Clears a chain."""

from typing import NamedTuple

from ..hub import replacing
from ..model import job_results
from .actor import Actor


class Cleared(NamedTuple):
    """Says what there was to clear."""

    refs: int
    had_history: bool


def clear(actor: Actor, name: str, *, force: bool, forget: bool) -> Cleared:
    """Move a chain into the history, or with `forget` drop that as well. Unless forced, no step may be running."""
    hub = actor.begin("clear")
    if forget:
        hub.pull()
    had_history = name in hub.history.tips()
    refs = replacing.clear_chain(hub, name, actor.person, force=force, forget=forget)

    def forget_results() -> None:
        if (job := hub.jobs.find(name)) and (blank := job_results.forgetting(job)) != job:
            hub.jobs.store(blank)

    if forget:
        hub.decide(forget_results, pull=False)
    return Cleared(refs, had_history)
