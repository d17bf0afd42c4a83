"""Settles a remote that has gone back in time."""

from ..hub import restoring
from .actor import Actor


def settle(actor: Actor, *, restore: bool) -> int:
    """Do what `restoring.settle` does. Nothing is recovered first, since no pull works until this is settled."""
    return restoring.settle(actor.begin("sync", recover=False), restore=restore)
