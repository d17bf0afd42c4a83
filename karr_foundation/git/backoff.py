"""The retry policy for a remote that fails: which failures are transient, and how long to wait before the next try."""

import random
import re

BUSY_RETRIES = 6
"""A remote that is only busy gets this many more tries within one fetch or push, which takes about 16 seconds."""

_BUSY = re.compile(
    r"returned error: (408|429|5\d\d)|HTTP (408|429|5\d\d)|\((failure|Internal Server Error)\)|Empty reply from server"
    r"|Connection reset|kex_exchange_identification|[Tt]oo many requests|rate limit"
)


def is_busy(said: str) -> bool:
    """Say whether git's error output shows a remote that is reachable, but overloaded or briefly failing."""
    return _BUSY.search(said) is not None


def pause(failures: int, *, first: float, longest: float) -> float:
    """Return the seconds to wait after that many failures in a row: exponential backoff, with jitter."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.75, 1.25)


def busy_pause(failures: int) -> float:
    """Return the pause between the tries of one fetch or push."""
    return pause(failures, first=0.25, longest=8)


def outage_pause(failures: int) -> float:
    """Return the pause after a whole fetch or push has failed, for whatever waits for the remote to come back."""
    return pause(failures, first=1, longest=60)
