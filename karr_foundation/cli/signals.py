"""TERM, INT and HUP. A tick installs its own handler, which ends its commands and publishes first."""

import os
import signal
from collections.abc import Callable


def on_signals(handle: Callable[[int], None]) -> None:
    ours = os.getpid()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Honour nohup.
            # sh runs Python between fork and exec, where a signal must not resume our work.
            signal.signal(number, lambda n, _: handle(n) if os.getpid() == ours else os._exit(128 + n))


def exit_on_signals(tidy_up: Callable[[], object]) -> None:
    """Every write survives a crash, so we just leave. An exception could be dropped by a fork hook."""

    def leave(number: int) -> None:
        try:
            from ..git.process import end_awaited  # Loaded already, if git has been started.

            end_awaited()
            tidy_up()
        finally:
            os._exit(128 + number)

    on_signals(leave)
