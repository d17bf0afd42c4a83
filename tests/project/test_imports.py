"""A short command loads only what it needs, and a worker loads everything first."""

import re
import subprocess
import sys

import pytest

from tests.support.fleet import ROOT, shell


@pytest.mark.parametrize("command", ["chain", "status"])
def test_a_command_on_an_unchanged_hub_loads_no_checker_planner_board_or_agent_code(a, command):
    a.plan(shell("x"), shell("y", needs="x"))
    a.tick()
    a.run(command)
    loaded = set(re.findall(r"^import '([\w.]+)'", a.run(command, env={"PYTHONVERBOSE": "1"}).stderr, re.MULTILINE))
    assert "karr_foundation.hub.hub" in loaded
    unwanted = "jsonschema operations planning.plan .board. kinds.ticket workplaces coordinator.call".split()
    assert [name for name in loaded if any(part in name for part in unwanted)] == []


def test_a_worker_loads_every_module_that_a_tick_may_need():
    program = "import sys, karr_foundation.execution.worker.changes as c; c.load_everything(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout.split()
    files = (path.relative_to(ROOT).with_suffix("") for path in (ROOT / "karr_foundation").rglob("[a-z]*.py"))
    wanted = {".".join(path.parts) for path in files if path.parts[1] != "web"} | {"jsonschema", "regex", "cronsim"}
    assert wanted - set(loaded) == set()
