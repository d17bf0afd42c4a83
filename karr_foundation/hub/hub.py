"""One clone of the hub, as the layers above see it."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from ..errors import KarrError, Warn, log_warning
from ..git.repository import Git
from ..model import stamps
from ..model.chain import Chain, Header
from ..model.question import Question, of_chain
from ..model.running import left_files
from ..model.step import STATES, Step, StepAddress
from ..model.summary import ChainSummary
from ..recent import Recent
from . import extra
from .audit import Audit
from .chain_reader import ChainReader
from .folder import Folder
from .history import History
from .jobs import JobShelf
from .layout import (
    DEFAULT_CHAIN,
    FORGOTTEN,
    LAYOUT,
    NAMED_CHAINS,
    PROBES,
    can_name_chain,
    chain_prefix,
    header_ref,
    step_payload,
    step_ref,
)
from .machines import Machines
from .mailbox import Mailbox
from .pools import Pools
from .refs import HubRefs
from .runlog import RunLogs
from .sources import Sources

T = TypeVar("T")


class Hub:
    """Gives snapshots of the chains in a clone, and keeps the clone in step with its remote.

    Reads come from this object's view of the refs, which `pull`, `reload` and `catch_up` renew. Writes go through
    the other modules of this package, which alone use `refs`. Only one thread may use a Hub; see `twin`.
    """

    def __init__(
        self, repository: Git, warn: Warn = log_warning, refs: Callable[[Git, Warn], HubRefs] = HubRefs
    ) -> None:
        """`refs` makes the view. It is given only for a machine's own hub; see `own_hubs.py`."""
        self.repository = repository
        self.directory = repository.directory
        self.state_directory = repository.state_directory
        self.warn = warn
        self._make_refs = refs
        self.refs = refs(repository, warn)
        self.is_own = self.refs.is_own
        self.logs = RunLogs(self.refs)
        self.mailbox = Mailbox(self.refs, lambda name: self.header(name).id)
        self.history = History(self.refs)
        self.jobs = JobShelf(self.refs)
        self.sources = Sources(self.refs)
        self.audit = Audit(self.refs)
        self.machines = Machines(self.refs)
        self.pools = Pools(self.refs)
        self._unfolded: Recent[tuple[str, str | None], Chain] = Recent(2)
        self._readers: dict[str, ChainReader] = {}
        self._drafts: Recent[tuple[str, bytes], Step] = Recent(64)

    def twin(self, warn: Warn) -> "Hub":
        """Return a Hub on the same clone for another thread, with a view of its own."""
        return Hub(self.repository.twin(), warn, self._make_refs)

    def close(self) -> None:
        """End the plumbing processes. They start again on the next use."""
        self.repository.close()

    def names(self) -> list[str]:
        """Return the names of the chains that have a header, the default one first."""
        folders = self.refs.folders
        self._readers = {prefix: r for prefix, r in self._readers.items() if folders.get(prefix) is r.folder}
        headed = [prefix for prefix, folder in folders.items() if prefix + "meta" in folder.names]
        named = (prefix[len(NAMED_CHAINS) : -1] for prefix in headed if prefix.startswith(NAMED_CHAINS))
        return ([""] if DEFAULT_CHAIN in headed else []) + sorted(filter(can_name_chain, named))

    def chain(self, name: str) -> Chain:
        """Return a snapshot of a chain with all its steps. Where there is no chain, its header is empty."""
        stub = self.in_refs(name)
        if not stub.header.folded:
            return stub
        if cached := self._unfolded.get((name, stub.header.token)):
            return cached
        if (entry := self.history.find(name, stub.id)) is None:
            return stub._replace(fault="the chain is folded, but its steps are not in the history")
        whole = self.history.chain(entry)._replace(header=stub.header, plan_version=stub.plan_version, is_past=False)
        self._unfolded.add({(name, stub.header.token): whole})
        return whole

    def live_chain(self, name: str) -> Chain | None:
        """Return a snapshot of a chain, or None if it is folded. This never reads the history, which is slow."""
        chain = self.in_refs(name)
        return None if chain.header.folded else chain

    def live_chains(self, only: str | None = None) -> list[Chain]:
        """Return every chain that a tick may have to deal with, or `only` the one of that name."""
        return [chain for name in self.names() if only in (None, name) and (chain := self.live_chain(name))]

    def header(self, name: str) -> Header:
        """Return a chain's header, which is empty where there is no chain."""
        return self.in_refs(name).header

    def summary(self, name: str) -> ChainSummary:
        """Sum a chain up. This never reads the history."""
        summary = ChainSummary.of(self.in_refs(name), time.time())
        if counts := summary.header.folded:
            return summary._replace(state="done", counts={state: counts[state] for state in STATES}, overdue=False)
        return summary

    def summaries(self, only: str | None = None) -> list[ChainSummary]:
        return [self.summary(name) for name in self.names() if only in (None, name)]

    def ids(self) -> dict[str, str | None]:
        """Return the id of each chain, by name."""
        return {name: self.header(name).id for name in self.names()}

    def named_trees(self) -> set[str]:
        """Return the trees that jobs and present chains have as their source."""
        return {job.source.tree for job in self.jobs.all()} | {self.header(name).source.tree for name in self.names()}

    def left_files(self, name: str) -> Mapping[str, Sequence[str]]:
        """Return, by machine, the files that a done chain has left in the copies of its source."""
        chain = self.in_refs(name)
        if chain.header.folded or not chain.header.source:
            return chain.header.left_files
        return left_files.by_machine(chain) if chain.state() == "done" else {}

    def questions_of(self, chain: Chain) -> list[Question]:
        """Return a chain's questions: from its entry in the history if it has one, since the mailbox is pruned."""
        entry = self.history.find(chain.name, chain.id) if chain.is_past or chain.header.folded else None
        return self.history.questions(entry) if entry else of_chain(self.mailbox.all(), chain)

    def in_refs(self, name: str) -> Chain:
        """Return a chain as its refs hold it, so a folded chain has no steps. Only this package may call this."""
        return self._reader(name).snapshot()

    def existing(self, name: str) -> Chain:
        """Return a snapshot of a chain that a person has named, or raise an error that lists the existing chains."""
        chain = self.chain(name)
        if not chain.header:
            others = ", ".join(other or "the default one" for other in self.names())
            what = f"no chain named {name}" if name else "no default chain" if others else "no chain"
            hint = f"; it has: {others}" if others else ""
            raise KarrError(chain.fault or f"{self.directory} has {what}{hint}")
        return chain

    def stored_steps(self, name: str) -> Mapping[str, Step]:
        """Return every readable step ref under a name, even if the header is damaged or is another chain's."""
        return self.chain(name).steps if self.header(name).folded else self._reader(name).stored_steps()

    def stored_step(self, address: StepAddress) -> Step | None:
        return self.stored_steps(address.name).get(address.step)

    def chain_refs(self, name: str) -> list[str]:
        """Return the refs of a chain's header and steps."""
        header, steps = header_ref(name), step_ref(name, "")
        return [ref for ref in self._reader(name).folder.names if ref == header or ref.startswith(steps)]

    def step_writes(self, name: str, steps: Iterable[Step]) -> dict[str, bytes]:
        """Return the writes that store these steps. The steps are cached, so they need no parsing when they land."""
        drafts = {(step_ref(name, step.id), step_payload(step)): step for step in steps}
        self._drafts.add(drafts)
        return dict(drafts.keys())

    @property
    def remote_url(self) -> str | None:
        """The URL of `origin` without any password, or None if this clone is the whole fleet."""
        return self.refs.remote.url if self.refs.remote else None

    @property
    def unpublished(self) -> int:
        """How many refs are recorded in this clone, and not yet on the remote."""
        return len(self.refs.unpublished)

    def pull(self, *names: str, max_age: float = 0) -> None:
        """Pull, and again if one of the chains `names` shows only a part of somebody's push.

        A pull that another process in this clone began at most `max_age` seconds ago is reused.
        """
        self.refs.pull(max_age)
        self.logs.expect_changes()
        for pause in (0.02, 0.1, 0.4):
            if not any(chain.header and chain.fault for chain in map(self.in_refs, names)):
                return
            time.sleep(pause)
            self.refs.pull()

    @property
    def pulled_at(self) -> float | None:
        """The epoch time of the clone's last good pull, by any process. Any thread may ask this."""
        return self.refs.pulled_at

    def reload(self) -> None:
        """Renew the view from this clone's refs, whoever has written them."""
        self.refs.reload()

    def catch_up(self) -> bool:
        """Renew the view if another of our processes or threads has written in this clone, and say if one had."""
        return self.refs.catch_up()

    @property
    def is_stale(self) -> bool:
        """Whether `catch_up` would renew the view."""
        return self.refs.is_stale

    @property
    def catch_ups(self) -> int:
        """How often `catch_up` has renewed the view, for any caller."""
        return self.refs.catch_ups

    def decide(self, decision: Callable[[], T], *, pull: bool = True) -> T:
        """Take the clone's lock, pull, and run a function that reads and then publishes.

        The function is run again whenever it loses a race. It must be quick, since claims are renewed under this lock.
        """
        return self.refs.decide(decision, pull=pull)

    def sync(self, *, pull: bool = True) -> int:
        """Publish what is only here, and return how many refs that was."""

        def publish() -> int:
            count = self.unpublished
            self.refs.publish({})
            return count

        self.logs.expect_changes()
        return self.decide(publish, pull=pull)

    @property
    def writes(self) -> int:
        """How often this object has written refs in the clone, by a pull or a change of its own."""
        return self.refs.transactions

    def alone(self, within: float | None = None) -> contextlib.AbstractContextManager[None]:
        """Keep the clone's other processes from pulling and pushing during the block.

        Raises CloneBusy if they do not let go `within` that many seconds.
        """
        return self.refs.locked(within)

    @property
    def unused_remotes(self) -> list[str]:
        """The names of the clone's remotes, if it has some but none is `origin`."""
        keys = [key for key in self.repository.config if key.startswith("remote.") and key.endswith(".url")]
        return [] if self.refs.remote or self.is_own else sorted(key[len("remote.") : -len(".url")] for key in keys)

    def check_remote(self) -> None:
        """Raise unless the remote, if any, can be fetched, and lets us create, replace, read and delete refs."""
        if self.refs.remote:
            self.refs.pull()
            self.refs.remote.probe(f"{LAYOUT.shared}{PROBES}{stamps.token()}")

    def remote_protocol(self) -> int | None:
        """Ask the remote which version of git's protocol it speaks to this clone. Without a remote that is None."""
        return self.refs.remote.protocol() if self.refs.remote else None

    def remote_offers_objects_by_id(self) -> bool:
        """Ask the remote whether a reader can fetch one shared log without its volume."""
        return bool(self.refs.remote and self.refs.remote.offers_objects_by_id())

    @property
    def forgotten_version(self) -> str | None:
        """A text that changes with each `clear --forget`."""
        return self.refs.refs.get(FORGOTTEN)

    def check_extra_refs(self) -> None:
        """Raise unless the remote, if any, gives us the same rights under `refs/karr-extra/`. Work needs none there."""
        if self.refs.remote:
            extra.probe(self.refs.remote)

    def parked_refs(self) -> list[str]:
        """Return the refs that keep our side of conflicts that the remote won."""
        return list(self.repository.list_refs(LAYOUT.parked))

    def _reader(self, name: str) -> ChainReader:
        prefix = chain_prefix(name)
        folder = self.refs.folders.get(prefix)
        if folder is None:
            return ChainReader(name, self.refs, Folder(), self._drafts)
        if prefix not in self._readers or self._readers[prefix].folder is not folder:
            self._readers[prefix] = ChainReader(name, self.refs, folder, self._drafts)
        return self._readers[prefix]
