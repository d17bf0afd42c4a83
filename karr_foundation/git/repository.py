"""One git repository: its directory, its config, its refs and the documents behind them."""

import contextlib
import copy
import functools
import importlib
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import GitError, LostRace
from ..local import files
from .objects import Reader, Writer
from .process import Launcher, OpenGit, as_lines, complaint

ANY = "any"
_READ_SETTINGS = (
    r"^(user|karr|remote|includeif|url|credential)\."
    r"|^(core\.(sharedrepository|sshcommand)|extensions\.worktreeconfig|gc\.auto(packlimit)?)$"
)


class NotARepository(GitError):
    """A directory lies in no git repository."""


class Patience:
    """Limits how long anyone waits for the remote, or for another process, once the program is asked to stop."""

    def __init__(self, leader: "Patience | None" = None) -> None:
        """With a `leader`, waits time out in half the leader's time, so that a lock is freed for the leader."""
        self._leader = leader
        self._until = self._halfway = self._retry_until = math.inf

    def retry_for(self, seconds: float) -> None:
        """Allow no retry after that many seconds from now. A pause between tries also ends at that deadline."""
        self._retry_until = time.monotonic() + seconds

    def cut_to(self, seconds: float, after: float = 0) -> None:
        """End every wait within that many seconds, counted from `after` a delay. A signal handler may call this."""
        self._until = min(self._until, time.monotonic() + after + seconds)
        self._halfway = min(self._halfway, time.monotonic() + after + seconds / 2)

    def restore(self) -> None:
        self._until = self._halfway = math.inf

    def sleep(self, seconds: float) -> bool:
        """Sleep that long and return True, or return False as soon as patience runs out."""
        limit = time.monotonic() + seconds
        while self.lasts(min(limit, self._retry_until)):
            time.sleep(max(0, min(0.05, limit - time.monotonic())))
        return limit <= self._retry_until and self.lasts(math.inf)

    def lasts(self, limit: float) -> bool:
        """Say whether to go on with a wait whose own `limit` is that monotonic time."""
        return time.monotonic() < min(limit, self._until, self._leader._halfway if self._leader else math.inf)


class RefUpdate(NamedTuple):
    """One change to a ref. None stands for an absent ref, and ANY as `old` for no guard. `new == old` only verifies."""

    ref: str
    new: str | None
    old: str | None = ANY


class Git:
    """The repository that holds a directory. Hubs and boards do all their git work through one of these.

    Plumbing processes start on first use and stay open until `close`. Only one thread may use it; see `twin`.
    """

    _to_import: str | None = None

    def __init__(self, dir: str | os.PathLike[str] = ".", *, named: bool | None = None) -> None:
        """`named` says that the user chose `dir`, so it may be a bare repository. It defaults to `dir != "."`."""
        trusts_bare = os.fspath(dir) != "." if named is None else named
        start = Path(os.path.realpath(os.path.expanduser(dir)))
        if not start.is_dir():
            raise NotARepository(f"{start} is not a directory")
        question = (
            "--path-format=absolute --git-common-dir --git-dir --is-bare-repository --is-inside-work-tree "
            "--show-object-format --show-cdup"
        )
        found = Launcher(start, trusts_bare=trusts_bare).run("rev-parse", *question.split())
        if found.code and "not a git repository" in found.err:
            raise NotARepository(f"{start} is not in a git repository")
        if found.code:
            raise GitError(f"git cannot open {start}: {complaint(found.err)}")
        common, own, bare, inside, self.hash_name, up = [*os.fsdecode(found.out).split("\n"), ""][:6]
        self.has_work_tree = inside == "true"
        self.directory = Path(os.path.normpath(start / up) if self.has_work_tree else own)
        if not self.has_work_tree and bare == "false" and self.directory.name == ".git":
            self.has_work_tree, self.directory = True, self.directory.parent  # Receiving hooks start in .git.
        self.common_directory = Path(common)
        self.state_directory = self.clone_state = self.common_directory / "karr-chain"
        self.launcher = Launcher(self.directory, trusts_bare=trusts_bare or self.has_work_tree)
        self.patience = Patience()
        self._open_plumbing()

    def twin(self) -> "Git":
        """Return a Git on the same repository for another thread. On shutdown, the twin's waits time out first."""
        return self._copy(self.launcher, Patience(self.patience))

    def apart(self, folder: str) -> "Git":
        """Return a twin for refs that no remote backs up. Its writes are synced to disk.

        Its `state_directory` is that folder within `clone_state`, which keeps what the whole clone shares.
        """
        other = self._copy(self.launcher.with_settings("core.fsync=all"), Patience())
        other.state_directory = self.clone_state / folder
        return other

    def with_objects_in(self, folder: Path, settings: Sequence[str]) -> "Git":
        """Return a twin that stores and finds objects in another folder; see `SideStore`."""
        launcher = self.launcher.with_settings(*settings, GIT_OBJECT_DIRECTORY=str(folder))
        other = self._copy(launcher, Patience(self.patience))
        other.config = self.config  # The twin cannot read it while its folder is missing.
        return other

    def _copy(self, launcher: Launcher, patience: Patience) -> "Git":
        other = copy.copy(self)
        other.launcher, other.patience = launcher, patience
        other._open_plumbing()
        return other

    def _open_plumbing(self) -> None:
        self._reader = Reader(self.launcher)
        self._writer: Writer | None = None
        self._updates = OpenGit(self.launcher, "update-ref", "--stdin")

    def __enter__(self) -> "Git":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the plumbing processes. They start again on the next use."""
        self._reader.close()
        self._updates.close()
        if self._writer:
            self._writer.close()
            self._writer = None

    def hurry(self, seconds: float) -> None:
        """Stop waiting for the remote, or for another process, that many seconds from now."""
        self.patience.cut_to(seconds)

    def keeps_waiting(self, limit: float) -> bool:
        """Say whether to go on with a wait whose own `limit` is that monotonic time."""
        return self.patience.lasts(limit)

    @functools.cached_property
    def config(self) -> dict[str, str]:
        """The settings that we read, as they were when first asked for."""
        found = self.launcher.run("config", "-z", "--get-regexp", _READ_SETTINGS)
        if found.code > 1:
            raise GitError(f"cannot read the git config of {self.directory}: {complaint(found.err)}")
        settings: dict[str, str] = {}
        for entry in found.out.decode(errors="replace").split("\0")[:-1]:
            key, _, value = entry.partition("\n")
            if not (key.endswith(".url") and key in settings):  # Git fetches from the first URL.
                settings[key] = value
        return settings

    @property
    def person(self) -> str | None:
        """The user as `Name <email>`, or the half of that which is configured."""
        name, email = self.config.get("user.name"), self.config.get("user.email")
        return f"{name} <{email}>" if name and email else name or email or None

    @property
    def identity(self) -> str:
        """The author of our commits, as git spells one."""
        name, email = (re.sub(r"[<>\n]", "", self.config.get(f"user.{key}", "")).strip() for key in ("name", "email"))
        return f"{name or 'karr'} <{email or 'karr@localhost'}>"

    def make_state_directory(self) -> None:
        """Make the directory for this clone's own files, if need be, and share it as the repository is shared."""
        files.make_state_directory(self.clone_state, self.config.get("core.sharedrepository", ""))
        files.make_folder(self.state_directory)

    @contextlib.contextmanager
    def importing_meanwhile(self, module: str) -> Iterator[None]:
        """Import a module while the block waits for the remote, if it does. That hides a tenth of an idle tick."""
        self._to_import = module
        try:
            yield
        finally:
            self._to_import = None

    def use_the_wait(self) -> None:
        """Do what `importing_meanwhile` has asked for, and start the reader, which is needed next."""
        if module := self._to_import:
            importlib.import_module(module)
            with contextlib.suppress(GitError):  # The first read tries again.
                self._reader.start()

    def read(self, target: str) -> bytes | None:
        """Return the payload behind a commit id or ref name, or None if there is none."""
        return self._reader.read([target])[0]

    def read_many(self, targets: Sequence[str]) -> list[bytes | None]:
        """Do what `read` does for many targets, in few round trips."""
        return self._reader.read(targets)

    def store(self, payloads: Sequence[bytes]) -> list[str]:
        """Store each payload as a document, and return the ids of their commits."""
        return self.writer().write(payloads)

    def store_files(self, files: Mapping[str, bytes], parent: str | None) -> str:
        """Store several files as one commit, on `parent` if that is given, and return its id."""
        return self.writer().write_files(files, [parent] if parent else [])

    def store_holding(self, payload: bytes, commits: Sequence[str]) -> str:
        """Store a document whose commit has these as its parents, so that one ref keeps them all. Returns its id."""
        return self.writer().write_files({"data": payload}, commits)

    def size_beyond(self, commit: str, known: str | None) -> int:
        """Return about how many bytes a push of a commit takes, to a remote that has `known`."""
        excluded = ["--not", known] if known else []
        return int(self.launcher.output("rev-list", "--objects", "--disk-usage", commit, *excluded, "--"))

    def sync_folders_of(self, refs: Iterable[str]) -> None:
        """Make the last change of these refs outlast a power cut. Git syncs a ref's file, but not its renaming."""
        for folder in {"reftable", *map(os.path.dirname, refs)}:
            with contextlib.suppress(OSError):
                files.sync_to_disk(self.common_directory / folder)

    def read_file(self, commit: str, file: str) -> bytes | None:
        """Return one file of a commit that `store_files` has made, or None if there is none."""
        return self._reader.read([commit], file)[0]

    def ancestry(self, tip: str) -> list[str]:
        """Return the line of commits that ends in `tip`, oldest first."""
        found = self.launcher.run("rev-list", "--first-parent", "--reverse", tip, "--")
        if found.code:
            raise GitError(f"cannot list the commits before {tip} in {self.directory}: {complaint(found.err)}")
        return found.out.decode().split()

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Say whether this repository can show that one commit is the other, or in its history."""
        return self.launcher.run("merge-base", "--is-ancestor", older, newer).code == 0

    def commit_times(self, commits: Iterable[str]) -> dict[str, int]:
        """Return when each commit was made, by its writer's clock. The answer is empty if any of them is missing."""
        listed = self.launcher.run("rev-list", "--no-walk", "--timestamp", "--stdin", stdin=as_lines(commits))
        return {commit: int(seconds) for seconds, commit in map(str.split, listed.out.decode().splitlines())}

    def writer(self) -> Writer:
        """Return the plumbing that stores objects."""
        if not self._writer:
            self._writer = Writer(self.launcher, self.identity, self.hash_name)
        return self._writer

    def list_refs(self, *prefixes: str) -> dict[str, str]:
        """Return the commit id of each ref under these prefixes."""
        found = self.launcher.run("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        if found.code:
            raise GitError(f"cannot list the refs of {self.directory}: {complaint(found.err)}")
        words = found.out.split()
        refs = {ref.decode(errors="replace"): oid.decode() for ref, oid in zip(words[::2], words[1::2], strict=True)}
        # Skip names that are not UTF-8. We never write them, and a compare-and-swap on the garbled name would fail.
        return {ref: oid for ref, oid in refs.items() if "\ufffd" not in ref}

    def update_refs(self, updates: Sequence[RefUpdate]) -> None:
        """Apply all of the updates or none. Raises LostRace if a guard no longer holds."""
        if not updates:
            return
        request = "".join(["start\n", *map(_instruction, updates), "commit\n"]).encode()
        for tries_left in (2, 1, 0):
            try:
                self._updates.send(request)
                self._updates.line()
                self._updates.line()
                return
            except GitError:
                # Git exits 128 for a lost race, a lock file and a full disk alike; only the refs can tell.
                guarded = [update for update in updates if update.old != ANY]
                now = self.list_refs(*{"/".join(update.ref.split("/")[:2]) for update in updates})
                for update in guarded:
                    if now.get(update.ref) != update.old:
                        raise LostRace(f"{update.ref} was changed by someone else") from None
                if not tries_left:
                    raise

    def maintain(self) -> None:
        """Let git decide whether to pack. This is for programs that use the library; ticks go by `packing.py`."""
        self.launcher.run("maintenance", "run", "--auto", "--task=gc", "--quiet", settings={"gc.cruftPacks": "true"})

    def pack_refs(self) -> None:
        """Pack the refs, which makes them quicker to list. A failure does no harm, and is ignored."""
        self.launcher.run("pack-refs", "--all")


def _instruction(update: RefUpdate) -> str:
    """Spell an update for `git update-ref --stdin`."""
    ref, new, old = update
    guard = "" if old in (ANY, None) else f" {old}"
    if new == old:
        return f"verify {ref}{guard}\n"
    if new is None:
        return f"delete {ref}{guard}\n"
    return f"{'create' if old is None else 'update'} {ref} {new}{guard}\n"
