"""Notices that a worker's config, or the program itself, has changed on disk."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from ...documents import schema
from ...errors import KarrError
from ...machine import config as configs
from ..context import MachineContext

_PACKAGE_FILE = Path(__file__).parents[2] / "__init__.py"


def _version_of(path: Path) -> object:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def load_everything() -> None:
    """Load all that a tick would otherwise load on first use, since an upgrade may replace it on disk meanwhile."""
    for module in pkgutil.walk_packages([str(_PACKAGE_FILE.parent)], "karr_foundation."):
        if module.name.split(".")[1] not in ("__main__", "web"):
            importlib.import_module(module.name)
    for library in ("jsonschema", "regex", "zoneinfo"):
        importlib.import_module(library)
    for name in schema.NAMES:
        schema.load(name)


class Changes:
    """Compares the config and the installed package with those that the worker is running on."""

    def __init__(self, machine: MachineContext) -> None:
        self._machine = machine
        self._config = _version_of(machine.config.path)
        self._config_is_bad = False
        self._package = self._last_package = _version_of(_PACKAGE_FILE)

    @property
    def config_has_changed(self) -> bool:
        return _version_of(self._machine.config.path) != self._config

    def take_up_config(self) -> None:
        """Load the changed config. If it is invalid, warn and keep the old config, which may have `trust` on."""
        machine = self._machine
        self._config = _version_of(machine.config.path)
        try:
            machine.take_up(configs.load(machine.config.path))
            self._config_is_bad = False
        except KarrError as error:
            self._config_is_bad = True
            machine.warn(f"going on with the old config: {error}")
        for warning in machine.config.warnings:
            machine.warn(warning)

    def new_program_is_ready(self) -> bool:
        """Say whether another version is installed, has stayed the same since the last call, and starts.

        The new version would not start with an invalid config, so the old version runs on until the config is fixed.
        """
        last, self._last_package = self._last_package, _version_of(_PACKAGE_FILE)
        if self._last_package in (None, self._package) or self._last_package != last or self._config_is_bad:
            return False
        trial = [sys.executable, "-c", "import karr_foundation.cli.work"]
        return subprocess.run(trial, cwd="/", stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
