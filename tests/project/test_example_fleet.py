import os
import re
import subprocess

import pytest

from tests.support.fleet import PATIENCE, ROOT


@pytest.mark.slow
def test_the_example_fleet_replans_once_finishes_and_leaves_nothing_behind(tmp_path):
    scratch = tmp_path / "scratch space"
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    ran = subprocess.run(
        [ROOT / "examples/fleet/run"], env=environment, capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert (ran.returncode, ran.stderr) == (0, ""), ran.stdout
    assert ran.stdout.count("called the coordinator planner: it made changes") == 1
    assert re.findall(r"^\d +shipped .* Write (\S+)$", ran.stdout, re.MULTILINE) == ["search.html", "CHANGES"]
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
def test_the_example_night_mends_a_failed_check_and_takes_a_note(tmp_path):
    scratch = tmp_path / "scratch space"
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    ran = subprocess.run(
        [ROOT / "examples/fleet/night"], env=environment, capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert (ran.returncode, ran.stderr) == (0, ""), ran.stdout
    assert "2 cards, 2 review; 4 runs, $1.00" in ran.stdout
    assert re.findall("(?m)^Merge card (.*)$", ran.stdout) == ["2: Write README", "1: Write search.py"]
    assert list(scratch.iterdir()) == []
