"""Takes the values of secrets out of what a command prints."""

import json
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterator

MASK = b"***"

_SHORTEST_PART = 4  # A shorter line or word of a secret, such as a brace, would be found everywhere.
_SHORTEST_STRING = 8  # A shorter string in JSON is more often a name, such as `admin`, than a key.
_PASSWORD_IN_URL = re.compile(rb"://[^\s:/@]*:([^\s/]+)@")
_PASSWORD_AS_PARAMETER = re.compile(rb"(?i)(?:^|[?&;\s])(?:password|pwd)=([^\s&;]+)")
_PASSWORD_KEY = re.compile("(?i)pass|pwd|secret|token")


class Masker:
    """Masks a stream, in which a secret may be split over any number of chunks."""

    def __init__(self, secrets: Collection[bytes]) -> None:
        lines = {*secrets, *_long_parts(secrets, bytes.splitlines), *_long_parts(secrets, _inner_values)}
        self._telling = {form for line in lines for form in _spellings(line)}
        # A shell splits an unquoted variable into words, and traces each by itself.
        words = {form for word in _long_parts(secrets, bytes.split) for form in _spellings(word)}
        self._spellings = sorted(self._telling | words, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._spellings)) or rb"(?!)")
        self._held = b""

    def finds(self, content: bytes) -> bool:
        """Say whether `content` holds a secret, or a whole line of one, or a value from within one."""
        return any(form in content for form in self._telling)

    def whole(self, text: str) -> str:
        """Mask a complete text."""
        return self._pattern.sub(MASK, text.encode(errors="replace")).decode(errors="replace")

    def feed(self, chunk: bytes, *, last: bool = False) -> bytes:
        """Return what can be shown so far. A suffix that may start a secret is held back until the next chunk."""
        if not self._spellings:
            return chunk
        content = self._held + chunk
        cut = len(content) if last else min(_unfinished_from(content, form) for form in self._spellings)
        shown, position = bytearray(), 0
        for match in self._pattern.finditer(content):
            if match.start() >= cut:
                break
            shown += content[position : match.start()] + MASK
            position = match.end()
        self._held = content[max(position, cut) :]
        return bytes(shown + content[position:cut])


def _long_parts(secrets: Collection[bytes], split: Callable[[bytes], list[bytes]]) -> set[bytes]:
    return {part.strip() for secret in secrets for part in split(secret) if len(part.strip()) >= _SHORTEST_PART}


def _inner_values(secret: bytes) -> list[bytes]:
    """Return what a program may take out of a secret and print alone: passwords in URLs, and strings in JSON."""
    strings = [line for text in _json_strings(secret) for line in text.encode(errors="replace").splitlines()]
    patterns = (_PASSWORD_IN_URL, _PASSWORD_AS_PARAMETER)
    passwords = [found for text in (secret, *strings) for pattern in patterns for found in pattern.findall(text)]
    return [*strings, *passwords, *map(urllib.parse.unquote_to_bytes, passwords)]


def _json_strings(secret: bytes) -> Iterator[str]:
    """Yield the longer strings of a JSON document, and any whose key names a password. Keys are no secret."""
    try:
        unread: list[tuple[str, object]] = [("", json.loads(secret, strict=False))]
    except (ValueError, RecursionError):
        return
    while unread:
        key, value = unread.pop()
        if isinstance(value, dict):
            unread += value.items()
        elif isinstance(value, list):
            unread += [(key, each) for each in value]
        elif isinstance(value, str) and (len(value) >= _SHORTEST_STRING or _PASSWORD_KEY.search(key)):
            yield value


def _spellings(value: bytes) -> Iterator[bytes]:
    """Yield a value as it is, and as shells, JSON and URLs quote it."""
    text = value.decode(errors="replace")
    yield value
    yield from (value.replace(b"'", quote) for quote in (b"'\\''", b"'\"'\"'"))
    yield re.sub(rb"[^ -~]|['\\]", _as_bash_escapes, value)
    yield re.sub(rb"""[ !"$&'()*,;<>?\[\\\]^`{|}]""", rb"\\\g<0>", value)  # This is `printf %q`.
    yield re.sub(rb'["$`\\]', rb"\\\g<0>", value)  # This is bash's `export -p`.
    yield from (json.dumps(text, ensure_ascii=only_ascii)[1:-1].encode() for only_ascii in (True, False))
    yield from (quote(value, safe="").encode() for quote in (urllib.parse.quote, urllib.parse.quote_plus))


def _as_bash_escapes(match: re.Match[bytes]) -> bytes:
    """Spell one byte as bash does within $'...'."""
    named = {b"\n": b"\\n", b"\t": b"\\t", b"\r": b"\\r", b"\x1b": b"\\E", b"'": b"\\'", b"\\": b"\\\\"}
    return named.get(match[0], b"\\%03o" % match[0][0])


def _unfinished_from(content: bytes, form: bytes) -> int:
    """Return the index of the longest suffix of `content` that is a proper prefix of `form`, or else its length."""
    position = max(0, len(content) - len(form) + 1)
    while (position := content.find(form[:1], position)) >= 0:
        if form.startswith(content[position:]):
            return position
        position += 1
    return len(content)
