"""Handles SIGTERM, SIGINT and SIGHUP.

Most commands exit at once. A tick installs its own handler, which first ends its commands and publishes.
"""

import functools
import os
import signal
import sys
from collections.abc import Callable

from ..git import landing
from .terminal import Terminal

_GIT_PROCESS = "karr_foundation.git.process"
_FATES = {
    "landed": "Interrupted, but {} is stored, and takes effect.",
    "refused": "Interrupted; {} was not stored.",
    "unknown": "Interrupted while {} was being pushed. It has not been seen on the remote, but may still arrive.",
}


def on_signals(handle: Callable[[int], None]) -> None:
    """Call `handle` with the signal's number whenever this process is told to stop."""
    our_pid = os.getpid()

    def handler(number: int, _frame: object) -> None:
        # `sh` runs Python between fork and exec. A signal there must end the child, not run our handler in it.
        if os.getpid() != our_pid:
            os._exit(128 + number)
        handle(number)

    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Honour nohup.
        signal.signal(signal.SIGHUP, handler)


def exit_on_signals(terminal: Terminal) -> None:
    """On a signal, end the git commands that we are waiting for, say what has become of our change, and exit.

    Exiting at once is safe because every write survives a crash. Raising would not be, since Python drops an exception
    that is raised inside a fork hook. A push in flight delays the exit until a pull shows whether it landed.
    """

    def leave(number: int, change: landing.Change | None) -> None:
        try:
            terminal.progress("")
            if change:
                terminal.message(_FATES[change.fate].format(change.what))
        finally:
            os._exit(128 + number)

    def handle(number: int) -> None:
        # Ignore further signals: git forwards the first, so we get it twice, and Ctrl-C must not kill the next fetch.
        on_signals(lambda _: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # No git process exists until that module is fully imported, and the signal may have interrupted the import.
        if end_awaited := getattr(sys.modules.get(_GIT_PROCESS), "end_awaited", None):
            end_awaited()
        landing.once_known(functools.partial(leave, number))

    on_signals(handle)
