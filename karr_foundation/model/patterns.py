"""Matches the regular expressions that users write, within limits on time and size."""

import re

from ..documents.checking import shown
from ..errors import KarrError

MATCH_SECONDS = 1
MAX_UNROLLED = 100_000

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\{(?P<least>[0-9]{1,10})(?:,[0-9]*)?\}|.", re.DOTALL)


def why_invalid(pattern: str) -> str | None:
    """Say why a text cannot be used as a pattern, if it cannot, in words that follow "the pattern"."""
    if len(pattern) > MAX_UNROLLED or _unrolled_length(pattern) > MAX_UNROLLED:
        return f"is longer than the limit of {MAX_UNROLLED:,} characters, with its repeats written out"
    try:
        re.compile(pattern)  # Release 0.2 matches with `re`, so the syntax stays within what that knows.
    except (re.error, OverflowError, RecursionError) as error:
        return f"is no regular expression: {error}"
    return None


def matches(pattern: str, value: str) -> bool:
    """Say whether a valid pattern matches the whole value, or raise if that takes too long to tell."""
    import regex  # It takes a while to import, and few commands need it.

    try:
        return bool(regex.fullmatch(pattern, value, timeout=MATCH_SECONDS))
    except TimeoutError:
        raise KarrError(
            f"the pattern {shown(pattern)} took more than {MATCH_SECONDS} s on {shown(value)}. Write it so that a "
            "text can match in only one way, such as [a-z]+(,[a-z]+)* for ([a-z]+,?)+"
        ) from None
    except (regex.error, RecursionError) as error:
        raise KarrError(f"the pattern {shown(pattern)} cannot be used: {error}") from None


def _unrolled_length(pattern: str) -> int:
    """Estimate a pattern's length with each repeat written out. `regex` compiles it so, and no timeout covers that."""
    open_groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            open_groups.append(0)
            continue
        if token[0] == ")" and len(open_groups) > 1:
            added = last = open_groups.pop()
        elif token["least"] or token[0] == "+":
            added = last * int(token["least"] or 1)
        else:
            added = last = 1
        open_groups[-1] = min(open_groups[-1] + added, MAX_UNROLLED + 1)
    return sum(open_groups)
