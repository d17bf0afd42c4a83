"""The refs under `refs/karr-extra/`, which hold what most machines need not download."""

from ..errors import Warn
from ..git.namespace import Layout, Namespace
from ..git.reconcile import Refs
from ..git.remote import Remote
from ..git.repository import Git
from ..model import stamps
from .layout import PROBES

EXTRA = "refs/karr-extra/"


class ExtraRefs(Namespace):
    """One folder of those refs. No pull of the hub fetches it.

    It has its own lock, so a long transfer holds up no claim. Take that lock and the hub's one after the other, and
    never together. A subfolder shares the lock of its folder.
    """

    def __init__(self, git: Git, folder: str, warn: Warn) -> None:
        layout = Layout(
            name=f"extra-{folder.partition('/')[0]}",
            shared=f"{EXTRA}{folder}/",
            mirror=f"refs/karr-local/extra-remote/origin/{folder}/",
            fetched=f"refs/karr-local/extra-fetched/origin/{folder}/",
            tombstones=f"refs/karr-local/extra-deleted/{folder}/",
            parked=f"refs/karr-local/extra-conflict/origin/{folder}/",
        )
        super().__init__(git, layout, warn)

    def fetch(self, remote: Remote) -> Refs:
        """Fetch with git's negotiation, so that a ref which has grown by a commit costs only that commit."""
        remote.fetch(self.layout.shared, self.layout.fetched, having=self.layout.mirror)
        return self._load(self.layout.fetched)


def probe(remote: Remote) -> None:
    """Raise unless the remote lets us create, replace, read and delete refs in this namespace."""
    remote.probe(f"{EXTRA}{PROBES}{stamps.token()}")
