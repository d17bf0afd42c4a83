"""The only module that starts git."""

import contextlib
import copy
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import sh

from ..errors import GitError

# Git sets these for hooks and aliases. They would point us, and a step, at the wrong repository.
REPOSITORY_VARIABLES = frozenset(
    "GIT_" + name
    for name in (
        "ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR CONFIG DIR GRAFT_FILE IMPLICIT_WORK_TREE INDEX_FILE "
        "INTERNAL_SUPER_PREFIX NAMESPACE OBJECT_DIRECTORY PREFIX QUARANTINE_PATH REPLACE_REF_BASE "
        "SHALLOW_FILE WORK_TREE"
    ).split()
)
# A hub may be someone's project clone: its hooks and reflogs stay out of our writes.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    *(f"hook.{event}.enabled=false" for event in ("reference-transaction", "pre-auto-gc", "pre-push")),
    "core.logAllRefUpdates=false",
    "core.warnAmbiguousRefs=false",  # Or git looks for six refs by the name of each commit id that it is given.
    "core.createObject=rename",  # The default takes a link and an unlink for each object.
    "core.filesRefLockTimeout=500",
    "reftable.lockTimeout=500",
)
_ANY_EXIT = list(range(-64, 256))
_OPEN_FOR = 600
_awaited: set[int] = set()


class Finished(NamedTuple):
    """The result of a git process."""

    code: int
    out: bytes
    err: str
    timed_out: bool = False


class Launcher:
    """Starts git in one directory, with an environment and settings that keep the user's own out of our work."""

    def __init__(self, directory: Path, *, trusts_bare: bool = False) -> None:
        """`trusts_bare` says that the user has named this directory, so it may be a bare repository."""
        self.directory = directory
        self._settings = (*_SETTINGS, "safe.bareRepository=all") if trusts_bare else _SETTINGS
        self._environment = {k: v for k, v in os.environ.items() if k not in REPOSITORY_VARIABLES}
        self._environment.update(LC_ALL="C", GIT_TERMINAL_PROMPT="0", GIT_NO_REPLACE_OBJECTS="1")
        # Without this, glibc returns zlib's buffers to the kernel after each object: a third of a write's time.
        self._environment.setdefault("MALLOC_TOP_PAD_", "1048576")
        try:
            self._git = sh.Command("git")
        except sh.CommandNotFound:
            raise GitError("git is not on PATH") from None

    def with_settings(self, *settings: str, **variables: str) -> "Launcher":
        """Return a launcher that gives git further settings as `NAME=VALUE`, and further environment variables."""
        other = copy.copy(self)
        other._settings, other._environment = (*self._settings, *settings), self._environment | variables
        return other

    def start(
        self,
        arguments: Sequence[str],
        streams: tuple[Any, Any, Any],
        settings: Mapping[str, str] = {},
        keep: Sequence[int] = (),
        variables: Mapping[str, str] = {},
    ) -> Any:
        """Start git in the background, in a new process session, so it cannot prompt and Ctrl-C cannot reach it."""
        environment = {**self._environment, **variables}
        # Settings travel in the environment because one of them may be a URL with a password.
        for number, (key, value) in enumerate(settings.items(), int(environment.get("GIT_CONFIG_COUNT") or 0)):
            environment[f"GIT_CONFIG_KEY_{number}"] = key
            environment[f"GIT_CONFIG_VALUE_{number}"] = value
            environment["GIT_CONFIG_COUNT"] = str(number + 1)
        try:
            return self._git(
                *(word for setting in self._settings for word in ("-c", setting)),
                *arguments,
                _in=streams[0],
                _out=streams[1],
                _err=streams[2],
                _cwd=str(self.directory),
                _env=environment,
                _encoding="utf-8",
                _pass_fds=set(keep),
                _bg=True,
                _bg_exc=False,
                _new_session=True,
                _ok_code=_ANY_EXIT,
                _return_cmd=True,
                _tty_out=False,
            )
        except sh.ForkException as error:
            raise GitError(f"cannot start git in {self.directory}: {str(error).strip().splitlines()[-1]}") from None
        except RuntimeError as error:  # sh could not start a thread.
            raise GitError(f"cannot start git in {self.directory}: {error}") from None

    def run(
        self,
        *arguments: str,
        stdin: bytes | Iterable[bytes] = b"",
        settings: Mapping[str, str] = {},
        variables: Mapping[str, str] = {},
        in_time: Callable[[], bool] | None = None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Finished:
        """Run git to its end, or until `in_time` turns false. `meanwhile` is called once git has started.

        The streams are temporary files, since a detached `gc` or a shared ssh connection would hold pipes open.
        """
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.writelines([stdin] if isinstance(stdin, bytes) else stdin)
            given.seek(0)
            command = self.start(arguments, (given, out, err), settings, variables=variables)
            with _awaiting(command.pid), _time_limit(command.pid, in_time) as timed_out:
                meanwhile()
                code = command.exit_code
            out.seek(0)
            said = (self.full_disks() if code else "") + _text(err)
            return Finished(code, out.read(), said, timed_out.is_set() and code != 0)

    def output(self, *arguments: str, stdin: bytes = b"", settings: Mapping[str, str] = {}) -> bytes:
        """Run git to its end, and return what it printed. Raises GitError if it fails."""
        done = self.run(*arguments, stdin=stdin, settings=settings)
        if done.code:
            command = next(word for word in arguments if not word.startswith("-"))
            raise GitError(f"git {command} failed in {self.directory}: {complaint(done.err)}")
        return done.out

    def full_disks(self) -> str:
        """Return a line for each of our directories whose disk is full, since git often fails to report that."""
        lines = ""
        for directory in (self.directory, tempfile.gettempdir()):
            with contextlib.suppress(OSError):
                space = os.statvfs(directory)
                if space.f_blocks and not space.f_bavail:
                    lines += f"no space is left in {directory}\n"
        return lines


class OpenGit:
    """A plumbing process that stays open and answers requests. It is started again after it has died.

    It is also replaced after some minutes. Git never lets go of a pack that a gc has deleted: the disk space would
    stay taken, and an object that is only in that pack would count as stored.
    """

    def __init__(self, launcher: Launcher, *arguments: str, keep: Sequence[int] = ()) -> None:
        self._launcher = launcher
        self._arguments = arguments
        self._keep = keep
        self._command: Any = None
        self._started = 0.0

    def send(self, request: bytes) -> None:
        """Write a request, after starting the process if need be. The last reply must have been read."""
        if self._command is None or abs(time.time() - self._started) > _OPEN_FOR:
            self.close()
            self._start()
            self._started = time.time()
        try:
            self._requests.write(request)
            self._requests.flush()
        except BrokenPipeError:
            raise self._died() from None

    def line(self) -> str:
        """Read one line of the reply."""
        reply = self._replies.readline()
        if not reply.endswith(b"\n"):
            raise self._died()
        return reply[:-1].decode(errors="replace")

    def read(self, size: int) -> bytes:
        """Read exactly that many bytes of the reply."""
        reply = self._replies.read(size)
        if len(reply) < size:
            raise self._died()
        return reply

    def close(self) -> str:
        """End the process and return what it said on standard error."""
        if self._command is None:
            return ""
        command, self._command = self._command, None
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()
        command.wait()
        with self._errors:
            return _text(self._errors)

    def _start(self) -> None:
        # Bare pipes: sh's queue and callback would add two thread switches to every request.
        their_input, requests = os.pipe()
        replies, their_output = os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            streams = their_input, their_output, self._errors
            self._command = self._launcher.start(self._arguments, streams, keep=self._keep)
        finally:
            os.close(their_input)
            os.close(their_output)

    def _died(self) -> GitError:
        said = self._launcher.full_disks() + self.close()
        message = f"git {self._arguments[0]} failed in {self._launcher.directory}: {complaint(said)}"
        return GitError(message, ref_locked=met_lock_file(said))


@contextlib.contextmanager
def _awaiting(group: int) -> Iterator[None]:
    """Note that we wait for a process group, and end it if an exception ends the wait."""
    _awaited.add(group)
    try:
        yield
    except BaseException:
        _signal_group(group, signal.SIGTERM)
        raise
    finally:
        _awaited.discard(group)


@contextlib.contextmanager
def _time_limit(group: int, in_time: Callable[[], bool] | None) -> Iterator[threading.Event]:
    """End a process group once `in_time` turns false, and set the event to say so.

    The `_timeout` of sh would end only git, and leave its ssh or HTTP helper running.
    """
    timed_out, over = threading.Event(), threading.Event()
    if in_time is None:
        yield timed_out
        return

    def watch() -> None:
        while not over.wait(0.1):
            if not in_time():
                timed_out.set()
                _signal_group(group, signal.SIGTERM)  # Git removes its lock files on TERM.
                over.wait(1)
                _signal_group(group, signal.SIGKILL)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield timed_out
    finally:
        over.set()
        watcher.join()


def end_awaited() -> None:
    """End the git commands that we wait for, which would outlive a sudden exit. `OpenGit` processes end on EOF."""
    for group in list(_awaited):
        _signal_group(group, signal.SIGTERM)


def as_lines(words: Iterable[str]) -> bytes:
    """Spell ids or revisions for git's standard input, one on each line."""
    return "".join(f"{word}\n" for word in words).encode()


def revision_range(known: Iterable[str], tips: Iterable[str]) -> bytes:
    """Spell, for `--stdin`, the commits that lead to `tips` and to none of the `known`."""
    return as_lines([*tips, *(f"^{commit}" for commit in known)])


def complaint(stderr: str) -> str:
    """Put what git said on one line, without its general advice."""
    stderr = stderr.partition("Another git process seems")[0].partition("Please make sure you have")[0]
    # Git names the lock file of a loose ref, but not reftable's.
    stderr = stderr.replace("cannot lock references", "cannot lock references (is reftable/tables.list.lock stale?)")
    lines = (line.strip().removeprefix("fatal: ").removeprefix("error: ") for line in stderr.splitlines())
    noise = ("hint:", "failed to push some refs", "remote: Another git")
    kept = [line for line in dict.fromkeys(lines) if line not in ("", "remote:") and not line.startswith(noise)]
    return "; ".join(kept[:6])[:1000] or "it gave no reason"


def met_lock_file(stderr: str) -> bool:
    """Say whether git stopped at a lock file. Its exit status does not tell."""
    return ".lock" in stderr or "cannot lock references" in stderr


def _text(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read(2**16).decode(errors="replace")


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
