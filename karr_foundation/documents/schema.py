"""Loads the files in schemas/, and brings a value into the shape that one of them describes."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from typing import Any

from .scalars import Number, is_scalar, spelling

NAMES = ("chain", "config", "step", "header", "question", "answer", "repo", "assignment", "planner")

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0", ""), False)
_TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}
_ANNOTATIONS = {"$schema", "$defs", "title", "description", "default", "errorMessage"}


@functools.cache
def load(reference: str) -> Any:
    """The schema `NAME` or `NAME#/pointer`, with every `$ref` put in place."""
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
    return load(f"{file.removesuffix('.json') or name}#{pointer}") | rest


def types_of(schema: Mapping[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def conform(value: Any, schema: Any) -> Any:
    """Give text fields their spelling back, type the others, wrap lone list items and drop null fields."""
    if not isinstance(schema, dict) or "type" not in schema:
        return value
    types = schema["type"]
    if isinstance(value, Mapping):
        properties, other = schema.get("properties", {}), schema.get("additionalProperties") or {}
        fields = {}
        for key, item in value.items():
            described = properties.get(key, other)
            if item is not None or not isinstance(described, dict) or "type" not in described:
                fields[key if type(key) is str else spelling(key)] = conform(item, described)
        return fields
    if isinstance(value, (list, tuple)):
        return [conform(item, schema.get("items")) for item in value]
    if not is_scalar(value):
        return value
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


def surely_fits(value: Any, schema: Any) -> bool:
    """A quick yes for the ordinary stored document or config; any doubt is left to `jsonschema`.

    That is slow to import and to run, and every tick reads every step.
    """
    if not isinstance(schema, dict):
        return bool(schema)
    for keyword, rule in schema.items():
        if keyword in _ANNOTATIONS:
            continue
        if keyword == "type":
            names = (rule,) if type(rule) is str else rule
            fits = "boolean" in names if type(value) is bool else any(_is(value, name) for name in names)
        elif keyword == "enum":
            fits = type(value) is str and value in rule
        elif keyword == "pattern":
            fits = type(value) is not str or re.search(rule, value) is not None
        elif keyword == "minimum":
            fits = isinstance(value, (int, float)) and value >= rule
        elif keyword == "maximum":
            fits = isinstance(value, (int, float)) and value <= rule
        elif keyword == "minLength":
            fits = isinstance(value, str) and len(value) >= rule
        elif keyword == "minItems":
            fits = not isinstance(value, list) or len(value) >= rule
        elif keyword == "maxLength":
            fits = isinstance(value, str) and len(value) <= rule
        elif keyword == "items":
            fits = not isinstance(value, list) or all(surely_fits(item, rule) for item in value)
        elif type(value) is not dict:
            fits = False
        elif keyword == "required":
            fits = all(key in value for key in rule)
        elif keyword == "properties":
            fits = all(surely_fits(item, rule[key]) for key, item in value.items() if key in rule)
        elif keyword == "propertyNames":
            fits = all(surely_fits(key, rule) for key in value)
        elif keyword == "additionalProperties":
            fits = all(surely_fits(value[key], rule) for key in undescribed(value, schema))
        else:
            fits = False
        if not fits:
            return False
    return True


def undescribed(keys: Iterable[str], schema: Mapping[str, Any]) -> Iterator[str]:
    """The keys that `additionalProperties` applies to."""
    known, shapes = schema.get("properties", ()), schema.get("patternProperties", ())
    return (key for key in keys if key not in known and not any(re.search(shape, key) for shape in shapes))


def _is(value: Any, name: str) -> bool:
    return name in _TYPES and isinstance(value, _TYPES[name])  # type: ignore[arg-type]
