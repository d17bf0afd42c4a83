"""Old versions of karr encoded the strings in front matter and config twice."""

from collections.abc import Mapping
from typing import Any


def repaired(value: Any) -> Any:
    """The value with that undone wherever it can have happened. Keys were never affected."""
    if isinstance(value, Mapping):
        return {key: repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return [repaired(item) for item in value]
    try:
        return value.encode("latin-1").decode() if isinstance(value, str) else value
    except UnicodeError:
        return value
