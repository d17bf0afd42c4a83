"""Turns an entry's text into a step's `command` or `script` that does the same."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

DEFAULT_SHELL = "/bin/sh"

_BEFORE_PERCENT = re.compile(r"(?:\\.?|[^\\%])*", re.DOTALL)
_TICK = re.compile(r"""karr-(chain|foundation)['"]?(\s+--(hub|config)[= ]('[^']*'|\S+))*\s+(work|chain)(\s|;|$)""")
_TESTS = ("test", "[", "[[", "grep", "pgrep", "pidof", "mountpoint", "command", "which")
_ENV = "/usr/bin/env"  # Root starts it, so it is not looked up in a PATH that is meant for another user.
_NEXT_LINE = " \\\n  "


class Call(NamedTuple):
    """What cron hands to the shell."""

    command: str
    stdin: str = ""

    @property
    def looks_cut(self) -> bool:
        """Whether a % has ended the command where its author hardly meant that, as in `date +%F`."""
        if not self.stdin:
            return False
        words = words_of(self.command)
        is_open = words is None or self.command.count("(") > self.command.count(")") or self.command.count("`") % 2 == 1
        return is_open or self.command.endswith("+")

    @property
    def fails_when_idle(self) -> bool:
        """Whether this is `TEST && ACTION`, whose status is the test's when there is nothing to do."""
        words = words_of(self.command) or [""]
        return words[0].rpartition("/")[2] in _TESTS and "&&" in words and {"||", ";"}.isdisjoint(words)

    @property
    def starts_a_tick(self) -> bool:
        """Whether this is the line that keeps a worker or the ticks going, without which no job would start."""
        return bool(_TICK.search(self.command))


class OtherUser(NamedTuple):
    """How a worker that runs as root starts a command for somebody else."""

    name: str
    runuser: str
    has_home: bool


def call_of(text: str, *, is_debian: bool) -> Call:
    """Split an entry's text at its first bare %. Debian's cron also makes one backslash of two in the command."""
    written = _BEFORE_PERCENT.match(text)[0]  # type: ignore[index]
    escapable = "%\\" if is_debian else "%"
    command = re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in escapable else pair[0], written)
    if not (trimmed := command.rstrip(" \t")).endswith("\\"):  # Only an escaped blank at the end means anything.
        command = trimmed
    # In the input a backslash escapes a % even if another backslash stands before it.
    stdin = re.sub(r"\\?%", lambda sign: "\n" if sign[0] == "%" else "%", text[len(written) + 1 :])
    return Call(command, stdin + "\n" if stdin.rstrip("\\")[-1:] not in ("", "\n") else stdin)


def words_of(command: str) -> list[str] | None:
    """Return the words and operators of shell text, or None if a quote is left open."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return None


def step_text(call: Call, shell: str, variables: Iterable[str], other: OtherUser | None) -> tuple[str, str]:
    """Return the step's key and its text, in the plainest form that keeps the meaning.

    Another user's command gets only the `variables`, so that nothing of root's environment reaches it.
    """
    if not (other or call.stdin or call.command.startswith("#!") or call.command.endswith("\\")):
        if shell == DEFAULT_SHELL:
            return "command", call.command
        if re.fullmatch(r"(/[\w.-]+)*/(ba|da|k|z)?sh", shell):
            return "script", f"#!{shell}\n{call.command}\n"
    parts = [f"{_printing(call.stdin)} |"] if call.stdin else []
    if other:
        directory = '"$HOME"' if other.has_home else "/"
        parts.append(" ".join([_ENV, "-i", *(f'{name}="${name}"' for name in variables)]))
        parts.append(f"{shlex.join([other.runuser, '-m', '-u', other.name])} -- {_ENV} -C {directory}")
    return "command", _NEXT_LINE.join([*parts, f"{shlex.quote(shell)} -c {_quoted(call.command)}"])


def _printing(text: str) -> str:
    if text.endswith("\n"):
        return " ".join([r"printf '%s\n'", *map(_quoted, text[:-1].split("\n"))])
    return f"printf %s {_quoted(text)}"


def _quoted(text: str) -> str:
    """Quote text for a shell, with double quotes where those spare the reader an escaped apostrophe."""
    return f'"{text}"' if "'" in text and not re.search(r'["$`\\!]', text) else shlex.quote(text)
