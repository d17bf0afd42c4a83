"""Names imported jobs. Names are hub-wide, so each also says which host and which crontab it has come from."""

import itertools
import posixpath
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence

from .commands import words_of

_LONGEST_PART = 48
_GUARDS = frozenset("cd test [ [[ command which sleep source . export set umask if for while fi done }".split())
_WRAPPERS = re.compile(
    r"[{!]|then|do|exec|env|nice|ionice|nohup|time|timeout|flock|sudo|chronic|cronic|run-one|"
    r"(ba|da|z)?sh|(python|php|perl|ruby|node)[0-9.]*"
)
_EXTENSION = re.compile(r"\.(sh|bash|py|php|pl|rb|js)$")


def prefix(host: str, owner: str, file_name: str) -> str:
    """Return how the names of one crontab's jobs start. No part holds a _, so the parts cannot run together."""
    file_name = re.sub(r"\.(txt|cron|crontab|tab)$", "", file_name)
    parts = [host, owner] if file_name in ("", "crontab", owner) else [host, owner, file_name]
    return "".join(f"{_distinct_slug(part)}_" for part in parts)


def name(start: str, title: str, command: str, times: str, taken: Collection[str]) -> str:
    """Return a name that is not `taken`. A second job of one name gets a mark that does not depend on its line."""
    plain = start + (_latin_slug(title) or _slug(_gist(command)) or "job")
    marked = f"{plain}-{_mark(f'{times} {command}')}"
    candidates = itertools.chain((plain, marked), (f"{marked}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _gist(command: str) -> str:
    """Return the program that does a command's work, with its first argument if that is a word or a path."""
    for words in _simple_commands(command[:1000]):
        words = list(itertools.dropwhile(_only_leads_up, words))
        if words and words[0] not in _GUARDS:
            program, *arguments = words
            if " " in program:  # This is the text after a shell's -c.
                return _gist(program)
            return " ".join(_EXTENSION.sub("", posixpath.basename(word)) for word in [program, *_subject(arguments)])
    return ""


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Yield the words of each command in a list or a pipeline, up to its first redirection."""
    words = words_of(command) or command.split()
    for is_operator, group in itertools.groupby(words, lambda word: bool(re.fullmatch(r"[;&|()]+", word))):
        if not is_operator:
            yield list(itertools.takewhile(lambda word: not re.match("&?[<>]", word), group))


def _only_leads_up(word: str) -> bool:
    is_argument = re.fullmatch(r"-.*|\w+=.*|[0-9.]+[smhd]?|.*[./](lock|lck|pid)|.*/lock/.*", word)
    return bool(is_argument or _WRAPPERS.fullmatch(posixpath.basename(word)))


def _subject(arguments: Sequence[str]) -> list[str]:
    """Return the first argument that is no option. A word after an option may be a password, and is left out."""
    first = next((word for word in arguments if not word.startswith("-")), "")
    is_word = first in arguments[:1] and re.fullmatch("[a-z][a-z:._-]*", first)
    return [first.rstrip("/")] if is_word or re.fullmatch(r"/[\w./-]+", first) else []


def _slug(text: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return re.sub("[^a-z0-9]+", "-", unaccented)[:_LONGEST_PART].strip("-")


def _latin_slug(text: str) -> str:
    """Return the slug of a text, unless most of its letters would be lost."""
    slug = _slug(text)
    return slug if 2 * sum(map(str.isalpha, slug)) > sum(map(str.isalpha, text)) else ""


def _distinct_slug(text: str) -> str:
    """Return the slug of a text, with a mark if more than case and punctuation would be lost."""
    if len(text) <= _LONGEST_PART - 5 and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", text):
        return _slug(text)
    return f"{_slug(text)[: _LONGEST_PART - 5]}-{_mark(text)}".lstrip("-")


def _mark(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogateescape')) & 0xFFFF:04x}"
