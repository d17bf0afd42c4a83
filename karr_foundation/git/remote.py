"""Fetches from `origin`, and pushes to it atomically, with a compare-and-swap on each ref."""

import collections
import itertools
import math
import os
import re
import signal
import time
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence

from ..documents import durations
from ..errors import KarrError, NotServed, RemoteError
from . import backoff
from .process import Finished, complaint, met_lock_file
from .refless import without_refs
from .repository import Git, RefUpdate

BULK = 200  # Git matches each refspec against each ref, so this many refs under one prefix are pushed as a glob.

_NAME = "karr-chain-origin"
_STAGING = "refs/karr-local/push/"
_FETCH = (
    "fetch --quiet --prune --no-prune-tags --no-tags --no-write-fetch-head --no-recurse-submodules "
    "--no-auto-gc --no-write-commit-graph --no-show-forced-updates"
)
_PUSH = (
    "push --porcelain --atomic --no-verify --no-follow-tags --recurse-submodules=no --no-signed "
    "--no-force-if-includes --no-thin"
)
# During a push, git treats the remote's own objects as an alternate store, and so reads all its refs once more.
_LOCAL_RECEIVER = "git -c core.alternateRefsCommand=true receive-pack"
_UNREACHABLE = re.compile("Could not read from remote|unable to access|Authentication|could not read|not found")
_NOT_SERVED = re.compile("not our ref|unadvertised object|couldn't find remote ref|want [0-9a-f]+ not valid")


def transport_timeout() -> float:
    """Return the seconds that one fetch or push may take."""
    text = os.environ.get("KARR_TRANSPORT_TIMEOUT") or "120"
    if (seconds := durations.seconds(text)) is None:
        raise KarrError(f"KARR_TRANSPORT_TIMEOUT is {text!r}, but must be a number of {durations.HOW_TO_WRITE}")
    return seconds or math.inf


def folder_of(ref: str) -> str:
    """Return a ref's name up to and including its last slash."""
    return ref[: ref.rfind("/") + 1]


class Remote:
    """Talks to `origin` under a private name, so that none of its push URLs, refspecs or mirroring apply."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._url = git.config["remote.origin.url"]
        self._settings = {
            f"remote.{_NAME}.url": self._url,
            "advice.fetchShowForcedUpdates": "false",
            "fetch.negotiationAlgorithm": "noop",  # Documents have no history to negotiate about.
            # These four turn off work in a push that pays off only on source trees.
            "core.abbrev": "no",
            "pack.threads": "1",
            "pack.useSparse": "false",
            "pack.window": "0",
            "push.negotiate": "false",
            "push.pushOption": "",
        }
        may_be_redirected = any(key.startswith("url.") for key in git.config)  # A server may allow no other command.
        if os.path.isabs(self._url) and not may_be_redirected:
            self._settings[f"remote.{_NAME}.receivepack"] = _LOCAL_RECEIVER
        for key in ("uploadpack", "receivepack", "proxy", "proxyauthmethod"):
            if f"remote.origin.{key}" in git.config:
                self._settings[f"remote.{_NAME}.{key}"] = git.config[f"remote.origin.{key}"]

    @classmethod
    def of(cls, git: Git) -> "Remote | None":
        """Return the remote of a repository, or None if it has no `origin`."""
        return cls(git) if git.config.get("remote.origin.url") else None

    @property
    def url(self) -> str:
        """The URL without any password, for messages."""
        return self._redacted(self._url)

    def fetch(self, source: str, destination: str, *, without: str | None = None, having: str | None = None) -> None:
        """Make our refs under `destination` a copy of the remote's under `source`, but for those under `without`.

        For refs with a history, `having` is a prefix of local refs whose commits the remote need not send again.
        """
        refspecs = [f"+{source}*:{destination}*", *([f"^{without}*"] if without else [])]
        quick_pauses = [0.3, 0.05]  # There may be a lock file here, or a repack on either side.
        while (done := self._fetch(refspecs, [f"{having}*"] if having else [])).code:
            lasts = done.timed_out or _is_busy(done) or _is_refused(done) or _UNREACHABLE.search(done.err)
            if lasts or not (quick_pauses and self._git.patience.sleep(quick_pauses.pop())):
                raise self._fetch_error(done)

    def fetch_branches(self, prefix: str, destination: str) -> None:
        """Fetch the branches under `prefix`, and the default one, if any, as HEAD, to our refs under `destination`."""

        def fetch_as_head(ref: str) -> Finished:
            arguments = [*_FETCH.split(), _NAME, f"+{ref}:{destination}HEAD"]
            return self._read(arguments, {"fetch.negotiationAlgorithm": "consecutive"})

        self.fetch(f"refs/heads/{prefix}", destination + prefix, having="refs/")
        if not (done := fetch_as_head("HEAD")).code:
            return
        if done.timed_out:
            raise self._fetch_error(done)
        if not (name := self.default_branch(but=prefix)):
            self._git.update_refs([RefUpdate(f"{destination}HEAD", None)])
        elif (done := fetch_as_head(f"refs/heads/{name}")).code:
            raise self._fetch_error(done)

    def default_branch(self, *, but: str) -> str | None:
        """Name the branch that HEAD stands for there; or if that does not exist, the only one outside a prefix."""
        if (done := self._read(["ls-remote", "--symref", _NAME, "HEAD", "refs/heads/*"])).code:
            raise self._fetch_error(done)
        if named := re.search(r"(?m)^ref: refs/heads/(.*)\tHEAD$", done.out.decode(errors="replace")):
            return named[1]
        others = [name for name in _listed(done, "refs/heads/") if not name.startswith(but)]
        return others[0] if len(others) == 1 else None

    def fetch_objects(self, wanted: Sequence[str], having: Iterable[str]) -> None:
        """Fetch objects by id or by the names of their refs, and write no ref. Raises NotServed if one is not sent.

        `having` are commits that we have with all that they lead to, and that the remote need not send again.
        """
        if not (done := self._fetch(wanted, having)).code:
            return
        if done.timed_out or not (said := _NOT_SERVED.search(done.err)):
            raise self._fetch_error(done)
        # Under protocol 0, a host may say "not our ref" of an object that it has.
        raise NotServed(str(self._fetch_error(done)), is_absent=said[0] == "not our ref" and self.protocol() == 2)

    def push_bulk(self, updates: Sequence[RefUpdate]) -> None:
        """Move every ref from `old` to `new`, or none, with the compression that large objects need.

        While the remote is busy the push is repeated. That is safe, since the expected values let only one try land.
        """
        for failures in itertools.count(1):
            try:
                self._push(_explicit(updates))
                return
            except RemoteError as error:
                if not (error.busy and self.pause_while_busy(failures)):
                    raise

    def pause_while_busy(self, failures: int) -> bool:
        """Pause after that many busy answers to one request, and say whether to try it again."""
        return failures <= backoff.BUSY_RETRIES and self._git.patience.sleep(backoff.busy_pause(failures))

    def push_branch(self, commit: str, branch: str) -> None:
        """Move a branch forward to a commit. Nothing on the remote is ever overwritten."""
        self._push([_NAME, f"{commit}:refs/heads/{branch}"], {"pack.window": "10"})

    def delete_branch(self, commit: str, branch: str) -> None:
        """Delete a branch if it is still at that commit."""
        self._push(_explicit([RefUpdate(f"refs/heads/{branch}", None, commit)]))

    def listing(self, prefix: str) -> dict[str, str] | None:
        """Return the remote's refs under `prefix`, by the rest of their names, or None if it cannot be asked."""
        done = self._run(["ls-remote", _NAME, f"{prefix}*"])
        if done.timed_out:
            raise self._fetch_error(done)
        return None if done.code else _listed(done, prefix)

    def refs_under(self, prefix: str) -> dict[str, str]:
        """Return what `listing` does, but try again while the remote is busy, and raise if it cannot be asked."""
        if (done := self._read(["ls-remote", _NAME, f"{prefix}*"])).code:
            raise self._fetch_error(done)
        return _listed(done, prefix)

    def protocol(self) -> int:
        """Return the version of git's protocol that a fetch speaks. Before 2, it lists every ref of the remote."""
        return int(version[1]) if (version := re.search(r"(?m) packet: .*< version ([12])$", self._greeting())) else 0

    def offers_objects_by_id(self) -> bool:
        """Say whether the remote lets us ask for an object that no ref points at. Under protocol 2 it always does."""
        return bool(re.search(r"(?m) packet: .*(< version 2$| allow-reachable-sha1-in-want)", self._greeting()))

    def _greeting(self) -> str:
        done = self._run(["ls-remote", "--heads", _NAME], variables={"GIT_TRACE_PACKET": "2"})
        if done.code:
            raise self._fetch_error(done._replace(err=re.sub(r"(?m)^.* packet: .*\n", "", done.err)))
        return done.err

    def push(self, updates: Sequence[RefUpdate], known: Mapping[str, str], prefix: str) -> set[str]:
        """Move every ref from `old` to `new`, or none. `known` is the remote's `prefix` as we last saw it.

        Returns the refs that were at `new` already. Git does not check their expected values.
        """
        sizes = collections.Counter(folder_of(update.ref) for update in updates)
        folders = tuple(folder for folder, size in sizes.items() if size >= BULK)
        if not folders:
            settings = {"pack.compression": "0"}  # Such a push is usually a few kilobytes.
            if len(known) < BULK:
                return self._push(_explicit(updates), settings)
            with without_refs(self._git) as variables:
                return self._push(_explicit(updates), settings, variables)
        before = {prefix + name: oid for name, oid in known.items()}
        # A hub and a board in one repository have separate locks, so each needs its own staging prefix.
        return self._push_globs(updates, before, folders, _STAGING + prefix.removeprefix("refs/"))

    def probe(self, ref: str) -> None:
        """Create, replace, read back and delete a ref, which takes every right that the hub needs. Raises if not."""
        first, second = self._git.store([b"probe\n", b"probe, replaced\n"])
        self._probe_step("create a ref", RefUpdate(ref, first, None))
        present = first
        try:
            self._probe_step("replace a ref, which needs the right to force-push", RefUpdate(ref, second, first))
            present = second
            if (listed := self.listing(ref)) != {"": second}:
                why = "cannot be listed" if listed is None else "hides the refs that we push (hideRefs?)"
                raise RemoteError(f"{self.url} {why}, so no machine would see a claim")
        except RemoteError as failure:
            try:
                self._probe_step("delete a ref", RefUpdate(ref, None, present))
            except RemoteError:
                raise RemoteError(f"{failure}. The probe {ref} is left there; it does no harm") from None
            raise
        self._probe_step(f"delete a ref, and {ref} is left there", RefUpdate(ref, None, present))

    def _probe_step(self, what: str, update: RefUpdate) -> None:
        try:
            self._push(_explicit([update]))
        except RemoteError as error:
            raise RemoteError(f"could not {what}: {error}") from None

    def _push_globs(
        self, updates: Sequence[RefUpdate], before: Mapping[str, str], folders: tuple[str, ...], staging: str
    ) -> set[str]:
        """Push by glob. The old and new refs are staged locally; --force-with-lease expects the old values."""
        self._unstage(staging)
        private = os.urandom(4).hex()
        old, new = f"{staging}old/{private}/", f"{staging}new/{private}/"
        after: dict[str, str | None] = {**before, **{update.ref: update.new for update in updates}}
        staged = [
            RefUpdate(stage + ref, oid)
            for stage, refs in ((old, before), (new, after))
            for ref, oid in refs.items()
            if oid and ref.startswith(folders)
        ]
        outer = [folder for folder in folders if not any(folder != f and folder.startswith(f) for f in folders)]
        try:
            self._git.update_refs(staged)
            arguments = _explicit([update for update in updates if not update.ref.startswith(folders)])
            globs = [f"{new}{folder}*:{folder}*" for folder in outer]
            tracking = {f"remote.{_NAME}.fetch": f"refs/*:{old}refs/*"}
            return self._push(["--prune", "--force-with-lease", *arguments, *globs], tracking)
        finally:
            self._unstage(staging)

    def _unstage(self, staging: str) -> None:
        # Delete the expected values first. Otherwise a push that outlived our process could prune the unstaged refs.
        for stage in ("old/", "new/"):
            self._git.update_refs([RefUpdate(ref, None) for ref in self._git.list_refs(staging + stage)])

    def _push(
        self, arguments: Sequence[str], settings: Mapping[str, str] = {}, variables: Mapping[str, str] = {}
    ) -> set[str]:
        done = self._run([*_PUSH.split(), *arguments], settings, variables)
        lines = done.out.decode(errors="replace").split("\n")  # Each is: flag, tab, from:to, tab, summary.
        if not done.code:
            return {_pushed_ref(line) for line in lines if line.startswith("=\t")}
        if "does not support --atomic" in done.err:
            raise RemoteError(
                f"{self.url} does not take atomic pushes, which every claim needs", rejected=True, passing=False
            )
        verdicts = {line.split("\t")[-1] for line in lines if line.startswith("!") and "rejected]" in line}
        if done.timed_out or not verdicts:
            busy, denied = _is_busy(done), _is_refused(done)
            message = f"cannot push to {self.url}: {self._reason(done)}"
            raise RemoteError(message, rejected=denied, busy=busy, passing=not denied)
        said = ", ".join(sorted({verdict.partition("] ")[2] for verdict in verdicts}))
        transient = re.search("stale info|atomic transaction|failed to update|migrate|lock|reference", said)
        message = self._redacted(f"{self.url} refused the push {said}: {self._reason(done)}")
        contended, busy = bool(transient) and "hook declined" not in said, backoff.is_busy(said)
        raise RemoteError(
            message,
            rejected=True,
            contended=contended,
            busy=busy,
            passing=busy,
            by_ref=not busy,
            stale={_pushed_ref(line) for line in lines if line.endswith("\t[rejected] (stale info)")},
            ref_locked=met_lock_file(said + done.err),
        )

    def _fetch(self, refspecs: Sequence[str], having: Iterable[str]) -> Finished:
        """Run a fetch. It negotiates only from the commits, or the globs of refs, in `having`."""
        tips = [f"--negotiation-tip={tip}" for tip in having]
        settings = {"fetch.negotiationAlgorithm": "consecutive"} if tips else {}
        return self._read([*_FETCH.split(), *tips, _NAME, *refspecs], settings)

    def _read(self, arguments: Sequence[str], settings: Mapping[str, str] = {}) -> Finished:
        """Run a command that changes nothing on the remote, and repeat it while the remote is busy."""
        failures = itertools.count(1)
        while _is_busy(done := self._run(arguments, settings)) and self.pause_while_busy(next(failures)):
            pass
        return done

    def _run(
        self, arguments: Sequence[str], settings: Mapping[str, str] = {}, variables: Mapping[str, str] = {}
    ) -> Finished:
        limit = time.monotonic() + transport_timeout()
        return self._git.launcher.run(
            *arguments,
            settings={**self._settings, **settings},
            variables=variables,
            in_time=lambda: self._git.keeps_waiting(limit),
            meanwhile=self._git.use_the_wait,
        )

    def _fetch_error(self, done: Finished) -> RemoteError:
        return RemoteError(f"cannot fetch from {self.url}: {self._reason(done)}", passing=not _is_refused(done))

    def _reason(self, done: Finished) -> str:
        if done.timed_out and not self._git.keeps_waiting(math.inf):
            return "no answer before this process had to stop"
        if done.timed_out:
            return f"no answer in time (KARR_TRANSPORT_TIMEOUT is {transport_timeout():g} s)"
        if done.code < 0 and not done.err.strip():
            return f"git was ended by a signal ({signal.strsignal(-done.code)})"
        return complaint(self._redacted(done.err))

    def _redacted(self, text: str) -> str:
        if secret := re.match(r"[^/]+://[^/:]*:(.+)@", self._url):
            for spelling in (secret[1], urllib.parse.unquote(secret[1])):  # Git decodes it for ssh.
                text = text.replace(f"{spelling}@", "***@")
        return re.sub(r"(https?://)[^/\s]+@", r"\1***@", text)


def _listed(done: Finished, prefix: str) -> dict[str, str]:
    pairs = (line.split("\t") for line in done.out.decode(errors="replace").split("\n")[:-1])
    return {ref.removeprefix(prefix): oid for oid, ref in pairs if ref.startswith(prefix)}


def _pushed_ref(line: str) -> str:
    """Return the remote's ref that a line of `git push --porcelain` is about."""
    return line.split("\t")[1].partition(":")[2]


def _is_busy(done: Finished) -> bool:
    return bool(done.code) and not done.timed_out and backoff.is_busy(done.err)


def _is_refused(done: Finished) -> bool:
    return not done.timed_out and backoff.is_refusal(done.err)


def _explicit(updates: Sequence[RefUpdate]) -> list[str]:
    """Return the arguments of a push that names each ref and its expected value."""
    # No `+` and no --force: either would override --force-with-lease.
    expected = [f"--force-with-lease={ref}:{old or ''}" for ref, _, old in updates]
    return [*expected, _NAME, *(f"{new or ''}:{ref}" for ref, new, _ in updates)]
