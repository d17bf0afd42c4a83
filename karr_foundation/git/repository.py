"""One git repository: its place, its config, its refs and the documents behind them."""

import functools
import math
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import GitError, LostRace
from .objects import Reader, Writer
from .process import Launcher, Session, gist

ANY = "any"


class NotARepository(GitError):
    pass


class RefUpdate(NamedTuple):
    """None stands for an absent ref, and ANY as `old` for no guard. `new == old` only verifies."""

    ref: str
    new: str | None
    old: str | None = ANY


class Git:
    """Plumbing processes start on first use and stay open until `close`. Not for use by several threads."""

    def __init__(self, dir: str | os.PathLike[str] = ".") -> None:
        start = Path(os.path.realpath(os.path.expanduser(dir)))
        if not start.is_dir():
            raise NotARepository(f"{start} is not a directory")
        self.launcher = Launcher(start)
        question = (
            "--path-format=absolute --git-common-dir --git-dir --is-bare-repository --is-inside-work-tree --show-cdup"
        )
        found = self.launcher.run("rev-parse", *question.split())
        if found.code and "not a git repository" in found.err:
            raise NotARepository(f"{start} is not in a git repository")
        if found.code:
            raise GitError(f"git cannot open {start}: {gist(found.err)}")
        common, own, bare, inside, up = [*os.fsdecode(found.out).split("\n"), ""][:5]
        self.has_work_tree = inside == "true"
        self.directory = Path(os.path.normpath(start / up) if self.has_work_tree else own)
        if not self.has_work_tree and bare == "false" and self.directory.name == ".git":
            self.has_work_tree, self.directory = True, self.directory.parent  # Receiving hooks start in .git.
        self.common_directory = Path(common)
        self.state_directory = self.common_directory / "karr-chain"
        self.give_up_at = math.inf
        self.meanwhile: Callable[[], object] = lambda: None
        """Called now and then during a long wait. It must not use this object."""
        self.launcher.directory = self.directory
        self._reader = Reader(self.launcher)
        self._writer: Writer | None = None
        self._updates = Session(self.launcher, "update-ref", "--stdin")
        self.sessions = [self._updates]
        """They are closed along with this object."""

    def __enter__(self) -> "Git":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()
        for session in self.sessions:
            session.close()
        if self._writer:
            self._writer.close()
            self._writer = None

    def hurry(self, seconds: float) -> None:
        """Stop waiting for the remote, or for another process, that many seconds from now."""
        self.give_up_at = min(self.give_up_at, time.monotonic() + seconds)

    def keeps_waiting(self, limit: float) -> bool:
        self.meanwhile()
        return time.monotonic() < min(limit, self.give_up_at)

    @functools.cached_property
    def config(self) -> dict[str, str]:
        found = self.launcher.run("config", "-z", "--get-regexp", r"^(user|karr|remote)\.")
        if found.code > 1:
            raise GitError(f"cannot read the git config of {self.directory}: {gist(found.err)}")
        settings: dict[str, str] = {}
        for entry in found.out.decode(errors="replace").split("\0")[:-1]:
            key, _, value = entry.partition("\n")
            if not (key.endswith(".url") and key in settings):  # Git fetches from the first URL.
                settings[key] = value
        return settings

    @property
    def person(self) -> str | None:
        """`Name <email>`, or the half that is configured."""
        name, email = self.config.get("user.name"), self.config.get("user.email")
        return f"{name} <{email}>" if name and email else name or email or None

    def read(self, target: str) -> bytes | None:
        return self._reader.read([target])[0]

    def read_many(self, targets: Sequence[str]) -> list[bytes | None]:
        return self._reader.read(targets)

    def store(self, payloads: Sequence[bytes]) -> list[str]:
        if not self._writer:
            name, email = (re.sub(r"[<>\n]", "", self.config.get(f"user.{k}", "")).strip() for k in ("name", "email"))
            self._writer = Writer(self.launcher, f"{name or 'karr'} <{email or 'karr@localhost'}>")
        return self._writer.write(payloads)

    def list_refs(self, *prefixes: str) -> dict[str, str]:
        found = self.launcher.run("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        if found.code:
            raise GitError(f"cannot list the refs of {self.directory}: {gist(found.err)}")
        words = found.out.split()
        refs = {ref.decode(errors="replace"): oid.decode() for ref, oid in zip(words[::2], words[1::2], strict=True)}
        # A name that is not UTF-8 is none of ours, and a lease on its misspelling could never hold.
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

    def pack_refs(self) -> None:
        """Best effort."""
        self.launcher.run("pack-refs", "--all")

    def maintain(self) -> None:
        """Let git decide whether to pack. A cruft pack keeps replaced documents from piling up loose."""
        # Not plain `gc`: it ignores the lock of git's automatic repack, and the two together can lose objects.
        self.launcher.run("maintenance", "run", "--auto", "--task=gc", "--quiet", settings={"gc.cruftPacks": "true"})


def _instruction(update: RefUpdate) -> str:
    ref, new, old = update
    guard = "" if old in (ANY, None) else f" {old}"
    if new == old:
        return f"verify {ref}{guard}\n"
    if new is None:
        return f"delete {ref}{guard}\n"
    return f"{'create' if old is None else 'update'} {ref} {new}{guard}\n"
