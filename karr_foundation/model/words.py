"""Small pieces of English that messages share, and the tidying of the output that they quote."""

import re
import shlex
from collections.abc import Iterable, Mapping

PROGRAM = "git karr-chain"

ESCAPE = re.compile(r"\x1b(?:\[([0-?]*)[ -/]*([@-~])|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
"""A terminal's escape code. For a control sequence, the groups are its parameters and its final letter."""
_WITH_TEXT = "]PX^_\\"  # After ESC, these begin or end a code that carries text, such as a window's title.
_LONGEST_LINE = 500
_FEEDBACK_LINES, _FEEDBACK_SIZE = 60, 4000


def plural(count: int, noun: str) -> str:
    """Count a noun, as in "1 step" and "2 steps"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[str], most: int = 5) -> str:
    """Join the first few items with commas, and count the rest."""
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def shortened(text: str, most: int) -> str:
    """Return the text on one line of at most that many characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 3].rstrip() + "..."


def storable(text: str) -> str:
    """Replace lone surrogates, which an agent's output or a path may contain and YAML cannot store."""
    return text.encode(errors="replace").decode()


def assignments(values: Mapping[str, str]) -> str:
    """Spell the values of parameters as NAME=VALUE words, quoted as for a shell."""
    return shlex.join(map("=".join, values.items()))


def event_words(kind: str) -> str:
    """Name a kind of event for people. Perl karr's word "skipped" is reworded, since it suggests the `skip` command."""
    return "left for another machine" if kind == "skipped" else kind


def tallied(counts: Mapping[str, int]) -> str:
    """Sum up what a tick did, as in "2 done, 1 failed"."""
    return ", ".join(f"{count} {event_words(kind)}" for kind, count in sorted(counts.items()))


def printed(line: str) -> str:
    """Return a line of a command's output without its escape codes, and without what a carriage return overwrote.

    A code that carries text stays, so that no text is hidden. Whoever shows the line spells that code out.
    """
    return ESCAPE.sub(lambda code: code[0] if code[0][1] in _WITH_TEXT else "", line).rstrip("\r").rpartition("\r")[2]


def last_words(output: bytes) -> str:
    """Return as much of the end of a failed check's output as an agent is given, in whole lines."""
    text = "\n".join(last_printed(output.decode(errors="replace"), _FEEDBACK_LINES))
    return text[-_FEEDBACK_SIZE - 1 :].partition("\n")[2] if len(text) > _FEEDBACK_SIZE else text


def last_printed(output: str, count: int) -> list[str]:
    """Return the last lines of a command's output as a terminal would show them, less the blank ones."""
    return [line[-_LONGEST_LINE:] for line in map(printed, output.split("\n")) if line.strip()][-count:]
