"""The command `job import`."""

import os
import pwd

import pytest
import yaml

from tests.support.command_line import Screen
from tests.support.fleet import Machine

USER = pwd.getpwuid(os.geteuid()).pw_name
CRONTAB = "MAILTO=ops\n# Say hello\n0 1 * * * echo héllo > greeting\n@reboot true\n"


@pytest.fixture
def nowhere(fleet):
    """A machine named web1, in a folder that is in no repository."""
    (fleet.root / "nowhere").mkdir()
    machine = Machine(fleet, fleet.root / "nowhere")
    machine.configure(machine="web1")
    return machine


def test_it_needs_no_hub_and_prints_only_the_file_on_standard_output(nowhere, solo):
    done = nowhere.run("job", "import", stdin=CRONTAB, env={"PYTHONIOENCODING": "ascii"})
    file = yaml.safe_load(done.stdout)
    assert file["each_machine"] == "web1"
    assert list(file["jobs"].values()) == [{"schedule": "0 1 * * *", "command": "echo héllo > greeting"}]
    assert "warning: standard input:1: MAILTO" in done.stderr and "warning: standard input:4: @reboot" in done.stderr
    assert f"need `git karr-chain work` on web1, run by {USER}" in done.stderr
    assert list(nowhere.path.iterdir()) == []
    solo.configure(machine="web1")
    (warning,) = solo.run("job", "add", "--dry-run", "-", stdin=done.stdout).stderr.splitlines()
    assert "no known worker has the label web1" in warning


def test_json_is_the_same_file_with_the_warnings(nowhere, solo):
    printed = nowhere.run("job", "import", "--quiet", stdin=CRONTAB)
    assert [line.split(":")[0] for line in printed.stderr.splitlines()] == ["warning", "warning"]
    file = nowhere.json("job", "import", "-", stdin=CRONTAB)
    assert [warning["line"] for warning in file.pop("x-warnings")] == [1, 4]
    assert file == yaml.safe_load(printed.stdout)
    as_json = nowhere.run("job", "import", "--json", stdin=CRONTAB).stdout
    assert [job["change"] for job in solo.json("job", "add", "--dry-run", "-", stdin=as_json)] == ["added"]


def test_imports_of_two_hosts_and_two_files_replace_nothing_in_one_hub(nowhere, solo):
    for host, file in (("web1", "php"), ("web1", "certbot"), ("web2", "php")):
        nowhere.configure(machine=host)
        (nowhere.path / file).write_text(f"@daily {USER} bin/clean\n")
        solo.run("job", "add", "-", stdin=nowhere.run("job", "import", file, "--system").stdout)
    expected = ["web1_system_certbot_clean", "web1_system_php_clean", "web2_system_php_clean"]
    assert sorted(job["name"] for job in solo.json("job", "list")) == expected


@pytest.mark.parametrize(
    ("file", "message"),
    [("bad", "bad:2: '25' is no hour"), ("missing", "missing: No such file"), (".", ".: Is a directory")]
    + [("/dev/zero", "/dev/zero: larger than the limit"), ("/etc/cron.d/any", "/etc/cron.d/any: cron reads")],
)
def test_bad_input_prints_no_file(nowhere, file, message):
    (nowhere.path / "bad").write_text("@daily true\n0 25 * * * true\n")
    done = nowhere.run("job", "import", file, code=1)
    assert done.stdout == "" and done.stderr.startswith(f"error: {message}")


def test_an_empty_crontab_is_named(nowhere):
    assert nowhere.run("job", "import").stderr == "warning: standard input: there is no job to import\n"


def test_on_a_terminal_it_waits_for_no_input_and_passes_on_no_control_character(nowhere):
    assert "give a FILE" in Screen(nowhere, "job", "import").read()
    (nowhere.path / "a\x1b[2J\nb").write_text("# \x1b[2J\n@reboot \x1b[2J\n@daily echo \x1b[2J\n")
    seen = Screen(nowhere, "job", "import", "a\x1b[2J\nb").read()
    assert "\x1b" not in seen and r'command: "echo \e[2J"' in seen
