"""Sends a machine's own hub to the remote: along with its record if there is little that is new, and else alone."""

import contextlib
import threading
from collections.abc import Mapping, Sequence

from ..errors import GitError, KarrError
from ..git.repository import Git, RefUpdate
from .hub import Hub
from .own_refs import RESULTS, ResultsRef

_MOST_RIDING = 2**18  # A larger upload must not hold the hub's lock, nor the worker's thread.
_LAST_WAIT = 10


class ResultsSender:
    """Is the `Rider` of a worker's heartbeat. Call `prepare` before each beat, and `follow_up` after it."""

    def __init__(self, real: Hub, machine: str) -> None:
        self.trouble: str | None = None
        """Why the last upload has failed, if it has."""
        self.machine = machine
        self._git, self._warn = real.repository, real.warn
        self._ref = ResultsRef(real.repository, machine, real.warn)
        self._unsent: Mapping[str, str] | None = None
        self._riding: list[RefUpdate] = []
        self._carried: Sequence[RefUpdate] | None = None
        self._upload: tuple[threading.Thread, Git] | None = None

    def prepare(self, refs: Mapping[str, str]) -> None:
        """Get these refs of the own hub ready for the next beat, unless the remote has them."""
        self._unsent, self._riding, self._carried = None, [], None
        if not self._ref.remote:
            return
        self._unsent = refs
        if self.trouble or self._is_uploading():
            return
        with contextlib.suppress(GitError):  # The upload that follows the beat says what is wrong.
            self._ref.catch_up()
            if self._ref.listed() == refs:
                self._unsent = None
                return
            new, old = self._ref.holding(refs), self._ref.refs.get(RESULTS)
            if self._git.size_beyond(new, old) <= _MOST_RIDING:
                self._riding = [RefUpdate(self._ref.layout.shared + RESULTS, new, old)]

    def updates(self) -> list[RefUpdate]:
        return list(self._riding)

    def landed(self, carried: Sequence[RefUpdate]) -> None:
        self._carried = carried

    def follow_up(self) -> None:
        """Note what has gone with the beat, or begin to upload it. The hub's lock must not be held."""
        if self._carried:
            with contextlib.suppress(GitError), self._ref.locked(1):  # If this fails, the next upload pulls first.
                self._ref.note_pushed(self._carried)
        elif self._carried is not None and self._unsent is not None and not self._is_uploading():
            git = self._git.twin()
            thread = threading.Thread(target=self._send_alone, args=(git, self._unsent), daemon=True)
            with contextlib.suppress(RuntimeError):  # This process may have no more threads; the next beat tries again.
                thread.start()
                self._upload = thread, git
        self._unsent, self._riding, self._carried = None, [], None

    def finish(self) -> None:
        """Give an upload that is under way a little time to end."""
        if self._upload:
            self._upload[1].hurry(_LAST_WAIT)
            self._upload[0].join()

    def _is_uploading(self) -> bool:
        return bool(self._upload and self._upload[0].is_alive())

    def _send_alone(self, git: Git, refs: Mapping[str, str]) -> None:
        try:
            with git:
                ref = ResultsRef(git, self.machine, self._warn)
                commit = ref.holding(refs)
                ref.decide(lambda: ref.publish({RESULTS: commit}, witnesses=[RESULTS]))
        except (KarrError, OSError) as error:
            self.trouble = f"they cannot be pushed to {self._ref.layout.shared}: {error}"
        else:
            self.trouble = None
