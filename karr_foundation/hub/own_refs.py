"""The refs of a machine's own hub: as that machine writes them, and as it has published them for other clones.

An own hub lies in the real clone, under a prefix that no fetch and no push touches, and it has no remote. So the one
engine runs it whatever becomes of the real hub, and both share their objects.
"""

import functools
from collections.abc import Collection, Mapping

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument, KarrError, Warn
from ..git.namespace import Changes, Commit, Layout, Rider
from ..git.remote import Remote
from ..git.repository import Git, RefUpdate
from .extra import EXTRA, ExtraRefs
from .layout import escaped_machine
from .refs import HubRefs

FOLDER = "own"
"""Names the own hub's state directory, and the folder of what machines publish under `refs/karr-extra/`."""

RESULTS = "results"
_UNUSED = "refs/karr-local/own-unused/"
_LAYOUT = Layout(FOLDER, "refs/karr-local/own/", mirror=_UNUSED, fetched=_UNUSED, tombstones=_UNUSED, parked=_UNUSED)


class OwnRefs(HubRefs):
    """The own hub of this clone."""

    is_own = True
    keeps_logs = False  # The history has all that a log would say, and nothing could prune or read one.

    def __init__(self, git: Git, warn: Warn) -> None:
        super().__init__(git, warn, _LAYOUT)

    @functools.cached_property
    def remote(self) -> Remote | None:
        return None

    def publish(
        self,
        changes: Changes,
        guards: Collection[str] = (),
        witnesses: Collection[str] = (),
        what: str | None = None,
        rider: Rider | None = None,
    ) -> None:
        """Write a decision, and have it on disk before anything acts on it. It is never a person's own change."""
        super().publish(changes, guards, witnesses)
        if changes:
            self.git.sync_folders_of(self.layout.shared + name for name in changes)


class ResultsRef(ExtraRefs):
    """The one ref in which a machine publishes its own hub. Only that machine writes it.

    Its document lists the hub's refs, and its commit has theirs as parents. So a push sends only what is new, and the
    remote has one ref for a machine however many jobs it runs.
    """

    def __init__(self, git: Git, machine: str, warn: Warn) -> None:
        super().__init__(git, f"{FOLDER}/{escaped_machine(machine)}", warn)

    def listed(self) -> dict[str, str]:
        """Return the refs that the machine has published, as this view has them."""
        if (payload := self.read(RESULTS)) is None:
            return {}
        try:
            return dict(checking.stored_json(payload, self.layout.shared + RESULTS, "meta").get("refs", {}))
        except InvalidDocument as error:
            self.warn(f"unreadable results, ignored: {error.problems[0]}")
            return {}

    def holding(self, refs: Mapping[str, str]) -> Commit:
        """Store the commit that publishes these refs."""
        return Commit(self.git.store_holding(dump_json({"refs": dict(refs)}), sorted({*refs.values()})))

    def delete(self) -> None:
        """Delete the ref on the remote without downloading it."""
        if self.remote and (commit := self.remote.refs_under(self.layout.shared).get(RESULTS)):
            self.remote.push([RefUpdate(self.layout.shared + RESULTS, None, commit)], {}, EXTRA)
            self.pull()


class PublishedRefs(OwnRefs):
    """Another machine's own hub, as it has last published it. It cannot be written."""

    def __init__(self, machine: str, git: Git, warn: Warn) -> None:
        super().__init__(git, warn)
        self._results = ResultsRef(git, machine, warn)

    def list_refs(self, *prefixes: str) -> dict[str, str]:
        self._results.reload()
        return {self.layout.shared + name: commit for name, commit in self._results.listed().items()}

    def pull(self, max_age: float = 0) -> None:
        self._results.pull(max_age)
        self.reload()

    def published_at(self) -> int | None:
        return self._results.written_at([RESULTS]).get(RESULTS)

    def before_moving(self, new: Mapping[str, str | None]) -> None:
        raise KarrError("only a machine itself changes the chains of its own jobs")
