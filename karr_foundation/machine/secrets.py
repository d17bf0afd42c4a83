"""Reads the secrets that this machine's config names. Their values never leave the machine."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import KarrError
from ..model.environment import MAX_VALUE
from . import child
from .config import Config

TIMEOUT = 30

_SHORTEST = 6


def read(config: Config, name: str, environment: Mapping[str, str]) -> bytes:
    """Return a secret's value without its final line break, or raise a KarrError that holds no part of it."""
    source = config.secrets[name]
    try:
        content = (
            _from_file(config.resolve(source["file"])) if "file" in source else _printed(config, name, environment)
        )
    except OSError as error:
        raise KarrError(f"the secret {name} cannot be read: {error.filename}: {error.strerror}") from None
    value = content.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    if not value:
        raise KarrError(f"the secret {name} is empty")
    if b"\0" in value or len(value) > MAX_VALUE:
        raise KarrError(f"the secret {name} cannot be a variable: it holds a NUL, or more than {MAX_VALUE:,} bytes")
    return value


def why_too_short(name: str, value: bytes) -> str | None:
    """Return a warning if a value is so short that ordinary output will hold it by chance."""
    if len(value) >= _SHORTEST:
        return None
    harm = "masking it will garble output, and fail steps whose outputs hold it"
    return f"the secret {name} is so short that {harm}; give it {_SHORTEST} characters or more, or make it plain `env`"


def _from_file(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(2 * MAX_VALUE)


def _printed(config: Config, name: str, environment: Mapping[str, str]) -> bytes:
    """Run a secret's command. What it says on standard error may hold the secret too, and is dropped."""
    printed = bytearray()
    text = f"exec 2>/dev/null; {config.secrets[name]['command']}"
    ended = child.run(
        child.Command(text, config.path.parent, environment, TIMEOUT),
        printed.extend,
        lambda: len(printed) > 2 * MAX_VALUE,
    )
    if ended.code and not ended.stopped:
        raise KarrError(f"the secret {name} cannot be read: its command ended with {ended.detail}")
    return bytes(printed)
