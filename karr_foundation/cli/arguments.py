"""Finds the command among the arguments, and parses the rest against its usage text."""

import re
from collections.abc import Sequence
from typing import Any

import docopt

from . import usage

_LITERAL = "\0"  # Hides a leading dash from docopt; no real argument can hold it.


class UsageError(Exception):
    def __init__(self, message: str, command: str | None = None) -> None:
        super().__init__(message)
        self.command = command


def find_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    """The command's name ("" or "board" if it is incomplete), and the other arguments."""
    valued = {flag for name in usage.COMMANDS for flag, takes in usage.flags(name).items() if takes}
    words: list[str] = []
    rest: list[str] = []
    for word in argv:
        # `--wait` has a value for `ask` but none for `run`.
        is_value = bool(rest) and rest[-1] in valued and (rest[-1], word) != ("--wait", "run")
        if words in ([], ["board"]) and not (is_value or word.startswith("-")):
            words.append(usage.ALIASES.get(word, word))
        else:
            rest.append(word)
    return " ".join(words), rest


def parse(name: str, argv: Sequence[str]) -> dict[str, Any]:
    """Options must be spelled in full: `--for` is not short for `--force`."""
    known, prepared, words = usage.flags(name), [], iter(argv)
    for word in words:
        flag, equals, _ = word.partition("=")
        if word == "--":
            prepared += [_LITERAL + literal for literal in words]
        elif not re.fullmatch(r"--?[A-Za-z][A-Za-z0-9-]*", flag):
            prepared.append(_LITERAL + word)
        elif flag not in known:
            raise UsageError(f"{name} has no option {flag}{did_you_mean(flag, known)}", name)
        elif flag in ("-h", "--help"):
            return {"--help": True}
        elif known[flag] and not equals:
            value = next(words, None)
            if value is None:
                raise UsageError(f"{flag} needs a value", name)
            prepared += [flag, _LITERAL + value]
        else:
            prepared.append(word)
    text = usage.help_text(name).replace(f"{usage.PROGRAM} {name}", "karr")
    try:
        parsed = docopt.docopt(text[text.index("Usage:") :], prepared, default_help=False)
    except docopt.DocoptExit:
        hint = "; --name NAME picks a chain" if "--name" in known and not usage.COMMANDS[name].arguments else ""
        raise UsageError(f"an argument is missing, left over or given twice{hint}", name) from None
    return {key: _plain(value) for key, value in parsed.items()}


def did_you_mean(word: str, known: Any) -> str:
    from ..documents.checking import suggestion

    return suggestion(word, known)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.removeprefix(_LITERAL) if isinstance(value, str) else value
