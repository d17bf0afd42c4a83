"""Settles a remote that has gone back in time."""

from ..hub import restoring
from ..hub.restoring import Settled
from .actor import Actor


def settle(actor: Actor, *, restore: bool) -> Settled:
    """Do what `restoring.settle` does. Nothing is recovered first, since no pull works until this is settled."""
    return restoring.settle(actor.begin("sync", recover=False), restore=restore, dry_run=actor.dry_run)
