"""The one form in which a value is signed or hashed. A change to it would break every stored signature."""

import hashlib
import json
from typing import Any


def canonical_json(value: Any) -> bytes:
    """Return a value as compact JSON with sorted keys. Unlike in a stored document, all but ASCII is escaped."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(value: Any) -> str:
    """Return the SHA-256 of a value in that form, in hex."""
    return hashlib.sha256(canonical_json(value)).hexdigest()
