"""Picks the usage text that a command line is meant for, and has docopt parse the line by it."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import docopt

from ..model.words import PROGRAM
from . import usage

_OPTION = re.compile(r"(--[A-Za-z][A-Za-z0-9-]*|-[A-Za-z][A-Za-z0-9-]*)(=.*)?", re.DOTALL)
_TEXT = "\0"  # This prefix keeps docopt from reading a word as an option. No real argument can hold a NUL.
_SHARE = "--share-output"


class UsageError(Exception):
    """A command line is wrong. `command` is the one whose usage is worth showing."""

    def __init__(self, message: str, command: str | None = None) -> None:
        super().__init__(message)
        self.command = command


def find_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    """Return the command's name and the other arguments. An incomplete name is "" or a family, such as "board"."""
    words: list[str] = []
    rest: list[str] = []
    for word in argv:
        # `--wait` and `--status` have a value for some commands, and none for others.
        is_value = (
            bool(rest)
            and rest[-1] in _flags_with_values()
            and not (rest[-1] == "--status" and word.startswith("-"))
            and (rest[-1], word)
            not in (
                ("--wait", "run"),
                ("--wait", "job"),
                ("--wait", "start"),
                ("--wait", "drain"),
                ("--status", "sweep"),
            )
        )
        if (not words or (len(words) == 1 and words[0] in usage.FAMILIES)) and not (is_value or word.startswith("-")):
            words.append(usage.ALIASES.get(word, word))
        else:
            rest.append(word)
    return " ".join(words), rest


@functools.cache
def _flags_with_values() -> frozenset[str]:
    return frozenset(flag for name in usage.COMMANDS for flag, takes in usage.flags(name).items() if takes)


def parse(name: str, argv: Sequence[str]) -> dict[str, Any]:
    """Return the value of each argument and option of a command, or only `--help` if that is asked for."""
    flags, text = usage.flags(name), usage.help_text(name).replace(f"{PROGRAM} {name}", "karr")
    if "--param" in flags:
        text = text.replace("[options]", "[options] [--param=NAME]...")
    words = _with_text_marked(argv, flags, takes_command=usage.COMMANDS[name].arguments == "COMMAND...")
    if "-h" in words or "--help" in words:
        return {"--help": True}
    # Docopt would take `--for` as short for `--force`.
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        if flag not in flags:
            raise _no_such_option(name, flag)
    try:
        parsed = docopt.docopt(text[text.index("Usage:") :], words, default_help=False)
    except docopt.DocoptExit:
        raise _explained(name, words) from None
    return {key: _unmarked(value) for key, value in parsed.items()}


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from ..documents.checking import suggestion  # Imported late, since only a mistyped command line needs it.

    return suggestion(word, known)


def _with_text_marked(argv: Sequence[str], flags: dict[str, bool], *, takes_command: bool) -> list[str]:
    """Prefix `_TEXT` to each word that is not an option: option values, words after `--`, and text like "- an item".

    With `takes_command`, all words from the first non-option on belong to the user's command, including its options.
    """
    words: list[str] = []
    for position, word in enumerate(argv):
        is_value = bool(words) and flags.get(words[-1], False)
        # In a chain, this key has a value. Here such a value must not be taken for the command to run.
        if words[-1:] == [_SHARE] and word in ("true", "false"):
            raise UsageError(f"{_SHARE} takes no value; if `{word}` is the command, put -- before it")
        if words[-1:] == [_SHARE] and word == "full":
            continue
        word = _SHARE if word == f"{_SHARE}=full" and not is_value else word
        if word == "--" and not is_value:
            return words + [_TEXT + text for text in argv[position + 1 :]]
        if takes_command and not (is_value or _OPTION.fullmatch(word)):
            return words + [_TEXT + text for text in argv[position:]]
        words.append(word if _OPTION.fullmatch(word) and not is_value else _TEXT + word)
    return words


def _explained(name: str, words: Sequence[str]) -> UsageError:
    """Say what is wrong with a line that docopt has refused, since its own message does not."""
    flags = usage.flags(name)
    for word in words:
        if word.startswith("-") and not word.startswith("--") and any(f"-{char}" not in flags for char in word[1:]):
            return _no_such_option(name, word.partition("=")[0])
    if words and flags.get(words[-1]):
        return UsageError(f"{words[-1]} needs a value", name)
    hint = "; --name NAME picks a chain" if "--name" in flags and not usage.COMMANDS[name].arguments else ""
    return UsageError(f"an argument is missing, left over or given twice{hint}", name)


def _no_such_option(name: str, flag: str) -> UsageError:
    return UsageError(f"{name} has no option {flag}{did_you_mean(flag, usage.flags(name))}", name)


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    return value.removeprefix(_TEXT) if isinstance(value, str) else value
