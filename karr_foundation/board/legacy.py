"""Repairs the strings that old versions of karr encoded twice, in front matter and in the config."""

from collections.abc import Mapping
from typing import Any


def repaired(value: Any) -> Any:
    """Return the value with the double encoding undone in its strings. Keys were never encoded twice."""
    if isinstance(value, Mapping):
        return {key: repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return [repaired(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value
