"""Checks a value with `jsonschema`, and words each fault for a person."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import InvalidDocument
from . import schema as schemas
from .reader import Document, Place, parse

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
    "command": ("cmd", "run", "script", "shell"),
    "repo": ("dir", "cwd", "directory", "workdir", "working_directory"),
    "steps": ("jobs", "tasks"),
    "runs_on": ("host", "hosts", "labels"),
    "kind": ("type",),
    "id": ("name",),
    "env": ("environment",),
    "note": ("description",),
    "precheck": ("if", "condition"),
    "ticket": ("card",),
}


class Problem(NamedTuple):
    place: tuple[str | int, ...]
    cause: str


def checked(document: Document, reference: str, place: Place = ()) -> Any:
    """The conformed value at `place` in the document, or InvalidDocument with every fault."""
    value, schema = document.value, schemas.load(reference)
    for key in place:
        value = value[key]
    value = schemas.conform(value, schema)
    if not schemas.surely_fits(value, schema) and (found := problems(value, reference)):
        raise InvalidDocument(document.message((*place, *fault.place), fault.cause) for fault in found)
    return value


def stored(payload: bytes, source: str, reference: str) -> dict[str, Any]:
    """The fields of a document that was read from a ref."""
    fields: dict[str, Any] = checked(parse(payload, source, stored=True), reference)
    return fields


def problems(value: Any, reference: str) -> list[Problem]:
    errors = _validator(reference).iter_errors(value)
    return list(dict.fromkeys(problem for error in errors for problem in _explain(error)))


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = list(known)
    plain = key.lower().replace("-", "_")
    meant = [name for name in known if plain in _SYNONYMS.get(name, ())]
    return f"unknown key {shown(key)}" + suggestion(meant[0] if meant else plain, known)


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def shown(value: Any) -> str:
    if isinstance(value, (dict, list)):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = repr(value) if isinstance(value, str) else json.dumps(value, default=repr)
    return text if len(text) <= 60 else text[:57] + "..."


@functools.cache
def _validator(reference: str) -> Any:
    import jsonschema

    return jsonschema.Draft202012Validator(schemas.load(reference))


def _explain(error: Any) -> Iterator[Problem]:
    place, keyword, rule, value = tuple(error.path), error.validator, error.validator_value, error.instance
    names = ".".join(key for key in place if isinstance(key, str))
    subject = f"'{names}'" if names else "it"
    if place and isinstance(place[-1], int):
        subject = f"item {place[-1] + 1} of {subject}"
    if keyword == "required":
        yield from (Problem(place, f"'{key}' is missing") for key in rule if key not in value)
    elif keyword == "additionalProperties":
        properties, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        known = [key for key, described in properties.items() if "not" not in described]
        for key in value:
            if key not in properties and not any(re.search(pattern, key) for pattern in patterns):
                yield Problem((*place, key), unknown_key(key, known))
    elif "propertyNames" in error.schema_path:
        yield Problem((*place, value), f"{shown(value)} in {subject} {error.schema['errorMessage']}")
    elif keyword == "type":
        types = schemas.types_of(error.schema)
        wanted = next(_TYPE_WORDS[name] for name in ("array", "string", types[0]) if name in types)
        hint = "; put it in quotes" if wanted == "text" else ""
        yield Problem(place, f"{subject} must be {wanted}, not {shown(value)}{hint}")
    elif keyword == "not":
        yield Problem(place, f"{subject} {error.schema['errorMessage']}")
    elif keyword == "maxLength":
        yield Problem(place, f"{subject} is longer than {rule:,} characters")
    elif "errorMessage" in error.schema:
        yield Problem(place, f"{subject} is {shown(value)}, but {error.schema['errorMessage']}")
    elif keyword == "enum":
        yield Problem(place, f"{subject} is {shown(value)}, but must be one of: {', '.join(rule)}")
    elif keyword in ("minimum", "maximum"):
        yield Problem(place, f"{subject} must be at {'least' if keyword == 'minimum' else 'most'} {rule:,}")
    elif keyword in ("minLength", "minItems"):
        yield Problem(place, f"{subject} must not be empty")
    else:
        yield Problem(place, f"{subject}: {error.message}")
