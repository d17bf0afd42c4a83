"""Keeps a worker from waiting for the remote of a board or of code, since all its other work would wait too."""

import threading
import time
from collections.abc import Callable

from ..errors import KarrError, RemoteError
from ..git.remote import Remote
from ..git.repository import Git

_LONGEST_WAIT = 3  # Seconds for which the scheduler waits for an answer.
_ANSWER_LASTS = 60


class NoAnswerYet(KarrError):
    """A remote is being asked whether it is there. That is no failure, and the work should come up again later."""


class _Call(threading.Thread):
    """Asks one remote whether it is there. A quick refusal counts as an answer, since it holds nobody up."""

    def __init__(self, git: Git, last_failure: str | None, on_late_answer: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.git, self.failure, self._on_late_answer = git.twin(), last_failure, on_late_answer
        self.ended_at: float | None = None
        self.is_awaited = False
        """Whether the scheduler has gone on without the answer."""

    def run(self) -> None:
        remote, began = Remote(self.git), time.monotonic()
        try:
            has_failed_slowly = remote.listing("HEAD") is None and time.monotonic() - began > _LONGEST_WAIT
            self.failure = f"{remote.url} cannot be reached" if has_failed_slowly else None
        except (KarrError, OSError) as error:
            self.failure = str(error)
        self.ended_at = time.monotonic()
        if self.is_awaited and not self.failure:
            self._on_late_answer()


class RemoteWatch:
    """Asks each remote on a thread of its own, before the scheduler fetches from it."""

    def __init__(self, hub_url: str | None, on_late_answer: Callable[[], None]) -> None:
        self._hub_url, self._on_late_answer = hub_url, on_late_answer
        self._calls: dict[str, _Call] = {}

    def require_answer(self, git: Git) -> None:
        """Return if the repository's remote has answered lately. Otherwise raise RemoteError, or NoAnswerYet."""
        if not (remote := Remote.of(git)) or remote.url == self._hub_url:  # The tick has just pulled the hub.
            return
        call = self._calls.get(remote.url)
        if not call or (call.ended_at and time.monotonic() - call.ended_at > (0 if call.failure else _ANSWER_LASTS)):
            call = _Call(git, call.failure if call else None, self._on_late_answer)
            try:
                call.start()
            except RuntimeError as error:
                raise KarrError(f"cannot ask {remote.url}: {error}") from None
            self._calls[remote.url] = call
            call.join(0 if call.failure else _LONGEST_WAIT)
        call.is_awaited = True
        if failure := call.failure:
            raise RemoteError(failure)
        if call.ended_at is None:
            raise NoAnswerYet(f"{remote.url} has not answered yet")

    def close(self) -> None:
        """End the calls that are under way."""
        for call in self._calls.values():
            call.git.patience.cut_to(0)
        for call in self._calls.values():
            call.join()
