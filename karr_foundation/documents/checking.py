"""Checks a value against a schema, and words each fault for a person."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import InvalidDocument
from . import byte_sizes, durations, validator
from . import schema as schemas
from .reader import Document, Location, parse

MAX_PROBLEMS = 1000

_LONGEST_HINT = 64  # Comparing long words takes too long.
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}
# What other job runners call our keys.
_SYNONYMS = {
    "needs": ("depends_on", "depends", "deps", "dependencies", "after", "requires"),
    "command": ("cmd", "run"),
    "may_fail": ("continue_on_error", "ignore_errors", "ignore_error", "allow_failure"),
    "params": ("parameters", "inputs", "vars"),
    "if": ("condition",),
    "repo": ("dir", "cwd", "directory", "workdir", "working_directory"),
    "steps": ("jobs", "tasks"),
    "runs_on": ("host", "hosts", "labels"),
    "kind": ("type",),
    "id": ("name",),
    "env": ("environment",),
    "note": ("description",),
    "ticket": ("card",),
}


class Problem(NamedTuple):
    """One fault in a document, with the keys and positions that lead to it."""

    location: tuple[str | int, ...]
    cause: str


def checked(document: Document, reference: str, location: Location = ()) -> Any:
    """Return the value at `location` in the shape of its schema, or raise InvalidDocument with every fault."""
    value, schema = document.value, schemas.load(reference)
    for key in location:
        value = value[key]
    value = schemas.conform(value, schema)
    if found := problems(value, reference):
        refuse(document, [Problem((*location, *fault.location), fault.cause) for fault in found])
    return value


def refuse(document: Document, found: Iterable[Problem]) -> None:
    """Raise if there are any problems, with the first MAX_PROBLEMS found in the order of their lines."""
    first = list(itertools.islice(found, MAX_PROBLEMS + 1))
    ordered = sorted(first[:MAX_PROBLEMS], key=lambda problem: document.line(problem.location))
    if first[MAX_PROBLEMS:]:
        ordered.append(Problem((), f"checking stopped after {MAX_PROBLEMS:,} problems"))
    if ordered:
        raise InvalidDocument(document.message(*problem) for problem in ordered)


def stored(
    payload: bytes, source: str, reference: str, decode: Callable[[dict[str, Any]], dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Parse and check a document that was read from a ref, and return its fields. `decode` comes before the check."""
    document = parse(payload, source, stored=True)
    if decode and isinstance(document.value, dict):
        decoded = decode(document.value)
        document = Document(decoded, source, {**document.lines, id(decoded): document.lines[id(document.value)]})
    fields: dict[str, Any] = checked(document, reference)
    return fields


def stored_json(
    payload: bytes, source: str, reference: str, decode: Callable[[dict[str, Any]], dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Parse and check a document that Perl karr never writes. We store those as JSON, which parses much faster."""
    try:
        value = json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise InvalidDocument([f"{source}: not valid JSON: {error}"]) from None
    value = decode(value) if decode and isinstance(value, dict) else value
    fields: dict[str, Any] = checked(Document(value, source), reference)
    return fields


def problems(value: Any, reference: str) -> list[Problem]:
    """Return what a schema finds wrong with a value. The search stops one past MAX_PROBLEMS."""
    found: dict[Problem, None] = {}
    for problem in itertools.chain.from_iterable(map(_explain, validator.errors(value, reference))):
        found[problem] = None
        if len(found) > MAX_PROBLEMS:
            break
    return list(found)


def unknown_key(key: str, known: Iterable[str]) -> str:
    """Say that a key is unknown, and which one may have been meant."""
    return f"unknown key {shown(key)}{_meant_key(key, list(known))}"


def _meant_key(key: str, known: list[str]) -> str:
    plain = key.lower().replace("-", "_")
    synonyms = [name for name in known if plain in _SYNONYMS.get(name, ())]
    return suggestion(synonyms[0] if synonyms else plain, known)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a message that names the known word nearest to `word`, or nothing if none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    close = len(word) <= _LONGEST_HINT and difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""


def shown(value: Any) -> str:
    """Spell a value briefly, for a message."""
    if isinstance(value, (dict, list)):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = repr(value) if isinstance(value, str) else json.dumps(value, default=repr)
    return text if len(text) <= 60 else text[:57] + "..."


def _explain(error: Any) -> Iterator[Problem]:
    """Word one error of `jsonschema` for a person."""
    location, keyword, rule, value = tuple(error.path), error.validator, error.validator_value, error.instance
    names = ".".join(key for key in location if isinstance(key, str))
    subject = f"'{names}'" if names else "it"
    if location and isinstance(location[-1], int):
        subject = f"item {location[-1] + 1} of {subject}"
    if keyword == "required":
        yield from (Problem(location, f"'{key}' is missing") for key in rule if key not in value)
    elif keyword == "additionalProperties":
        known = [key for key, described in error.schema["properties"].items() if "not" not in described]
        for key in schemas.undescribed(value, error.schema):
            cause = unknown_key(key, known)
            if key in ("shell", "interpreter") and "script" in known:
                cause = (
                    f"unknown key {shown(key)}; write 'script', which bash runs unless a #! line names another program"
                )
            elif key in error.schema["properties"].get("defaults", {}).get("properties", ()):
                cause = f"unknown key {shown(key)}; put it on a step, or under 'defaults' for all steps"
            elif key in ("command", "script") and "steps" in known and "steps" in value:
                cause = f"it has both 'steps' and '{key}'; put that into one of the steps"
            elif value[key] is None and not _meant_key(key, known):
                cause += "; between { and }, quote text that holds a comma"
            yield Problem((*location, key), cause)
    elif "propertyNames" in error.schema_path:
        yield Problem((*location, value), f"{shown(value)} in {subject} {error.schema['errorMessage']}")
    elif keyword in ("type", "pattern") and schemas.is_duration(error.schema):
        whole = "whole " if "integer" in error.schema["type"] else ""
        yield Problem(location, f"{subject} must be a {whole}number of {durations.HOW_TO_WRITE}, not {shown(value)}")
    elif schemas.is_byte_size(error.schema):
        least = f"of at least {error.schema['minimum'] // 1024}KiB"
        yield Problem(location, f"{subject} must be {byte_sizes.HOW_TO_WRITE}, {least}, not {shown(value)}")
    elif keyword in ("minProperties", "maxProperties"):
        yield Problem(location, f"{subject} must have exactly one of: {', '.join(error.schema['properties'])}")
    elif keyword == "type":
        types = schemas.types_of(error.schema)
        wanted = next(_TYPE_WORDS[name] for name in ("array", "string", types[0]) if name in types)
        hint = "; put it in quotes" if wanted == "text" else ""
        yield Problem(location, f"{subject} must be {wanted}, not {shown(value)}{hint}")
    elif keyword == "not":
        yield Problem(location, f"{subject} {error.schema['errorMessage']}")
    elif keyword == "maxLength":
        yield Problem(location, f"{subject} is longer than {rule:,} characters")
    elif "errorMessage" in error.schema:
        yield Problem(location, f"{subject} is {shown(value)}, but {error.schema['errorMessage']}")
    elif keyword == "enum":
        allowed = f"one of: {', '.join(rule)}" if len(rule) > 1 else rule[0]
        yield Problem(location, f"{subject} is {shown(value)}, but must be {allowed}")
    elif keyword in ("minimum", "maximum"):
        yield Problem(location, f"{subject} must be at {'least' if keyword == 'minimum' else 'most'} {rule:,}")
    elif keyword in ("minLength", "minItems"):
        yield Problem(location, f"{subject} must not be empty")
    else:
        yield Problem(location, f"{subject}: {error.message}")
