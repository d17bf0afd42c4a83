"""Failures that are expected. Anything else is a bug and keeps its traceback."""

from collections.abc import Callable, Collection, Iterable

Warn = Callable[[str], None]


class KarrError(Exception):
    """A failure whose message is all that the user needs."""


class NoSuchChain(KarrError):
    """No present or past chain has the id that was asked for."""


class InvalidDocument(KarrError):
    """A document was refused; `problems` holds one message for each fault."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(self.problems))


class GitError(KarrError):
    """Git could not do what was asked. `ref_locked` means that a ref's lock file was in the way."""

    def __init__(self, message: str, *, ref_locked: bool = False) -> None:
        super().__init__(message)
        self.ref_locked = ref_locked


class LostRace(GitError):
    """A ref moved after it was read. The view is fresh again, so the decision can be remade."""


class OutRaced(GitError):
    """A change has lost one race after another, and was not made."""


class CloneBusy(GitError):
    """Another process has held the clone's lock for as long as we would wait."""


class RemoteError(GitError):
    """A fetch or push failed.

    `rejected` means that the push certainly did not land, and `contended` that it only collided with another push.
    `busy` means that the remote is overloaded or briefly failing, and is worth another try within seconds.
    `passing` is false if no wait will help, as when the remote refuses us.
    `by_ref` means that the remote has turned down the refs of this push, and may take a push of others.
    `stale` names the refs that git found at another value than the push expected.
    """

    def __init__(
        self,
        message: str,
        *,
        rejected: bool = False,
        contended: bool = False,
        busy: bool = False,
        passing: bool = True,
        by_ref: bool = False,
        stale: Collection[str] = (),
        ref_locked: bool = False,
    ) -> None:
        super().__init__(message, ref_locked=ref_locked)
        self.by_ref = by_ref
        self.stale = stale
        self.rejected = rejected
        self.contended = contended
        self.busy = busy
        self.passing = passing


class NotServed(RemoteError):
    """The remote has answered, but does not send a ref or an object. With `is_absent`, it is known to lack that."""

    def __init__(self, message: str, *, is_absent: bool) -> None:
        super().__init__(message, passing=False)
        self.is_absent = is_absent


def will_pass(error: BaseException) -> bool:
    """Say whether a failure is an outage of the remote, which is worth waiting out."""
    return isinstance(error, RemoteError) and error.passing


def log_warning(message: str) -> None:
    """Send a warning to the package's logger. This is the default when a library caller gives no `warn`."""
    import logging

    logging.getLogger("karr_foundation").warning("%s", message)
