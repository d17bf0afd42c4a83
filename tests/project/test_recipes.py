"""The recipes of docs/recipes.md work as printed: over a real sshd on loopback, and through the real sudo."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.project.test_manual import blocks
from tests.support.command_line import call, call_json
from tests.support.fleet import PATIENCE, alive, finish, script, wait_for
from tests.support.servers import Sshd, new_key

PAGE = "docs/recipes.md"
IN_CONTAINER, OVER_SSH, AS_USER = blocks(PAGE, "yaml")
WORK, ACROSS = blocks(PAGE, "bash")
TOKEN = "Zebra'77\"$x"


class Recipe:
    """One job of the page, synced to `machine`. Its program runs as `user`, who may write to `shared`."""

    def __init__(self, team, machine, job, user, shared):
        self.team, self.machine, self.job, self.user, self.shared = team, machine, job, user, shared
        self.name = job.split()[1]

    def start(self, *options, then="", keys="", across=ACROSS):
        """Sync and start the job, with `then` added to its program and `keys` to its document."""
        script(self.team.folder / "bin/work", WORK + then)
        script(self.team.folder / "bin/across", "").write_text(across)
        (self.team.folder / "job.yml").write_text(self.job + keys)
        self.team.commit()
        assert self.team.sync(self.machine).stderr == ""
        call(self.machine, "job", "start", self.name, *options)

    def start_stubborn(self, **changes):
        """Tick a program that notes a TERM and goes on. Return the tick, and the program's pid and folder."""
        report = f'echo "$$ $PWD" > {self.shared}/new; mv {self.shared}/new {self.shared}/started'
        loop = "for i in $(seq 120); do sleep 1; done"
        self.start(then=f"exec 2>/dev/null; trap 'touch {self.shared}/term' TERM; {report}; {loop}", **changes)
        tick = self.machine.start("chain")
        wait_for((self.shared / "started").exists)
        pid, folder = (self.shared / "started").read_text().split()
        return tick, int(pid), Path(folder)

    def wait_until_ended(self, pid, folder):
        wait_for(lambda: not alive(pid))
        assert (self.shared / "term").exists() and not folder.parent.exists()

    def step(self):
        return call_json(self.machine, "show", "run", "--name", self.name)

    def output(self):
        return call(self.machine, "output", "run", "--name", self.name).stdout


@pytest.fixture
def machine(fleet, solo):
    (fleet.root / "token").write_text(TOKEN)
    (fleet.root / "token").chmod(0o600)
    solo.configure(secrets={"api-token": {"file": str(fleet.root / "token")}})
    return solo


@pytest.fixture
def shared():
    """A folder that another user can reach, as it cannot reach the test's own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def sshd(fleet):
    server = Sshd(fleet.root / "sshd")
    server.start()
    yield server
    server.stop()


@pytest.fixture
def over_ssh(fleet, team, machine, shared, sshd):
    key = new_key(fleet.root / "key")
    shutil.copy(key.with_suffix(".pub"), sshd.authorized_keys)
    options = sshd.settings(key)["core.sshCommand"].removeprefix("ssh ")
    user = sshd.url.removeprefix("ssh://").partition("@")[0]
    return Recipe(team, machine, OVER_SSH.replace(" app1", f" {options} {sshd.url}"), user, shared)


@pytest.fixture
def as_user(team, machine, shared):
    if os.geteuid() != 0 or not shutil.which("sudo"):
        pytest.skip("needs root, and sudo (Debian: sudo)")
    return Recipe(team, machine, AS_USER.replace("-u app", "-u nobody"), "nobody", shared)


@pytest.fixture(params=["over_ssh", "as_user"])
def recipe(request):
    return request.getfixturevalue(request.param)


def test_the_job_for_a_container_is_valid(team, machine, shared):
    Recipe(team, machine, IN_CONTAINER, None, shared).start()
    assert machine.states("in-container") == {"run": "pending"}
    subprocess.run(["bash", "-n"], input=yaml.safe_load(IN_CONTAINER)["script"], text=True, check=True)


def test_values_and_files_get_across_as_they_are_and_outputs_come_back(recipe):
    mark = recipe.shared / "mark"
    note = f'-n it\'s "$(touch {mark})" `touch {mark}`; touch {mark} \\ * ü\n}}\ntouch {mark}'
    then = f'[ "$TOKEN" = {shlex.quote(TOKEN)} ] && [ -f "$KARR_SOURCE/job.yml" ] && echo "dir=$PWD" >> "$KARR_OUTPUT"'
    recipe.start("-p", f"NOTE={note}", then=then)
    recipe.machine.tick()
    step = recipe.step()
    assert step["state"] == "done" and recipe.output().endswith(f"note: {note}\ntoken: ***\n")
    assert step["result"]["outputs"]["user"] == recipe.user
    assert not mark.exists() and not Path(step["result"]["outputs"]["dir"]).parent.exists()


def test_the_programs_exit_code_is_the_steps(recipe):
    recipe.start(then="exit 7")
    recipe.machine.tick()
    assert (recipe.step()["state"], recipe.step()["result"]["exit"]) == ("failed", 7)


def test_a_misspelt_variable_fails_the_step(over_ssh):
    over_ssh.job = over_ssh.job.replace("'NOTE TOKEN'", "'NOTE TOKN'")
    over_ssh.start()
    over_ssh.machine.tick()
    assert over_ssh.step()["state"] == "failed" and "TOKN" in over_ssh.output()


def test_a_host_that_is_down_gives_255(over_ssh, sshd):
    sshd.stop()
    over_ssh.start()
    over_ssh.machine.tick()
    assert over_ssh.step()["result"]["exit"] == 255


def test_a_cancel_ends_the_far_program(recipe):
    tick, pid, folder = recipe.start_stubborn()
    assert TOKEN not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True, errors="replace")
    call(recipe.machine, "cancel", "run", "--name", recipe.name)
    finish(tick)
    recipe.wait_until_ended(pid, folder)
    assert recipe.step()["state"] == "failed"


def test_a_timeout_ends_the_far_program(recipe):
    tick, pid, folder = recipe.start_stubborn(keys="timeout: 5s\n")
    finish(tick)
    recipe.wait_until_ended(pid, folder)
    assert recipe.step()["state"] == "failed"


def test_the_next_tick_ends_the_far_program_of_a_dead_one(recipe):
    tick, pid, folder = recipe.start_stubborn()
    tick.kill()
    tick.wait(PATIENCE)
    assert alive(pid)
    recipe.machine.tick()
    wait_for(lambda: not alive(pid))
    shutil.rmtree(folder.parent, ignore_errors=True)  # Root's tick kills the far side before that has tidied up.


def test_the_far_program_ends_when_the_workers_machine_falls_silent(over_ssh):
    group_file = over_ssh.shared / "group"
    across = ACROSS.replace("read -rt 60", "read -rt 5").replace("shift 2", f"shift 2; ps -o pgid= $$ > {group_file}")
    tick, pid, folder = over_ssh.start_stubborn(across=across)
    os.killpg(group := int(group_file.read_text()), signal.SIGSTOP)
    try:
        over_ssh.wait_until_ended(pid, folder)
    finally:
        os.killpg(group, signal.SIGCONT)
    finish(tick)
    assert over_ssh.step()["state"] == "failed"
