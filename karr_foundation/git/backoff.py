"""The retry policy for a remote that fails: which failures are transient, and how long to wait before the next try."""

import random
import re

BUSY_RETRIES = 6
"""A remote that is only busy gets this many more tries within one fetch or push, which takes about 16 seconds."""

_BUSY = re.compile(
    r"returned error: (408|429|5\d\d)|HTTP (408|429|5\d\d)|\((failure|Internal Server Error)\)|Empty reply from server"
    r"|Connection reset|kex_exchange_identification|[Tt]oo many requests|rate limit"
)
_REFUSED_OVER_HTTP = re.compile(r"returned error: 40[13]|Authentication failed|could not read (Username|Password)")
# These are the words of OpenSSH and of the common hosts. Each has a space or capitals, so that no URL holds it.
_REFUSED_IN_WORDS = re.compile(
    r"DENIED|(?i:permission (to \S+ )?denied|access denied|marked as read.only|is read-only|repository not found"
    r"|(not have|no) (write access|permission)|don't have permission"
    r"|not (allowed|authorized) to (push|write|read|download)"
    r"|host key verification failed|too many authentication failures)"
)
_BROKE_OFF = re.compile("hung up unexpectedly|unexpected disconnect")


def is_busy(said: str) -> bool:
    """Say whether git's error output shows a remote that is reachable, but overloaded or briefly failing."""
    return _BUSY.search(said) is not None


def is_refusal(said: str) -> bool:
    """Say whether git's error output shows that we were turned away at the start, which no waiting will mend.

    If a connection broke off later, a push may have landed, and any such words are only those of a login banner.
    """
    in_words = _REFUSED_IN_WORDS.search(said) and not _BROKE_OFF.search(said)
    return bool(_REFUSED_OVER_HTTP.search(said) or in_words) and not is_busy(said)


def pause(failures: int, *, first: float, longest: float) -> float:
    """Return the seconds to wait after that many failures in a row: exponential backoff, with jitter."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.75, 1.25)


def busy_pause(failures: int) -> float:
    """Return the pause between the tries of one fetch or push."""
    return pause(failures, first=0.25, longest=8)


def outage_pause(failures: int) -> float:
    """Return the pause after a whole fetch or push has failed, for whatever waits for the remote to come back."""
    return pause(failures, first=1, longest=60)
