"""Turns a decision to run a command into a process's command line, with the files that it needs while it runs."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...local import files
from ...machine import child
from ...model.environment import MAX_VALUE
from ..kinds.decisions import RunCommand


@contextlib.contextmanager
def prepared(command: RunCommand, environment: Mapping[str, str], stem: Path) -> Iterator[child.Command]:
    """Yield the process to start. Its files are named after `stem`, and are removed after the block."""
    script, inputs, values = (stem.with_suffix(suffix) for suffix in (".script", ".inputs", ".values"))
    ours = {"KARR_REPO": str(command.directory), "KARR_OUTPUT": str(values)}
    files.make_folder(stem.parent, 0o700)  # These files and the output may hold secrets.
    try:
        _write(inputs, command.inputs_json)
        text = child.as_utf8(command.text)
        if command.is_script or len(command.text.encode(errors="replace")) > MAX_VALUE:
            _write(script, command.text)
            program = shlex.join(child.interpreter(command.text, is_script=command.is_script))
            text = f"exec {child.as_utf8(program)} {shlex.quote(str(script))}"
        variables = {**environment, "KARR_INPUTS": str(inputs), **command.variables, **ours}
        yield child.Command(command.preamble + text, command.directory, variables, command.timeout, grace=command.grace)
    finally:
        for path in (script, inputs):
            with contextlib.suppress(OSError):
                path.unlink()


def _write(path: Path, text: str) -> None:
    with open(path, "wb", opener=files.open_file) as file:
        file.write(text.encode(errors="surrogateescape"))
