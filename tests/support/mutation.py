"""Runs a test program on a copy of the product from which one guard has been taken out."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.fleet import ROOT


def run_without(mutant, module, *arguments):
    """Run `python -m module` with `mutant.without` in place of `mutant.guard`, and return its standard error."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder)
        for source, target in (("karr_foundation",) * 2, ("schemas", "karr_foundation/schemas"), ("tests",) * 2):
            shutil.copytree(ROOT / source, copy / target)
        path = copy / "karr_foundation" / mutant.file
        path.write_text(path.read_text().replace(mutant.guard, mutant.without))
        compileall.compile_dir(copy / "karr_foundation", quiet=2)  # As an install does, or each tick would.
        done = subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=copy,
            env={**os.environ, "PYTHONPATH": folder, "TMPDIR": folder},
            capture_output=True,
            text=True,
        )
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr
