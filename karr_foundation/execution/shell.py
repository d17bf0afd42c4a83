"""Shell steps."""

import os
from pathlib import Path

from ..errors import KarrError
from ..machine import workdir
from ..model.step import DEFAULT_TIMEOUT, Step
from .site import Site
from .verdicts import Work


def timeout(site: Site, step: Step, directory: Path) -> int:
    if "timeout" in step.fields:
        return int(step.get("timeout"))
    try:
        return int(workdir.settings(directory).get("max_runtime", DEFAULT_TIMEOUT))
    except KarrError as error:
        site.warn(f"using the default timeout: {error}")
        return DEFAULT_TIMEOUT


def as_utf8(text: str) -> str:
    """What `subprocess` will encode to the text's UTF-8 bytes, whatever this machine's locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def consider(site: Site, step: Step, directory: Path) -> Work:
    variables = {"KARR_ROLE": "chain", "KARR_TASK": "", "KARR_CLAIM": workdir.claim_name(directory)}
    return Work(as_utf8(step.get("command")), directory, variables, timeout(site, step, directory))
