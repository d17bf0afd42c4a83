"""Paces the commands that wait for something to happen in the hub."""

import math
import time

from ..git import backoff
from .context import Context


class Poll:
    """Pulls ever less often while nothing happens, and backs off further while the remote is down."""

    def __init__(self, context: Context, *names: str) -> None:
        self._context, self._names = context, names
        self._pause, self._failures = 0.1, 0

    def pull(self) -> bool:
        """Renew the view, and return whether it is up to date."""
        is_fresh = self._context.refresh(*self._names)
        self._failures = 0 if is_fresh else self._failures + 1
        return is_fresh

    def rest(self, progress: str, at_most: float = math.inf) -> None:
        """Show what the command waits for, and sleep until the next pull is due."""
        if self._context.is_talkative:
            self._context.terminal.progress(progress)
        time.sleep(min(backoff.outage_pause(self._failures) if self._failures else self._pause, at_most))
        self._pause = min(self._pause * 1.3, 5 if self._context.hub.remote_url else 1)
