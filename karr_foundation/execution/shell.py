"""Shell steps."""

from pathlib import Path

from ..errors import InvalidDocument
from ..machine import workdir
from ..model.step import DEFAULT_TIMEOUT, Step
from .site import Site
from .verdicts import Work


def timeout(site: Site, step: Step, directory: Path) -> int:
    if "timeout" in step.fields:
        return int(step.get("timeout"))
    try:
        return int(workdir.settings(directory).get("max_runtime", DEFAULT_TIMEOUT))
    except InvalidDocument as error:
        site.warn(f"using the default timeout: {error.problems[0]}")
        return DEFAULT_TIMEOUT


def consider(site: Site, step: Step, directory: Path) -> Work:
    variables = {"KARR_ROLE": "chain", "KARR_TASK": "", "KARR_CLAIM": workdir.claim_name(directory)}
    return Work(step.get("command"), directory, variables, timeout(site, step, directory))
