"""Clears a chain."""

from typing import NamedTuple

from ..hub import replacing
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
    return Cleared(replacing.clear_chain(hub, name, actor.person, force=force, forget=forget), had_history)
