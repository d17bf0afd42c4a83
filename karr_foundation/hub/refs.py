"""The hub's namespace, with the rules that keep a pull or a push from losing or repeating work."""

import contextlib
import re
import shlex
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import GitError, InvalidDocument, LostRace, Warn
from ..git import segments
from ..git.namespace import Changes, Layout, Namespace, Review, Rider
from ..git.reconcile import Reconciliation, Refs
from ..git.remote import Remote
from ..git.repository import Git, RefUpdate
from ..local import identity, state
from ..model import stamps
from ..model.chain import label
from ..model.pool import Pool
from ..model.reporting.replanning import Turn
from ..model.running import attempt
from . import retired, rewinds
from .folder import Folder
from .history import History
from .layout import (
    CLEARED,
    HISTORY,
    JOBS,
    LAYOUT,
    LOGS,
    NAMED_CHAINS,
    POOLS,
    QUESTIONS,
    TURN,
    read_pool,
    read_step,
    step_payload,
)
from .rewinds import Rewind, Rewound

_RECENT = 7 * 86400  # A run log this young counts as recent. That is well within the retention of run logs.
_FOLDER = re.compile(r"chain/|chains/[^/]+/|questions/|jobs/|machines/|pools/")
_STEP = re.compile(r"(?:chain|chains/[^/]+)/step/(.+)")
_HEADER = re.compile(r"(?:chain|chains/[^/]+)/meta")
_SEAL = "seal.json"
_SECOND_LOOK = 0.3  # Seconds for a push in progress to end, before a pull is to confirm a rewind.


class HubRefs(Namespace):
    """The hub's refs. Only this package uses it; the layers above go through `Hub`."""

    is_own = False
    """Whether these are the refs of one machine's own hub. See `own_refs.py`."""

    keeps_logs = True
    """Whether runs write their logs here."""

    def __init__(self, git: Git, warn: Warn, layout: Layout = LAYOUT) -> None:
        super().__init__(git, layout, warn)
        self.folders: dict[str, Folder] = {}
        """The refs of each chain, of the mailbox and of each shelf, by prefix. A prefix with no refs is dropped."""
        self._needs_histories = self._is_rewind_suspected = False

    def notice(self, names: Collection[str]) -> None:
        for name in names:
            if match := _FOLDER.match(name):
                prefix = match[0]
                if prefix not in self.folders:
                    self.folders[prefix] = Folder()
                self.folders[prefix].notice(name, exists=name in self.refs)
                if not self.folders[prefix].names:
                    del self.folders[prefix]

    def document(self, name: str, described: str) -> dict[str, Any]:
        """Return a ref's fields, checked against the schema `described`. A missing or unreadable ref gives {}."""
        payload = self.read(name)
        try:
            return {} if payload is None else checking.stored(payload, LAYOUT.shared + name, described)
        except InvalidDocument as error:
            self.warn(
                f"unreadable {described if name.startswith(QUESTIONS) else 'record'}, ignored: {error.problems[0]}"
            )
            return {}

    def before_moving(self, new: Mapping[str, str | None]) -> None:
        """Remember each chain that is replaced or cleared, so that its return can be noticed."""
        if self.remote:
            headers = [name for name in new if _HEADER.fullmatch(name)]
            rewinds.note_headers(self.git, [(self.refs.get(name), new[name]) for name in headers])

    def pull(self, max_age: float = 0) -> None:
        """Pull, but refuse to go on alone in a clone that has lost its `origin`."""
        super().pull(max_age)
        if not self.remote and self._mirror:
            forget = f"git for-each-ref --format='delete %(refname)' {LAYOUT.mirror} | git update-ref --stdin"
            raise GitError(
                f"{self.git.directory} has shared its hub through `origin`, which is gone, and alone it could repeat "
                f"other machines' steps. Add that remote again; or, to leave the fleet, run there: {forget}"
            )

    def pull_with(self, review: Review) -> None:
        """Pull, and if that shows a rewind, pull once more. Only a rewind that both pulls show is raised."""
        with self._lock.held():
            try:
                super().pull_with(review)
            except Rewound:
                time.sleep(_SECOND_LOOK)
                with self._fetching_histories():
                    super().pull_with(review)

    @contextlib.contextmanager
    def suspecting_a_rewind(self) -> Iterator[None]:
        """Make each pull in the block search for a rewind more thoroughly than an ordinary pull has time to."""
        self._is_rewind_suspected = True
        try:
            yield
        finally:
            self._is_rewind_suspected = False

    def pull_keeping(self, choose: Callable[[Rewound], set[str]]) -> None:
        """Pull from a remote that has gone back. Its state wins, but for the refs that `choose` returns.

        Those stay as this clone has them, and the next push puts them back.
        """

        def review(remote: Refs, plan: Reconciliation) -> Reconciliation:
            try:
                return self.review(remote, plan)
            except Rewound as rewind:
                keep = choose(rewind)
            deleted = (keep & remote.keys()) - self.refs.keys()
            self.git.update_refs([RefUpdate(LAYOUT.tombstones + name, remote[name]) for name in deleted])
            plan = self._replanned(remote, plan)
            with state.editing(self.git.state_directory / _SEAL) as content:
                content["restoring"] = True
            return Reconciliation(*(tuple(name for name in names if name not in keep) for names in plan))

        with self._fetching_histories():
            self.pull_with(review)
        self.reload()

    def fetch(self, remote: Remote) -> Refs:
        """Fetch the histories separately, and only if they may have changed. Only they gain from git's negotiation.

        Whatever adds to a history, or drops one, also changes a header or the ref that `clear` rewrites.
        """
        remote.fetch(LAYOUT.shared, LAYOUT.fetched, without=LAYOUT.shared + HISTORY)
        fetched = {name: oid for name, oid in self._load(LAYOUT.fetched).items() if not name.startswith(HISTORY)}
        changed = (name for name, _ in fetched.items() ^ self._mirror.items())
        if not (self._needs_histories or any(name == CLEARED or _HEADER.fullmatch(name) for name in changed)):
            return fetched | {name: oid for name, oid in self._mirror.items() if name.startswith(HISTORY)}
        remote.fetch(LAYOUT.shared + HISTORY, LAYOUT.fetched + HISTORY, having=LAYOUT.mirror + HISTORY)
        histories = self.git.list_refs(LAYOUT.fetched + HISTORY)
        fetched |= {ref.removeprefix(LAYOUT.fetched): oid for ref, oid in histories.items()}
        # A chain that has come, been folded and been replaced since the last pull is retired too.
        if unsure := list(rewinds.possibly_replaced(History(self, fetched), self.git, self._mirror, fetched)):
            headers = remote.listing(LAYOUT.shared + NAMED_CHAINS) or {}
            same = [id for name, id in unsure if headers.get(name.removeprefix(NAMED_CHAINS)) == fetched[name]]
            retired.add(self.git, same)
        return fetched

    @contextlib.contextmanager
    def _fetching_histories(self, wanted: bool = True) -> Iterator[None]:
        """Make each pull in the block fetch the histories, even if no header says that they have changed."""
        before, self._needs_histories = self._needs_histories, self._needs_histories or wanted
        try:
            yield
        finally:
            self._needs_histories = before

    def publish(
        self,
        changes: Changes,
        guards: Collection[str] = (),
        witnesses: Collection[str] = (),
        what: str | None = None,
        rider: Rider | None = None,
    ) -> None:
        """Publish, unless the clone can no longer tell its own unpublished work from what others have deleted."""
        if self.remote and (self._seal_is_broken() or self._is_a_fresh_copy()):
            self.pull()
            raise LostRace("the clone's bookkeeping had to be rebuilt first")
        # If the push fails, the pull after it must show whether a history has moved, as when one is deleted by hand.
        with self._fetching_histories(any(name.startswith(HISTORY) for name in (*changes, *self.unpublished))):
            super().publish(changes, guards, witnesses, what, rider)

    def review(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        """Refuse a pull that would delete the whole hub, or take it back in time."""
        unsealed, plan = self._is_unsealed(remote), self._replanned(remote, plan)
        self._refuse_an_empty_remote(remote, plan)
        seen = self._seen(remote)
        if found := rewinds.find(History(self), self.git, seen, remote, is_suspected=self._is_rewind_suspected):
            sync = f"git karr-chain sync --hub {shlex.quote(str(self.git.directory))}"
            message = (
                f"the remote has gone back in time, as after `git push --mirror` or a restore: {found[0].evidence}. "
                f"This machine stops, so that nothing runs twice. To put back what it has seen: {sync} --restore "
                f"(with --dry-run, that only lists it). "
                f"To go on from the remote's state, and repeat that work: {sync} --accept-remote"
            )
            raise Rewound(message, found, seen, remote)
        self._warn_of_losses(plan.take, seen, remote)
        if unsealed and plan.take:
            self.warn(
                f"{self.git.directory} has lost its record of what it shared, as after a fetch with --prune of all "
                f"refs. The remote's state stands; what differed here is kept under {LAYOUT.parked}"
            )
            kept = [name for name in plan.take if name in self.refs]
            self.git.update_refs([RefUpdate(LAYOUT.parked + name, self.refs[name]) for name in kept])
        return plan

    def _warn_of_losses(self, taken: Collection[str], seen: Refs, remote: Refs) -> None:
        """Warn of each job and chain that a pull drops, although the remote does not show that it was removed."""
        for name in rewinds.vanished_jobs(self.git, taken, seen, remote):
            show = shlex.join(["git", "-C", str(self.git.directory), "show", f"{seen[name]}:data"])
            self.warn(
                f"the job {name.removeprefix(JOBS)} is gone from the remote, with no record of its removal. Unless "
                f"release 0.2 has removed it, the remote has lost it: add it again. To see what it was: {show}"
            )
        for name, id in rewinds.vanished_chains(self.git, taken, seen, remote):
            self.warn(
                f"{label(name, id)} is gone from the remote, with no record of its clearing. Unless an older release "
                f"has cleared it, the remote has lost it: plan again what is left of its work"
            )

    def merge(self, name: str, ours: bytes, theirs: bytes) -> bytes | None:
        """Merge logs line by line, give our result to a step or turn that waits for it, and redo our pools' changes."""
        if name.startswith(LOGS):
            return segments.merge_lines(ours, theirs)
        if name.startswith(POOLS):
            with contextlib.suppress(InvalidDocument):
                pool = read_pool(theirs, name)
                agreed = read_pool(self.git.read(self._mirror[name]) or b"", name) if name in self._mirror else Pool()
                after = pool.changed_as(agreed, read_pool(ours, name))
                return theirs if after is pool else dump_json(after.fields)
        if name == TURN:
            with contextlib.suppress(InvalidDocument):
                ended, held = (
                    Turn.of(checking.stored(side, LAYOUT.shared + TURN, "planner")) for side in (ours, theirs)
                )
                return ours if ended.state == "done" and held.is_held_by(ended.claim.token or "") else None
        if not _STEP.fullmatch(name):
            return None
        try:
            our_step, their_step = read_step(ours, name), read_step(theirs, name)
        except InvalidDocument:
            return None
        if attempt.same_ending(our_step, their_step):
            return theirs
        step = attempt.merged(our_step, their_step)
        return step_payload(step) if step else None

    def remainder(self, name: str, ours: bytes, agreed: bytes) -> bytes | None:
        """Keep the unpublished lines of a log. The others are in the archive, or were deleted on purpose."""
        return (b"\n".join(segments.lines_beyond(ours, agreed)) or None) if name.startswith(LOGS) else None

    def after_pull(self) -> None:
        """Store the name of the seal ref and the clone's identity in a file, so that a wipe or a copy shows."""
        sealed, clone = state.read(self.git.state_directory / _SEAL), identity.clone(self.git.state_directory)
        is_restoring = bool(sealed.get("restoring") and self.unpublished)
        if (sealed.get("clone"), sealed.get("restoring")) != (clone, is_restoring):
            with state.editing(self.git.state_directory / _SEAL) as content:
                content.update(clone=clone, restoring=is_restoring)
        if sealed.get("ref") not in tuple(self._seals):
            seal = stamps.token()
            self.git.update_refs([RefUpdate(f"{LAYOUT.seals}{seal}", self.git.store([b"seal\n"])[0])])
            with state.editing(self.git.state_directory / _SEAL) as content:
                content["ref"] = seal
            self._seals = {seal}
            self.announce_write()

    def _seal_is_broken(self) -> bool:
        return state.read(self.git.state_directory / _SEAL).get("ref") not in (None, *self._seals)

    def _is_a_fresh_copy(self) -> bool:
        """Say whether this clone is a copy of one that has shared its hub, and has not pulled since it was made.

        It does not count as one while a restore waits for its push, since nothing else has the refs that are put back.
        """
        sealed = state.read(self.git.state_directory / _SEAL) if self._mirror else {}
        is_elsewhere = "clone" in sealed and sealed["clone"] != identity.clone(self.git.state_directory)
        return is_elsewhere and not sealed.get("restoring")

    def _replanned(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        """Plan a pull anew if the clone's record of what it has shared is lost, or cannot be trusted.

        A copy may have its refs from one moment and their mirror from another, so an outdated ref can pass for
        unpublished work. All such refs therefore count as conflicts, in which only a result that still applies wins.
        """
        if self._is_unsealed(remote):
            return self._without_bookkeeping(remote)
        if not self._is_a_fresh_copy():
            return plan
        ours = {name for name, _ in self.refs.items() - remote.items()}.difference(plan.take)
        doubted = {name for name in ours if name in remote or not name.startswith(LOGS)}
        return plan._replace(conflicts=tuple(sorted(doubted.union(plan.conflicts))))

    def _is_unsealed(self, remote: Refs) -> bool:
        """Say whether the clone has lost, or never had, its record of what it has shared."""
        return self._seal_is_broken() or (not self._mirror and self._shares_a_log_with(remote))

    def _shares_a_log_with(self, remote: Refs) -> bool:
        """Say whether our refs came from this remote, as those of a `git clone --mirror` do."""
        shared = (name for name, _ in self.refs.items() & remote.items())
        return any(map(_HEADER.fullmatch, self.refs)) and any(name.startswith(LOGS) for name in shared)

    def _seen(self, remote: Refs) -> Refs:
        """Return the refs that this clone knows the remote once had. Unpublished results are left out."""
        if not self._seal_is_broken():
            return self._mirror
        return {**self.refs, **{name: remote[name] for name in self._mergeable(remote)}}

    def _mergeable(self, remote: Refs) -> set[str]:
        """Return the refs whose version here can still be merged into the remote's."""
        differing = (name for name in self.refs.keys() & remote.keys() if self.refs[name] != remote[name])
        return {n for n in differing if self.merge(n, self.read(n) or b"", self.git.read(remote[n]) or b"")}

    def _without_bookkeeping(self, remote: Refs) -> Reconciliation:
        """Plan a pull without the mirror. The remote wins, except for refs that can be merged and logs it lacks."""
        mergeable = self._mergeable(remote)
        own_logs = {name for name in self.refs.keys() - remote.keys() if remote and name.startswith(LOGS)}
        differing = {name for name, _ in self.refs.items() ^ remote.items()}
        return Reconciliation(tuple(sorted(differing - mergeable - own_logs)), tuple(sorted(mergeable)))

    def _refuse_an_empty_remote(self, remote: Refs, plan: Reconciliation) -> None:
        # `clear` keeps the logs and `prune` keeps the chains, so an empty remote must be new or damaged.
        recent = LOGS + stamps.stamp(time.time() - _RECENT)[:10]
        dropped = () if remote else plan.take
        if any(n.endswith("/meta") for n in dropped) and any(n.startswith(LOGS) and n >= recent for n in dropped):
            refspec = f"{LAYOUT.shared}*:{LAYOUT.shared}*"
            push = shlex.join(["git", "-C", str(self.git.directory), "push", "origin", refspec])
            message = (
                "the remote has lost the whole hub, and a pull would delete this copy; "
                f"put it back from the clone that worked last, here with: {push}"
            )
            raise Rewound(message, [Rewind("it has lost the whole hub", dropped)], dict(self.refs), remote)
