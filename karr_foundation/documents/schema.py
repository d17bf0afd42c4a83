"""Loads the files in schemas/, and brings a value into the shape that one of them describes."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from typing import Any

from . import byte_sizes, durations
from .scalars import Number, is_scalar, spelling

NAMES = (
    "chain",
    "config",
    "step",
    "header",
    "question",
    "answer",
    "repo",
    "assignment",
    "planner",
    "meta",
    "local",
    "job",
    "history",
    "machine",
    "pool",
    "audit",
    "output",
)

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0", ""), False)


@functools.cache
def load(reference: str) -> Any:
    """Return the schema `NAME` or `NAME#/pointer`, with every `$ref` inlined."""
    name, _, pointer = reference.partition("#")
    schema = _file(name)
    for key in pointer.split("/")[1:]:
        schema = schema[key]
    return _inline(schema, name)


@functools.cache
def _file(name: str) -> Any:
    return json.loads(resources.files("karr_foundation.schemas").joinpath(f"{name}.json").read_bytes())


def _inline(schema: Any, name: str) -> Any:
    if isinstance(schema, list):
        return [_inline(item, name) for item in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {key: _inline(value, name) for key, value in schema.items() if key not in ("$ref", "$defs")}
    if "$ref" not in schema:
        return rest
    file, _, pointer = schema["$ref"].partition("#")
    target = load(f"{file.removesuffix('.json') or name}#{pointer}")
    return {key: value for key, value in target.items() if key != "$schema"} | rest


def types_of(schema: Mapping[str, Any]) -> list[str]:
    """Return the types that a schema allows, however it spells them."""
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def is_duration(schema: Mapping[str, Any]) -> bool:
    """Say whether a schema describes a length of time, which people may write with units and we store as seconds."""
    return schema.get("format") == "x-seconds"


def is_byte_size(schema: Mapping[str, Any]) -> bool:
    """Say whether a schema describes a number of bytes, which people may write with a unit."""
    return schema.get("format") == "x-bytes"


def conform(value: Any, schema: Any) -> Any:
    """Coerce a value to its schema: convert scalars, wrap a lone item in a list, and drop null fields."""
    if not isinstance(schema, dict) or "type" not in schema:
        return value
    types = schema["type"]
    if (types == "string" and type(value) is str) or (types == "integer" and type(value) is int):
        return value
    if type(value) is dict or isinstance(value, Mapping):
        properties, other = schema.get("properties", {}), schema.get("additionalProperties") or {}
        fields = {}
        for key, item in value.items():
            described = properties.get(key, other)
            if type(item) is type(key) is str and type(described) is dict and described.get("type") == "string":
                fields[key] = item  # Most values are text that is meant to be, so this spares a long chain many calls.
            elif item is not None or not isinstance(described, dict) or "null" in described.get("type", "null"):
                fields[key if type(key) is str else spelling(key)] = conform(item, described)
        return fields
    if isinstance(value, (list, tuple)):
        return [conform(item, schema.get("items")) for item in value]
    if not is_scalar(value):
        return value
    if is_duration(schema):
        seconds = durations.seconds(spelling(value))
        return value if seconds is None else seconds
    if is_byte_size(schema):
        size = byte_sizes.count(spelling(value))
        return value if size is None else size
    if "boolean" in types and "enum" in schema:
        return _BOOLEANS.get(spelling(value).lower(), spelling(value))
    if "array" in types and "string" in types:
        return [conform(value, schema["items"])]
    if "string" in types:
        return spelling(value)
    if types == "boolean":
        return _BOOLEANS.get(spelling(value).lower(), value)
    if types in ("integer", "number") and type(value) is not int:
        text = spelling(value)
        if re.fullmatch(r"[0-9]{1,18}(\.0+)?", text):
            return int(text.partition(".")[0])
        if types == "number" and re.fullmatch(r"[0-9]{1,18}\.[0-9]+", text):
            return Number.spelled(text)
    return value


def undescribed(keys: Iterable[str], schema: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys that `additionalProperties` applies to."""
    known, shapes = schema.get("properties", ()), schema.get("patternProperties", ())
    return (key for key in keys if key not in known and not any(re.search(shape, key) for shape in shapes))
