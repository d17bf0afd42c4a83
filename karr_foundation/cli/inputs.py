"""Reads the inputs that all planning commands share: the document, the values of its parameters, and --sign."""

import functools
import sys
from pathlib import Path

from ..documents import reader
from ..documents.reader import Document
from ..machine import trust
from ..operations.actor import Sign
from .arguments import UsageError
from .context import Context


def document_of(context: Context) -> Document:
    """Read the file that the command names, or standard input."""
    if context["FILE"] and context["--input"]:
        raise UsageError("give FILE or --input, not both", context.command)
    source = context["FILE"] or context["--input"]
    if source not in (None, "-"):
        return reader.read_file(Path(source))
    if sys.stdin is None or (source is None and sys.stdin.isatty()):
        raise UsageError("give a FILE, or pipe the chain in", context.command)
    return reader.read_stream(sys.stdin.buffer, "standard input")


def parameters_of(context: Context) -> dict[str, str]:
    """Return the values that -p gives."""
    given: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in context["--param"]):
        if not equals or name in given:
            raise UsageError(
                f"-p {name} is given twice" if equals else f"-p takes NAME=VALUE, not {name!r}", context.command
            )
        given[name] = value
    return given


def signer(context: Context) -> Sign | None:
    """Return the function that signs, if --sign asks for one."""
    if not context["--sign"]:
        return None
    return functools.partial(trust.sign, key=context.hub.repository.config.get("user.signingkey"))
