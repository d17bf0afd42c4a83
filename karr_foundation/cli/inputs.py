"""Reads the inputs that all planning commands share: the document, the values of its parameters, and --sign."""

import sys
from pathlib import Path

from ..documents import reader
from ..documents.reader import Document
from ..errors import KarrError
from ..machine.trust import Signer
from ..model.planning import job_files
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


def text_of(context: Context, name: str) -> tuple[str, str]:
    """Read a file of text, or standard input for `-`. Returns the text, and what to call it in a message."""
    if name == "-":
        if sys.stdin is None:
            raise UsageError("there is no standard input", context.command)
        return reader.read_text(sys.stdin.buffer, "standard input"), "standard input"
    try:
        with open(name, "rb") as stream:
            return reader.read_text(stream, name), name
    except OSError as error:
        raise KarrError(f"{name}: {error.strerror}") from None


def chain_of(context: Context) -> Document:
    """Read the one chain that the command is about. In a file with several jobs, --name picks it."""
    return job_files.chain_in(document_of(context), context.name)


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


def signer(context: Context) -> Signer | None:
    """Return the user's signer, if --sign asks for one."""
    return Signer.of(context.hub.repository.config) if context["--sign"] else None
