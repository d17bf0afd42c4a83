"""Turns bytes into a document: JSON if that is what they are, otherwise YAML."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import yaml

from ..errors import InvalidDocument
from .builder import MAX_BYTES, MERGE, Builder, Malformed
from .scalars import fraction, typed

Location = Sequence[str | int]
"""A path into a document: the keys and list indexes that lead to one value."""

_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG_PREFIX = "tag:yaml.org,2002:"
_TYPED_TAGS = {_TAG_PREFIX + name for name in ("null", "bool", "int", "float")}
_KNOWN_TAGS = {None, _TAG_PREFIX + "str", _TAG_PREFIX + "map", _TAG_PREFIX + "seq", *_TYPED_TAGS}
# Under these keys a person who writes ~ means the home directory, and not YAML's null.
_PATH_KEYS = ("repo", "expand", "hub", "dirs", "scan")
_SPECIAL_STARTS = "~ntf-0123456789<"  # Null, booleans, numbers and << start with one of these, or are empty.
_JSON = json.JSONDecoder(parse_float=fraction, parse_int=typed, parse_constant=str)
_JSON_GAP = re.compile(r"[ \t\r\n,:]*")
_JSON_START = re.compile(r'(?m)^[\[{]\s*["{/]')
_SURROGATE = re.compile("[\ud800-\udfff]")


class Document(NamedTuple):
    """A parsed value with its source and line numbers, so that a check can point at the line of a fault."""

    value: Any
    source: str = ""
    """The file or ref that the value was read from, as messages name it."""
    lines: Mapping[int, Mapping[Any, int]] = {}
    """For the `id` of each mapping and list in the value, the line of each of its keys or indexes."""
    text_lines: Sequence[str] = ()
    """The lines as they were written, for a document that a person wrote."""
    first_line: int = 0
    """Where the value begins, if it is only a part of its file."""
    is_derived: bool = False
    """Whether the value was put together from the file, so that `text_lines` do not spell it."""

    def line_text(self, location: Location, below: int = 0) -> str:
        """Return the source text of the line of `location`, or of the line that is `below` lines further down."""
        line = self.line(location) + below
        return self.text_lines[line - 1] if 0 < line <= len(self.text_lines) else ""

    def line(self, location: Location) -> int:
        """Return the line of the innermost part of `location` that exists, or `first_line` if none does."""
        value, line = self.value, self.first_line
        for key in location:
            known = self.lines.get(id(value), {})
            if not isinstance(value, (dict, list)) or key not in known:
                break
            value, line = value[key], known[key]  # type: ignore[index]
        return line

    def message(self, location: Location, cause: str) -> str:
        """Return `cause` with the source and the line of `location` in front of it."""
        return _message(self.source, self.line(location), cause)


def read_file(path: Path) -> Document:
    """Read a document from a file. Any failure, even to open it, raises InvalidDocument."""
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise InvalidDocument([f"{path}: {error.strerror}"]) from None


def read_stream(stream: IO[bytes], source: str) -> Document:
    """Read a document from a stream, taking no more than is needed to see that it is too large."""
    return parse(stream.read(MAX_BYTES + 1), source)


def read_text(stream: IO[bytes], source: str) -> str:
    """Read plain text, with the same limit and encodings as a document, and with every line ending as a newline."""
    text = re.sub("\r\n?", "\n", _decode(stream.read(MAX_BYTES + 1), source))
    if (position := text.find("\0")) >= 0:
        raise InvalidDocument([_message(source, text.count("\n", 0, position) + 1, "a NUL character; this is no text")])
    return text


def parse(data: bytes, source: str, *, stored: bool = False) -> Document:
    """Parse one document, or raise InvalidDocument.

    Set `stored` for a document from a ref. It is then read as Perl karr reads it, with `<<` as an ordinary key.
    """
    text = _decode(data, source)
    try:
        builder = _from_json(text) or _from_yaml(text, merges=not stored)
    except Malformed as error:
        raise InvalidDocument([_message(source, error.line, str(error))]) from None
    return Document(
        builder.roots[0] if builder.roots else None,
        source,
        builder.lines,
        () if stored else re.split("\r\n|[\n\r]", text),
    )


def _message(source: str, line: int, cause: str) -> str:
    where = f"{source}:{line}" if line else source
    return f"{where}: {cause}" if where else cause


def _decode(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise InvalidDocument([f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB"])
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"not valid {error.encoding.upper()}; save the file as UTF-8"
        raise InvalidDocument([_message(source, line, cause)]) from None


def _from_json(text: str) -> Builder | None:
    """Build the document from JSON, or return None if the text is not valid JSON.

    The text is walked token by token first, to note lines and apply the limits. That walk skips commas and colons, so
    the standard decoder then checks the syntax.
    """
    if not re.match(r"\s*[\[{]", text):
        return None
    builder, position, line = Builder(), 0, 1
    try:
        while not builder.roots:
            start = _JSON_GAP.match(text, position).end()  # type: ignore[union-attr]
            line += text.count("\n", position, start)
            character, position = text[start : start + 1], start + 1
            if character in ("{", "["):
                builder.open({} if character == "{" else [], line)
            elif character in ("}", "]"):
                builder.close()
            else:
                value, position = _JSON.raw_decode(text, start)
                if type(value) is str and _SURROGATE.search(value):
                    raise Malformed(line, "a \\u escape holds half a character")
                builder.scalar(value, line)
        _JSON.decode(text)
    except json.JSONDecodeError:
        return None
    return builder


def _from_yaml(text: str, *, merges: bool) -> Builder:
    """Build the document from YAML, or raise Malformed. `merges` says whether `<<` merges mappings."""
    builder = Builder()
    try:
        for event in iter(_LOADER(text).get_event, None):
            kind, line = type(event), event.start_mark.line + 1
            if (tag := getattr(event, "tag", None)) not in _KNOWN_TAGS:
                raise Malformed(line, f"'{tag}' is read as a YAML tag; quote text that starts with !")
            if kind is yaml.ScalarEvent:
                value = event.value
                if value[:1] in _SPECIAL_STARTS and (tag in _TYPED_TAGS or not (event.style or tag)):
                    if not builder.wants_key:
                        value = value if merges and value == "~" and builder.key in _PATH_KEYS else typed(value)
                    elif merges and value == "<<":
                        value = MERGE
                builder.scalar(value, line, event.anchor)
            elif kind is yaml.MappingStartEvent:
                builder.open({}, line, event.anchor)
            elif kind is yaml.SequenceStartEvent:
                builder.open([], line, event.anchor)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                builder.close()
            elif kind is yaml.AliasEvent:
                builder.alias(event.anchor, line)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Malformed(line, f"the control character U+{error.character:04X} is not allowed") from None
    return builder


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Malformed:
    """Reword a YAML parser's error, naming the likely mistake where it is a common one."""
    line = error.problem_mark.line if error.problem_mark else 0
    problem = error.problem or "syntax error"
    lines = text.split("\n", line + 1)
    faulty = lines[line] if line < len(lines) else ""
    previous = lines[line - 1] if 0 < line <= len(lines) else ""
    # A key with a no-break space after its colon reads as text, so the parser fails one line later.
    if ":\xa0" in previous:
        line, faulty = line - 1, previous
    if re.match(r" *\t", faulty):
        problem = "the line is indented with a tab; YAML needs spaces"
    elif re.search(r"^ *-?\xa0|:\xa0", faulty):
        problem = "the line has a no-break space where YAML needs an ordinary one"
    elif faulty.startswith("```"):
        problem = "remove the Markdown fence (```)"
    elif _JSON_START.search(text) and (comment := re.search(r"(?m)^[ \t]*(//|/\*)", text)):
        line, problem = text.count("\n", 0, comment.start()), "JSON has no comments; YAML's start with #"
    elif "document start" in problem:
        problem = "more follows the end of the document; a file holds only one"
    elif "mapping values are not allowed" in problem:
        problem += "; check the indentation, and quote text that holds ': '"
    elif "expected ',' or '}'" in problem and re.search(r"\$\{|\w\[| \[ ", faulty):
        problem += "; between { and }, quote text that holds brackets or braces"
    elif re.match(r"[ -]*(command|script): +[\[{]", faulty):
        problem += "; put a command that starts with [ or { in quotes"
    elif "an alias" in (error.context or ""):
        problem = "put text that starts with * in quotes, such as a cron expression"
    elif "escape character" in problem:
        problem += "; put text with backslashes in single quotes"
    elif error.context and error.context_mark:
        problem += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return Malformed(line + 1, f"not valid YAML or JSON: {problem}")
