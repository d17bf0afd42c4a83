"""Carries out a person's decision about a remote that has gone back in time."""

from .hub import Hub


def settle(hub: Hub, *, restore: bool) -> int:
    """Keep this clone's state with `restore`, or else accept the remote's. Returns how many chains that concerns.

    What is kept is put back by the next `sync`.
    """
    return hub.refs.settle_rewind(restore=restore)
