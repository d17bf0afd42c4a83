"""Runs `jsonschema` on a value, unless that very value has passed the same schema before.

Importing `jsonschema` takes a tenth of a second, and an idle tick reads only documents that earlier ticks have checked.
The command line therefore keeps the hashes of the values that have passed in a cache file.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..recent import Recent
from . import schema as schemas

_MOST_CACHE_BYTES = 2**20  # That holds about 30,000 hashes. A fuller file is started afresh.

_JSON_TYPES: dict[type, str] = {str: "string", dict: "object", list: "array"}

_passed_earlier: set[str] = set()
_passed_now: Recent[str, None] = Recent(12_000)


def errors(value: Any, reference: str) -> Iterator[Any]:
    """Yield the errors that `jsonschema` finds in a value, given the reference of a schema."""
    key = hashlib.blake2b(repr(value).encode(), digest_size=16, key=_schema_hash(reference)).hexdigest()
    if key in _passed_earlier or key in _passed_now:
        return
    error = None
    for error in _validator(reference).iter_errors(value):
        yield error
    if error is None:
        _passed_now.add({key: None})


@contextlib.contextmanager
def cached_in(path: Path) -> Iterator[None]:
    """Trust the hashes in a cache file during the block, and add the new ones after it.

    Our user must own the file, or its directory if it is new, so a run under `sudo` neither trusts nor takes it over.
    """
    is_ours = False
    with contextlib.suppress(OSError):
        nearest = next(each for each in (path, *path.parents) if each.exists())
        if is_ours := path.is_absolute() and nearest.stat().st_uid == os.geteuid():
            _passed_earlier.update(path.read_text("latin-1").split())
    try:
        yield
    finally:
        if is_ours and (new := _passed_now.keys()):
            with contextlib.suppress(OSError):
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with path.open("a") as file:
                    if file.tell() > _MOST_CACHE_BYTES:
                        file.truncate(0)
                    file.write("".join(f"{key}\n" for key in new))


@functools.cache
def _schema_hash(reference: str) -> bytes:
    return hashlib.blake2b(repr(schemas.load(reference)).encode()).digest()


@functools.cache
def _validator(reference: str) -> Any:
    """Return a validator that finds the same errors as the standard one, several times as fast on valid steps."""
    import jsonschema

    standard = jsonschema.Draft202012Validator
    validators: dict[int, Any] = {}
    by_rules: dict[str, Any] = {}  # Schemas that differ only in their description share a validator.
    passed_shapes: Recent[tuple[int, str], None] = Recent(1000)
    passed_scalars: Recent[tuple[int, str | int], None] = Recent(1000)

    def descend(validator: Any, value: Any, schema: Any, key: str | int) -> Any:
        """Check one key or item. `jsonschema` would build a new validator for each, which is most of its time."""
        if (inner := validators.get(id(schema))) is None:
            rules = repr({**schema, "description": None} if isinstance(schema, dict) else schema)
            inner = validators[id(schema)] = by_rules.setdefault(rules, validator.evolve(schema=schema))
        is_small = type(value) is int or (type(value) is str and len(value) < 200)  # Most recur in other steps.
        if is_small and (id(inner), value) in passed_scalars:
            return ()
        if not inner.is_valid(value):
            return validator.descend(value, schema, path=key)
        if is_small:
            passed_scalars.add({(id(inner), value): None})
        return ()

    def properties(validator: Any, described: Any, value: Any, _schema: Any) -> Iterator[Any]:
        for key in filter(described.__contains__, value) if isinstance(value, dict) else ():
            if found := descend(validator, value[key], described[key], key):
                yield from found

    def items(validator: Any, described: Any, value: Any, _schema: Any) -> Iterator[Any]:
        for index, item in enumerate(value if isinstance(value, list) else ()):
            yield from descend(validator, item, described, index)

    def all_of(validator: Any, rules: Any, value: Any, schema: Any) -> Iterator[Any]:
        """Check each shape of step once. Our `allOf` rules look only at which keys are present, and at `kind`."""
        shape = id(rules), repr(([*value], value.get("kind")) if isinstance(value, dict) else value)
        if shape not in passed_shapes:
            yield from (found := list(standard.VALIDATORS["allOf"](validator, rules, value, schema)))
            if not found:
                passed_shapes.add({shape: None})

    def of_type(validator: Any, types: Any, value: Any, schema: Any) -> Any:
        """Pass the commonest cases without a look at `jsonschema`'s table of types."""
        is_plain = _JSON_TYPES.get(type(value)) in (types if type(types) is list else (types,))
        return () if is_plain else standard.VALIDATORS["type"](validator, types, value, schema)

    keywords = {"type": of_type, "properties": properties, "items": items, "allOf": all_of}
    return jsonschema.validators.extend(standard, keywords)(schemas.load(reference))  # type: ignore[no-untyped-call]
