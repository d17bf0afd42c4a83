"""A namespace: the refs under one prefix, shared through the remote. The hub is a namespace, and so is each board."""

import contextlib
import functools
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, NewType, Protocol, TypeVar

from ..errors import GitError, LostRace, OutRaced, RemoteError, Warn, will_pass
from ..recent import Recent
from . import landing
from .clone_lock import CloneLock
from .reconcile import Reconciliation, Refs, reconcile, unpublished
from .remote import Remote, folder_of
from .repository import Git, RefUpdate
from .set_aside import SetAside, Setback

T = TypeVar("T")
Commit = NewType("Commit", str)
Changes = Mapping[str, bytes | Commit | None]
"""For each name within the namespace, its new payload or a commit that is stored already. None deletes."""

Review = Callable[[Refs, Reconciliation], Reconciliation]

_RACES = 32
_PACK_FROM = 50  # Run `pack-refs` once this many refs change together, since every later push lists them.


class Layout(NamedTuple):
    """Names a namespace, and the prefixes of its refs."""

    name: str
    shared: str
    """The documents themselves lie here, in the clone and on the remote."""
    mirror: str
    """This holds what the clone and the remote last agreed on."""
    fetched: str
    """This holds the last fetch."""
    tombstones: str
    """This marks deletions that are not pushed yet: those of Perl karr, and those of a restore."""
    parked: str
    """This keeps our side of each conflict that the remote won."""
    seals: str | None = None
    """This holds the seal: a ref whose absence shows that the other local prefixes have been wiped."""


class Rider(Protocol):
    """Has refs of another namespace that should go in the push of a change, but must never hold it up."""

    def updates(self) -> list[RefUpdate]:
        """Return those refs. This is called for each try to publish the change."""

    def landed(self, carried: Sequence[RefUpdate]) -> None:
        """Take note that the change has landed. `carried` is empty if the refs did not go with it."""


class Namespace:
    """Keeps this process's view of a namespace, in `refs`. Every write is a compare-and-swap against that view.

    There are two ways to write. `record` writes here first and publishes later, and is for what has already happened.
    `publish` writes here only once the remote agrees, and is for what is being decided.
    """

    holds_back = True
    """Whether a folder of recorded refs that the remote turns down is held back, so that it stops no other push."""

    def __init__(self, git: Git, layout: Layout, warn: Warn) -> None:
        self.git = git
        self.layout = layout
        self.warn = warn
        self.refs: dict[str, str] = {}
        self.transactions = 0
        """How often this object has written to the clone."""
        self.catch_ups = 0
        """How often `catch_up` has renewed the view."""
        self.rider: Rider | None = None
        """This goes along with the next change that is published with a `what`."""
        self._mirror: dict[str, str] = {}
        self._tombstones: dict[str, str] = {}
        self._seals: Collection[str] = ()
        self._unpublished: set[str] = set()
        self._payloads: Recent[str, bytes] = Recent(64)
        """A cache of the payloads just stored, by commit id. They are usually read again at once."""
        self._lock = CloneLock(git, layout.name)
        self._mark: bytes | None = None
        self._refused: SetAside[str] = SetAside()
        """The folders of recorded refs that the remote has turned down."""
        self._jammed: Recent[str, bool] = Recent(1000)
        """Whether the last push of each ref ran into a lock that quick retries did not outlast."""
        self._outdated: Recent[tuple[str, str | None], bool] = Recent(8)
        """The refs of riders, each with an expected value that a push has found stale."""
        self._commit_times: Recent[str, int] = Recent(1000)

    @functools.cached_property
    def remote(self) -> Remote | None:
        return Remote.of(self.git)

    @property
    def unpublished(self) -> Collection[str]:
        """The refs that are recorded here, and not yet on the remote."""
        return self._unpublished if self.remote else ()

    @property
    def held_back(self) -> Mapping[str, Setback]:
        """The folders of recorded refs that the remote has turned down, and that other pushes therefore leave out."""
        if self._refused.setbacks:
            for folder in self._refused.setbacks.keys() - map(folder_of, self._unpublished):
                self._refused.remove(folder)
        return self._refused.setbacks

    def release_held_back(self) -> None:
        """Let the next push carry all that is recorded again."""
        self._refused.setbacks.clear()

    def merge(self, name: str, ours: bytes, theirs: bytes) -> bytes | None:
        """Return the payload for a ref that changed on both sides. None lets the remote win, and parks ours."""
        return None

    def remainder(self, name: str, ours: bytes, agreed: bytes) -> bytes | None:
        """Return what to publish of a ref that has changed here, and is deleted on the remote. None parks ours."""
        return None

    def review(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        """Return the pull as it is to be applied, or refuse it. A subclass has the last word here."""
        return plan

    def notice(self, names: Collection[str]) -> None:
        """Take note that these refs have just appeared, changed or gone in the view. A subclass may index them."""

    def before_moving(self, new: Mapping[str, str | None]) -> None:
        """Take note that these refs are about to get these commits, or to go. A subclass may look at both sides."""

    def after_pull(self) -> None:
        """Do what a subclass must do under the lock, once a pull from a remote has been applied."""

    def announce_write(self) -> None:
        """Tell the clone's other processes to reload, after a write of refs that bypassed `_apply`."""
        self._mark = self._lock.renew_mark()

    def names(self, prefix: str) -> list[str]:
        """Return the refs under a prefix. This goes through all refs."""
        return [name for name in self.refs if name.startswith(prefix)]

    def read(self, name: str) -> bytes | None:
        """Return the payload of a ref, or None if there is no such ref."""
        return self.read_many([name]).get(name)

    def read_many(self, names: Collection[str]) -> dict[str, bytes]:
        """Return the payloads of the refs that exist. A ref that points at no document reads as empty."""
        payloads, unknown = {}, []
        for name in names:
            if name in self.refs:
                if (payload := self._payloads.get(self.refs[name])) is not None:
                    payloads[name] = payload
                else:
                    unknown.append(name)
        found = self.git.read_many([self.refs[name] for name in unknown])
        return payloads | {name: payload or b"" for name, payload in zip(unknown, found, strict=True)}

    def written_at(self, names: Collection[str]) -> dict[str, int]:
        """Return when each of these refs was last written, in epoch seconds by its writer's clock."""
        commits = {name: self.refs[name] for name in names if name in self.refs}
        times = {commit: known for commit in commits.values() if (known := self._commit_times.get(commit))}
        if unknown := {*commits.values()} - times.keys():
            times |= self.git.commit_times(unknown)
            self._commit_times.add(times)
        return {name: times[commit] for name, commit in commits.items() if commit in times}

    def reload(self) -> None:
        """List the local refs again."""
        self._load()

    @property
    def is_stale(self) -> bool:
        """Whether another of our processes has written in this clone since the view was made."""
        return self._lock.mark() != self._mark

    @property
    def pulled_at(self) -> float | None:
        """When any process of this clone last began a pull that worked."""
        return self._lock.pulled_at()

    def catch_up(self) -> bool:
        """Reload if another of our processes has written in this clone, and say whether one had."""
        behind = self.is_stale
        if behind:
            self.catch_ups += 1
            self._load()
        return behind

    @contextlib.contextmanager
    def locked(self, within: float | None = None) -> Iterator[None]:
        """Hold the clone's lock for the block, with a view that has all that other processes have written."""
        with self._lock.held(within):
            self.catch_up()
            yield

    def pull(self, max_age: float = 0) -> None:
        """Fetch, and bring the local refs into line with what came.

        Another process's pull is reused if it began at most `max_age` seconds ago, or while we waited for the lock.
        """
        if not self.remote:
            self._load()
            return
        asked = time.monotonic()
        with self._lock.held():
            if self._lock.pulled_since(asked - max_age):
                self._load()
            else:
                self.pull_with(self.review)

    def pull_with(self, review: Review) -> None:
        """Pull, and let `review` have the last word on what is applied."""
        if self.remote:
            with self._lock.held():
                began = time.monotonic()
                remote = self.fetch(self.remote)
                self.until_won(lambda: self._reconcile(remote, review))
                self.after_pull()
                self._lock.note_pull(began)

    def fetch(self, remote: Remote) -> Refs:
        """Fetch, renew the view of the local refs, and return the remote's."""
        remote.fetch(self.layout.shared, self.layout.fetched)
        return self._load(self.layout.fetched)

    def behind(self) -> bool:
        """Say whether a pull would bring anything. This is several times cheaper than a pull that brings nothing."""
        if not self.remote:
            return False
        self.catch_up()
        return self.remote.listing(self.layout.shared) != self._mirror

    def decide(self, decision: Callable[[], T], *, pull: bool = True) -> T:
        """Run `decision`, which reads and then writes, under the lock. It is run again whenever it loses a race."""
        with self._lock.held():
            if pull:
                self.pull()
            self.catch_up()
            return self.until_won(decision)

    def sync(self) -> None:
        """Pull, and publish what is only here."""
        self.decide(lambda: self.publish({}))

    def record(self, changes: Mapping[str, bytes], what: str | None = None) -> None:
        """Write in this clone only. The next `publish` takes it to the remote. For `what`, see `publish`."""
        new = self._store(changes)
        with landing.tracked(what, self.git.hurry):
            self._apply(new)

    def publish(
        self,
        changes: Changes,
        guards: Collection[str] = (),
        witnesses: Collection[str] = (),
        what: str | None = None,
        rider: Rider | None = None,
    ) -> None:
        """Land `changes`, and all that is unpublished, provided that `guards` have not moved either.

        `witnesses` are changes that nobody else could have made: they show whether a push landed when its
        reply was lost. Raises LostRace or RemoteError, with nothing changed. `what` names a person's change, so that
        they can be told what became of it if they interrupt the command. A `rider` goes along with this change.

        What is `held_back` does not go along with changes. A call with no changes tries it again, once that is due.
        """
        new = self._store(changes)
        rider = rider or (self.rider if what and new else None)
        riding = rider.updates() if rider else []
        if any(self._outdated.get((ref, old)) for ref, _, old in riding):
            riding = []  # Otherwise each try would take two pushes, and a change that has lost once would keep losing.
        with landing.tracked(what, self.git.hurry):
            self._land(new, guards, witnesses, riding)
            if rider:
                self.rider = None
                rider.landed(riding)

    def note_pushed(self, updates: Sequence[RefUpdate]) -> None:
        """Store in the clone what has gone to the remote as a rider of another namespace's push."""
        moves = {ref.removeprefix(self.layout.shared): (new, old) for ref, new, old in updates}
        with self.locked():
            if all(self.refs.get(name) == old for name, (_, old) in moves.items()):
                pushed = {name: new for name, (new, _) in moves.items()}
                self._apply(pushed, agreed=pushed)

    def _land(
        self, new: dict[str, str | None], guards: Collection[str], witnesses: Collection[str], riding: list[RefUpdate]
    ) -> None:
        if not self.remote:
            self._apply(new, guards=[name for name in guards if name not in new])
            return
        held_back = self.held_back
        due = [] if new else [folder for folder in held_back if not self._refused.wait(folder)]
        recorded = [name for name in self._unpublished if not held_back or folder_of(name) not in held_back]
        expected = {name: self._mirror.get(name) for name in (*new, *guards)}
        try:
            self._send(self.remote, new, recorded, guards, witnesses, riding)
        except LostRace:
            if new and self.holds_back and all(self._mirror.get(name) == old for name, old in expected.items()):
                # Only a recorded ref has lost. A busy one, such as a pool, would spoil every try and hide a refusal.
                with contextlib.suppress(RemoteError):
                    self._land({}, (), (), [])
            raise
        except RemoteError as failure:
            if not (failure.by_ref and recorded and self.holds_back):
                raise
            due += sorted({*map(folder_of, recorded)})
            if new:
                self._send_apart(self.remote, due)
                raise LostRace("the recorded refs had to be pushed apart first") from None
        if refusals := self._send_apart(self.remote, due):
            raise refusals[0]

    def _send_apart(self, remote: Remote, folders: Sequence[str]) -> list[RemoteError]:
        """Push each folder of recorded refs alone, and hold back those that are turned down. Returns the refusals."""
        refusals = []
        for folder in folders:
            began = time.monotonic()
            try:
                self._send(remote, {}, [name for name in self._unpublished if folder_of(name) == folder], (), (), [])
            except RemoteError as failure:
                if not failure.by_ref:
                    raise
                self._refused.add(folder, str(failure), began)
                refusals.append(failure)
        return refusals

    def _send(
        self,
        remote: Remote,
        new: dict[str, str | None],
        recorded: Collection[str],
        guards: Collection[str],
        witnesses: Collection[str],
        riding: list[RefUpdate],
    ) -> None:
        """Make one atomic push of new and recorded refs, and store it in the clone."""
        sent = {name: self.refs.get(name) for name in recorded} | new
        if not sent:
            return
        guarded = {name: self.refs[name] for name in guards if name in self.refs}
        moved = {name for name, oid in new.items() if oid != self._mirror.get(name)}
        if self._push(remote, guarded | sent, moved, {name: new[name] for name in witnesses}, riding):
            try:
                self._apply(new, agreed=sent)
            except GitError as error:
                self._mark = None
                self.warn(f"the remote has the change, but this clone could not store it yet: {error}")
        if len(sent) >= _PACK_FROM:
            self.git.pack_refs()

    def _push(
        self,
        remote: Remote,
        sent: Mapping[str, str | None],
        moved: set[str],
        proof: Mapping[str, str | None],
        riding: list[RefUpdate],
    ) -> bool:
        """Push, and after a failure pull to see if it landed. The same push is repeated while the remote is busy.

        That is safe even if an earlier try may still arrive, since the expected values let only one of them land.
        Returns True if git reported success, and False if it did not but a pull has brought the change back.
        If the push is turned down, `riding` is emptied and the push is made without those refs.
        """
        shared = self.layout.shared
        expected = {name: self._mirror.get(name) for name in sent}
        updates = [RefUpdate(shared + name, oid, expected[name]) for name, oid in sent.items()]
        was_jammed = any(map(self._jammed.get, sent))  # Each retry holds up this clone's other work.
        quick_pauses, busy_answers, may_arrive = [] if was_jammed else [0.5, 0.2, 0.05, 0.01], 0, False
        while True:
            try:
                unchanged = remote.push([*updates, *riding], self._mirror, shared)
            except RemoteError as failure:
                may_arrive = may_arrive or not failure.rejected
                busy_answers += failure.busy
                self._outdated.add({(ref, old): True for ref, _, old in riding if ref in failure.stale})
                again = failure.busy and remote.pause_while_busy(busy_answers)
                self._pull_after(failure, may_arrive=may_arrive)
                now = self._mirror.get
                if any(now(name) == oid for name, oid in proof.items()):
                    return False
                if may_arrive and all(now(name) == oid for name, oid in sent.items()):
                    return False
                if not (failure.rejected or failure.busy):
                    raise _unsure(failure) from None
                # Git checks an unchanged (guard) ref only as a push starts. So while an earlier try may still arrive,
                # a guard that has moved since does not prove that we lost.
                if any(now(name) != old for name, old in expected.items() if not may_arrive or old != sent[name]):
                    raise LostRace("another machine wrote first") from None
                if riding and failure.rejected and not failure.busy:
                    riding.clear()
                elif failure.contended and quick_pauses:
                    time.sleep(quick_pauses.pop())
                elif not again:
                    self._jammed.add(dict.fromkeys(sent, failure.contended))
                    raise (_unsure(failure) if may_arrive else failure) from None
                continue
            if moved and not may_arrive and all(shared + name in unchanged for name in moved):
                self.pull()  # Two machines that write the same bytes in the same second make the same commit.
                raise LostRace("another machine made the very same change first")
            if was_jammed:
                self._jammed.add(dict.fromkeys(sent, False))
            return True

    def _pull_after(self, failure: RemoteError, *, may_arrive: bool) -> None:
        """Pull to learn whether a push landed. If the pull fails too, raise an error that says what is known."""
        try:
            self.pull()
        except GitError as error:
            if may_arrive:
                raise _unsure(failure) from None
            locked = failure.ref_locked or error.ref_locked
            message = f"{failure}; and then {error}"
            raise RemoteError(message, rejected=True, passing=will_pass(error), ref_locked=locked) from None

    def until_won(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` while it loses races. It must take the lock itself."""
        for _ in range(_RACES):
            try:
                return attempt()
            except LostRace:
                time.sleep(random.uniform(0, 0.005))  # The view ages meanwhile, so a longer pause loses more races.
        raise OutRaced(
            f"gave up after losing {_RACES} races for {self.layout.shared}: others rewrite the same refs more often "
            "than this clone can fetch and push, so this change was not made"
        )

    def list_refs(self, *prefixes: str) -> dict[str, str]:
        """Return the refs from which the view is made. A subclass may have them from elsewhere."""
        return self.git.list_refs(*prefixes)

    def _load(self, *more: str) -> dict[str, str]:
        """Refresh the view. If `more` names an extra prefix, return the refs under that prefix."""
        mark, layout = self._lock.mark(), self.layout
        prefixes = (layout.shared, layout.mirror, layout.tombstones, *more)
        listed = self.list_refs(*prefixes, *filter(None, [layout.seals]))
        self._seals = {ref.rpartition("/")[2] for ref in listed if layout.seals and ref.startswith(layout.seals)}
        found = [{ref[len(p) :]: oid for ref, oid in listed.items() if ref.startswith(p)} for p in prefixes]
        changed = {name for name, _ in self.refs.items() ^ found[0].items()}
        self.refs, self._mirror, self._tombstones = found[:3]
        self.notice(changed)
        self._unpublished = unpublished(self.refs, self._mirror, self._tombstones)
        self._mark = mark
        return found[-1]

    def _reconcile(self, remote: Refs, review: Review) -> None:
        """Take what has changed on the remote, and merge or park what has changed on both sides."""
        plan = review(remote, reconcile(self.refs, self._mirror, remote, self._tombstones))
        new = {name: remote.get(name) for name in (*plan.take, *plan.conflicts)}
        parked = []
        for name in plan.conflicts:
            ours, theirs = self.read(name), self.git.read(remote[name]) if name in remote else None
            merged = theirs if ours == theirs else self.merge(name, ours, theirs) if ours and theirs else None
            if ours and name not in remote and name in self._mirror:
                merged = self.remainder(name, ours, self.git.read(self._mirror[name]) or b"")
            if merged is None:
                parked.append(RefUpdate(self.layout.parked + name, self.refs[name]))
            elif merged != theirs:
                new |= self._store({name: merged})
        agreed = {name: remote.get(name) for name, _ in remote.items() ^ self._mirror.items()}
        # Deletions come first: git cannot replace the ref `a/b` with `a` in one transaction.
        gone = {name: None for name in plan.take if name not in remote}
        self._apply(gone, agreed=gone)
        self._apply(_without(new, gone), agreed=_without(agreed, gone), first=parked)
        if len(agreed) >= _PACK_FROM:
            self.git.pack_refs()
        for update in parked:
            name = update.ref.removeprefix(self.layout.parked)
            self.warn(
                f"{self.layout.shared}{name} changed both here and on the remote. The remote's version "
                f"stands; to see ours: git -C {self.git.directory} show {update.ref}:data"
            )

    def _store(self, changes: Changes) -> dict[str, str | None]:
        """Store the payloads as objects, and return the commit id that each ref is to have."""
        payloads = {name: payload for name, payload in changes.items() if isinstance(payload, bytes)}
        oids = dict(zip(payloads, self.git.store(list(payloads.values())), strict=True)) if payloads else {}
        if payloads:
            self._payloads.add({oids[name]: payload for name, payload in payloads.items()})
        oids |= {name: commit for name, commit in changes.items() if isinstance(commit, str)}
        return {name: oids.get(name) for name in changes if name in oids or name in self.refs}

    def _apply(
        self,
        new: Mapping[str, str | None],
        *,
        agreed: Mapping[str, str | None] = {},
        guards: Collection[str] = (),
        first: Sequence[RefUpdate] = (),
    ) -> None:
        """Move local refs in one transaction. The mirror comes last, so that a crash never leaves it ahead."""
        if not (new or agreed):
            return
        layout, old = self.layout, self.refs.get
        buried = [name for name in agreed if name in self._tombstones]
        updates = [
            *first,
            *(RefUpdate(layout.shared + name, old(name), old(name)) for name in guards),
            *(RefUpdate(layout.shared + name, oid, old(name)) for name, oid in new.items()),
            *(RefUpdate(layout.mirror + name, oid) for name, oid in agreed.items()),
            *(RefUpdate(layout.tombstones + name, None) for name in buried),
        ]
        self.before_moving(new)
        self._lock.renew_mark()  # Renewed before the write in case we die, and after it for readers in between.
        try:
            self.git.update_refs(updates)
        except LostRace:
            self._load()
            raise
        self._mark = self._lock.renew_mark()
        self.transactions += 1
        for view, changes in ((self.refs, new), (self._mirror, agreed), (self._tombstones, dict.fromkeys(buried))):
            for name, oid in changes.items():
                if oid:
                    view[name] = oid
                else:
                    view.pop(name, None)
        for name in (*new, *agreed):
            differs = name in self.refs and self.refs[name] != self._mirror.get(name)
            (self._unpublished.add if differs else self._unpublished.discard)(name)
        self.notice(new)


def _without(refs: Mapping[str, str | None], names: Collection[str]) -> dict[str, str | None]:
    return {name: oid for name, oid in refs.items() if name not in names}


def _unsure(failure: RemoteError) -> RemoteError:
    return RemoteError(f"{failure} (if the push did arrive, the next sync will show it)")
