"""The files under .git/karr-chain/, when they belong to another user or are damaged."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support.fleet import BARE_PATH, HUB, Fleet, Machine, alive, script, shell, wait_for
from tests.support.held_steps import HeldStep
from tests.support.library import tick
from tests.support.servers import sign_with_new_key

ALICE, BOB, GROUP = 61001, 61002, 61000


class Users:
    """Runs the program as unprivileged users of one group, in a `fleet` whose folder they can reach."""

    def __init__(self, root):
        self.fleet = Fleet(root)
        os.chown(root, 0, GROUP)
        root.chmod(0o770)
        for config in (Path.home() / ".gitconfig", root / ".gitconfig"):
            config.write_text("[user]\nname = Tester\nemail = tester@example.org\n[safe]\ndirectory = *\n")
            config.chmod(0o644)
        # Our own interpreter may lie in root's home. The system's can stand in for it.
        self._python = next(filter(self._works, (sys.executable, "/usr/bin/python3")), None)
        if not self._python:
            pytest.skip("other users cannot run this installation of the program")

    def at(self, clone, uid):
        """The same clone, worked by that user."""
        machine = Machine(self.fleet, clone.path)
        machine.program = str(self._program(self._python, uid))
        return machine

    def _works(self, python):
        probe = subprocess.run([self._program(python, ALICE), "--version"], cwd=self.fleet.root, capture_output=True)
        return probe.returncode == 0

    def _program(self, python, uid):
        start = (
            f"import runpy, site; site.addsitedir({sysconfig.get_path('purelib')!r}); "
            "runpy.run_module('karr_foundation', run_name='__main__')"
        )
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={GROUP}"]
        command = [*become, "env", f"HOME={self.fleet.root}", f"PATH={BARE_PATH}", python, "-c", start]
        return script(self.fleet.root / f"as-{uid}", f'umask 022; exec {shlex.join(command)} "$@"')


@pytest.fixture
def users():
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("needs root and setpriv, to act as other users")
    with tempfile.TemporaryDirectory() as root:  # Only its owner may enter pytest's own folder.
        users = Users(Path(root).resolve())
        yield users
        users.fleet.close()


def give(path, uid):
    subprocess.run(["chown", "-R", f"{uid}:{GROUP}", path], check=True)


def plan(machine, *steps):
    """Plan through the program, so that every file is made by the machine's user."""
    machine.run("plan", stdin=json.dumps({"steps": steps}))


def state_of(repository, id):
    return repository.document(f"{HUB}chain/step/{id}")["state"]


def state_file(machine, name, text):
    path = machine.path / ".git/karr-chain" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.slow
def test_two_users_of_a_group_shared_clone_tick_recover_and_read_output_for_each_other(users):
    fleet = users.fleet
    remote, clone = fleet.bare("remote.git", "--shared=group"), fleet.solo("clone", "--shared=group")
    clone.git("remote", "add", "origin", remote.path)
    for repository in (remote, clone):
        give(repository.path, ALICE)
    alice, bob, held = users.at(clone, ALICE), users.at(clone, BOB), HeldStep(fleet)
    fleet.trace.touch()
    fleet.trace.chmod(0o666)

    greet = 'echo "run by $(id -u)"; [ "$KARR_ATTEMPT" = 1 ] || exit 0'
    plan(alice, held.step("x", first=greet, rerun_if_lost=True), fleet.traced("y", needs=["x"]))
    doomed = held.start(alice)
    wait_for(lambda: "run by" in alice.run("output", "x").stdout)
    doomed.kill()
    doomed.wait()
    wait_for(lambda: not alive(held.pid()))

    assert bob.tick().stderr == ""
    assert (fleet.ran(), state_of(remote, "x"), state_of(remote, "y")) == (["x", "x", "y"], "done", "done")
    assert bob.run("output", "x", "--attempt", 1).stdout == f"run by {ALICE}\n"
    assert alice.run("output", "x").stdout == f"run by {BOB}\n"

    bob.run("retry", "y")
    assert alice.tick().stderr == ""
    assert (fleet.ran(), state_of(remote, "y")) == (["x", "x", "y", "y"], "done")
    bob.run("doctor")


@pytest.mark.slow
def test_a_lock_file_that_root_has_left_is_named_with_its_mend_by_the_tick_and_by_doctor(users):
    clone = users.fleet.solo()
    give(clone.path, ALICE)
    alice = users.at(clone, ALICE)
    plan(alice, shell("x"))
    alice.tick()
    alice.run("retry", "x")
    locks = list((clone.path / ".git/karr-chain/locks").iterdir())
    for lock in locks:
        give(lock, 0)

    for said in (alice.tick(code=None), alice.run("doctor", code=1)):
        advice = [line for line in (said.stdout + said.stderr).splitlines() if "chown" in line]
        assert any(str(lock) in line for lock in locks for line in advice), said

    give(clone.path, ALICE)
    alice.tick()
    assert state_of(clone, "x") == "done"
    alice.run("doctor")


def test_a_damaged_queue_of_notifications_is_named_once_and_stops_neither_steps_nor_notifications(fleet, solo):
    events = fleet.root / "events"
    solo.configure(notify=f"cat >>{events}")
    solo.plan(shell("good"), shell("bad", "false", needs=["good"]))
    path = state_file(solo, "notify.json", '{"waiting": 5}')
    solo.run("status")
    assert str(path) in solo.tick().stderr
    assert solo.states() == {"good": "done", "bad": "failed"}
    assert [json.loads(line)["event"] for line in events.read_text().splitlines()] == ["step_failed"]
    assert solo.tick().stderr == ""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notify.json", '{"waiting": [5], "told": []}'),
        ("notify.json", '{"waiting": [{"event": "step_fa'),
        ("quiet.json", '{"told": 5}'),
        ("observations.json", '{"chain ": {"at": "noon", "ages": 5}}'),
        ("obstacles.json", "[]"),
        ("boards.json", '{"/nowhere": 5}'),
        ("outage.json", '{"since": "yesterday"}'),
        ("renewals.json", '{"claims": {"t": 5}}'),
        ("retired.json", '{"chains": 5}'),
        ("seal.json", '{"ref": 5}'),
        ("seal.json", "\0\0\0\0"),
    ],
)
def test_any_damaged_state_file_is_named_and_the_steps_run(fleet, a, name, text):
    a.configure(notify="true")
    a.plan(fleet.traced("x"))
    path = state_file(a, name, text)
    assert str(path) in tick(a).warnings
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})


def test_mending_other_files_leaves_a_damaged_trust_record_in_the_way(fleet, solo):
    signers = sign_with_new_key(fleet, solo)
    solo.configure(trust={"allowed_signers": str(signers)})
    solo.run("plan", "--sign", stdin=json.dumps({"steps": [fleet.traced("x")]}))
    mendable, record = (state_file(solo, name, "[5") for name in ("quiet.json", "trust.json"))
    assert str(mendable) in tick(solo).warnings
    assert str(record) in tick(solo).warnings
    assert (fleet.ran(), record.read_text()) == ([], "[5")
