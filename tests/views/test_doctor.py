"""What `doctor` makes of this machine's bash and secrets."""

import os
import shutil

from tests.support.command_line import call_json
from tests.support.fleet import script


def findings(machine, check):
    return [(one["status"], one["detail"]) for one in call_json(machine, "doctor")["checks"] if one["check"] == check]


def test_a_bash_that_goes_on_after_a_failing_test_gets_a_warning(fleet, solo):
    assert findings(solo, "bash") == [("ok", shutil.which("bash"))]
    lax = script(fleet.root / "old/bash", f'shift; exec {shutil.which("bash")} -uo "$@"')  # It drops the -e.
    solo.env["PATH"] = f"{lax.parent}:{os.environ['PATH']}"
    [(status, detail)] = findings(solo, "bash")
    assert status == "warn" and detail.startswith(f"{lax} lets a `script` go on")


def test_a_short_secret_gets_its_warning_even_if_its_file_gets_another(fleet, solo):
    (pin := fleet.root / "pin").write_text("1\n")
    pin.chmod(0o644)
    solo.configure(secrets={"pin": {"file": str(pin)}, "long": {"command": "echo Zebra-77"}})
    fine, short, readable = findings(solo, "secrets")
    assert (fine[0], short[0], readable[0]) == ("ok", "warn", "warn")
    assert "pin is so short" in short[1] and "chmod 600" in readable[1]
