"""What `doctor` prints to keep a worker running."""

import re
import shutil
import subprocess

import pytest

from tests.support.command_line import call_json
from tests.support.fleet import PATIENCE


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit_even_for_an_odd_path(fleet):
    unit = fleet.root / "karr-worker.service"
    unit.write_text(fleet.solo('100%z "of" $HUB').run("doctor", "--systemd").stdout)
    assert r'100%%z \"of\" $$HUB"' in unit.read_text()
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, timeout=PATIENCE)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr


def test_the_launchers_find_system_programs_and_outlive_a_step_that_runs_out_of_memory(solo):
    printed = call_json(solo, "doctor")
    assert "\nOOMPolicy=continue\n" in printed["systemd"]
    for launcher in ("crontab", "worker_crontab", "systemd"):
        path = re.search(r"PATH=(\S+)", printed[launcher])[1]
        assert {"/usr/local/sbin", "/usr/sbin", "/sbin"} <= set(path.split(":"))
