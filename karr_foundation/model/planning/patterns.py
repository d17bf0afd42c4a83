"""Matches the regular expressions that users write, within limits on time and size."""

import re
import warnings

from ...documents.checking import shown
from ...errors import KarrError

MATCH_SECONDS = 1
MAX_UNROLLED = 100_000

_PARTS = (
    r"\\N\{[^}]*\}|\\.",
    r"\(\?#[^)]*\)",
    r"\[(?P<set>\^?\]?(?:\\.|[^]\\])*)\]",
    r"\{(?!\})0*(?P<least>[0-9]{0,10})(?:,[0-9]*)?\}",
    ".",
)
_TOKEN = re.compile("|".join(_PARTS), re.DOTALL)
_VERBOSE_TOKEN = re.compile("|".join((r"#[^\n]*", *_PARTS)), re.DOTALL)


def why_invalid(pattern: str) -> str | None:
    """Say why a text cannot be used as a pattern, if it cannot, in words that follow "the pattern"."""
    if len(pattern) > MAX_UNROLLED or _unrolled_length(pattern) > MAX_UNROLLED:
        return f"is longer than the limit of {MAX_UNROLLED:,} characters, with its repeats written out"
    try:
        _compiled_by_re(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"is no regular expression: {error}"
    return None


def matches(pattern: str, value: str) -> bool:
    """Say whether a valid pattern matches the whole value, or raise if that takes too long to tell."""
    import regex  # It takes a while to import, and few commands need it.

    try:
        return bool(regex.fullmatch(_without_extensions(pattern), value, timeout=MATCH_SECONDS))
    except TimeoutError:
        raise KarrError(
            f"the pattern {shown(pattern)} took more than {MATCH_SECONDS} s on {shown(value)}. Write it so that a "
            "text can match in only one way, such as [a-z]+(,[a-z]+)* for ([a-z]+,?)+"
        ) from None
    except (regex.error, RecursionError) as error:
        raise KarrError(f"the pattern {shown(pattern)} cannot be used: {error}") from None


def _compiled_by_re(pattern: str) -> re.Pattern[str]:
    """Compile with `re`, as release 0.2 does. A signed pattern must accept the same values on every machine."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return re.compile(pattern)


def _without_extensions(pattern: str) -> str:
    """Escape what is plain text to `re` and syntax to `regex`: the fuzzy match `a{e}`, and the class `[[:alpha:]]`."""

    def escaped(token: re.Match[str]) -> str:
        if token["set"]:
            return "[" + re.sub(r"(\\.)|\[", lambda found: found[1] or r"\[", token["set"], flags=re.DOTALL) + "]"
        return r"\{" if token[0] == "{" else token[0]

    return (_VERBOSE_TOKEN if _compiled_by_re(pattern).flags & re.VERBOSE else _TOKEN).sub(escaped, pattern)


def _unrolled_length(pattern: str) -> int:
    """Estimate a pattern's length with repeats unrolled. `regex` unrolls them as it compiles, which has no timeout."""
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
