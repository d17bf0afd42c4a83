"""Ordinary mishaps around a running command: none may kill it, repeat it, or leave it unwatched."""

import contextlib
import errno
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from tests.support.boards import BOARD, make_board, ticket
from tests.support.fleet import HUB, PATIENCE, PROGRAM, Machine, alive, finish, script, shell, until_exists, wait_for
from tests.support.held_steps import tick_until
from tests.support.library import executor, tick

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
WITHOUT_THE_RIGHT_TO_KILL = "setpriv --bounding-set -kill --inh-caps -kill"
AS_ANOTHER_USER = "setpriv --reuid 61001 --regid 61001 --clear-groups"


def plan_file(fleet, *steps):
    path = fleet.root / "chain.json"
    path.write_text(json.dumps({"steps": steps}))
    return path


def crash(process, held):
    """Kill the tick of a `rerun_if_lost` step, and wait until the watchdog has ended the command."""
    process.kill()
    process.wait()
    wait_for(lambda: not alive(held.pid()))


def after_a_restart(machine):
    """Make all that the clone has noted look like the work of an earlier boot."""
    if not BOOT_ID.exists():
        pytest.skip("this system has no boot id")
    this_boot, earlier_boot = BOOT_ID.read_text().strip(), str(uuid.uuid4())
    notes = [path for path in (machine.path / ".git/karr-chain").rglob("*.json*") if this_boot in path.read_text()]
    assert notes
    for path in notes:
        path.write_text(path.read_text().replace(this_boot, earlier_boot))
    return machine


def test_a_claim_is_renewed_while_a_slow_board_holds_up_the_judging(fleet, a, b):
    ended, fetching, go = (fleet.root / name for name in ("ended", "fetching", "go"))
    project = make_board(fleet.clone("project", fleet.bare("project.git").path))
    project.git("push", "--quiet", "origin", "refs/karr/*:refs/karr/*")
    slow = f'if [ -e {ended} ]; then touch {fetching}; {until_exists(go)}; fi; exec git upload-pack "$@"'
    project.git("config", "remote.origin.uploadpack", script(fleet.root / "slow", slow))
    a.configure(lease=2)
    a.plan(ticket(repo=str(project.path)))
    holder = a.start("chain", "--command", f"{BOARD} move 1 done && touch {ended}")
    try:
        wait_for(fetching.exists)
        b.tick()
        more_than_a_lease_later = time.monotonic() + 2.5
        wait_for(lambda: time.monotonic() > more_than_a_lease_later)
        b.tick()
        assert fleet.remote.states() == {"work": "running"}
    finally:
        go.touch()
    finish(holder)
    assert [entry["state"] for entry in fleet.remote.log() if entry["event"] == "step"] == ["running", "done"]


def test_a_copy_of_a_clone_neither_kills_nor_repeats_the_command_of_the_original(fleet, a, held):
    a.plan(held.step("x", first='[ "$KARR_ATTEMPT" = 1 ] || exit 0', rerun_if_lost=True))
    holder = held.start(a)
    copy = a.copy()
    copy.tick()
    assert (alive(held.pid()), fleet.ran(), fleet.remote.states()) == (True, ["x"], {"x": "running"})
    held.release()
    finish(holder)
    copy.tick()
    assert (fleet.ran(), fleet.remote.states(), copy.states()) == (["x"], {"x": "done"}, {"x": "done"})


@pytest.mark.parametrize("successor_of", [Machine.copy, after_a_restart])
def test_a_journal_from_another_clone_or_boot_does_not_shorten_the_wait_for_the_lease(fleet, a, held, successor_of):
    a.configure(lease=3)
    a.plan(held.step("x", rerun_if_lost=True))
    holder = held.start(a)
    crash(holder, held)
    held.release()
    successor, began = successor_of(a), time.monotonic()
    successor.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "running"})
    tick_until(successor, x="done")
    assert time.monotonic() - began >= 3
    assert fleet.ran() == ["x", "x"]


class UnkillableStep:
    """A step whose first attempt times out in a process of another user, as one under `sudo` would."""

    def __init__(self, fleet):
        self.fleet = fleet
        self._group, self._cue, self._printed = (fleet.root / name for name in ("group", "cue", "printed"))
        os.mkfifo(self._cue)

    def start(self, machine, *, replaces_its_shell):
        """A `run` of the step, once `status` says that its command cannot be ended."""
        # The other user cannot reach the test's folder, so it is handed open files.
        work = "read cue <&3; yes | head -c 200000; echo all >&4; exec sleep 120"
        foreign = f"{AS_ANOTHER_USER} sh -c {shlex.quote(work)} 3<>{self._cue} 4>{self._printed}"
        foreign = f"exec {foreign}" if replaces_its_shell else f"{foreign} & wait"
        text = f'[ "$KARR_ATTEMPT" = 1 ] || exit 0; echo $$ >{self._group}; {foreign}'
        plan = plan_file(self.fleet, self.fleet.traced("x", text, timeout=1, retries=1))
        machine.program = str(script(self.fleet.root / "weak", f'exec {WITHOUT_THE_RIGHT_TO_KILL} {PROGRAM} "$@"'))
        process = machine.start("run", plan)
        wait_for(self._group.exists)
        wait_for(lambda: process.poll() is not None or "cannot be ended" in (self.shown(machine).get("reason") or ""))
        assert (self.fleet.ran(), self.shown(machine)["state"]) == (["x"], "running")
        return process

    def shown(self, machine):
        (step,) = machine.json("status", "--no-sync")["steps"]
        return step

    def print_more_than_a_pipe_holds(self):
        self._cue.write_text("now\n")
        wait_for(self._printed.read_text)

    def end(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.killpg(int(self._group.read_text()), signal.SIGKILL)
        self._group.unlink(missing_ok=True)


@pytest.fixture
def unkillable(fleet):
    probe = f"{WITHOUT_THE_RIGHT_TO_KILL} {AS_ANOTHER_USER} true"
    if os.geteuid() or not shutil.which("setpriv") or subprocess.run(probe.split(), capture_output=True).returncode:
        pytest.skip("needs root and setpriv, to start a process that the tick may not signal")
    step = UnkillableStep(fleet)
    yield step
    step.end()


def test_a_timed_out_command_that_cannot_be_ended_is_drained_and_retried_only_once_it_is_gone(fleet, a, unkillable):
    run = unkillable.start(a, replaces_its_shell=False)
    unkillable.print_more_than_a_pipe_holds()
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "running"})
    unkillable.end()
    finish(run)
    assert (fleet.ran(), fleet.remote.states()) == (["x", "x"], {"x": "done"})


@pytest.mark.parametrize("replaces_its_shell", [True, False], ids=["the leader", "a child"])
def test_term_ends_a_tick_whose_command_cannot_be_ended_and_no_later_tick_repeats_it(
    fleet, a, unkillable, replaces_its_shell
):
    run = unkillable.start(a, replaces_its_shell=replaces_its_shell)
    unkillable.print_more_than_a_pipe_holds()
    run.terminate()
    finish(run, 128 + signal.SIGTERM)
    assert fleet.remote.states() == {"x": "running"}
    a.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "running"})
    assert "cannot be ended" in unkillable.shown(a)["reason"]
    unkillable.end()
    wait_for(lambda: a.tick() and fleet.remote.states() != {"x": "running"})


@contextlib.contextmanager
def run_with_a_stalled_reader(machine, held, **fields):
    """Yield a `run -v` of one chatty step, once the pipe into which it prints is full. Nobody reads that pipe."""
    plan = plan_file(machine.fleet, held.step("x", first=f"echo $$ >{held.pid_file}; seq 50000", **fields))
    reader, writer = os.pipe()
    try:
        process = machine.start("run", "-v", plan, stdout=writer, stderr=writer)
        wait_for(lambda: not select.select([], [writer], [], 0)[1])
        yield process
    finally:
        os.close(reader)
        os.close(writer)


def detail_of_the_failure(fleet):
    wait_for(lambda: fleet.remote.states() != {"x": "running"})
    step = fleet.remote.steps()["x"]
    assert step["state"] == "failed"
    return step["result"]["detail"]


def test_a_stalled_reader_delays_no_timeout(fleet, a, held):
    with run_with_a_stalled_reader(a, held, timeout=2):
        assert "timed out" in detail_of_the_failure(fleet)
        assert not alive(held.pid())


def test_a_stalled_reader_delays_no_renewal(fleet, a, held):
    a.configure(lease=2)
    with run_with_a_stalled_reader(a, held):
        beat = fleet.remote.steps()["x"]["claim"]["beat"]
        wait_for(lambda: fleet.remote.steps()["x"]["claim"]["beat"] > beat + 1)
        assert alive(held.pid())


def test_a_stalled_reader_delays_no_cancel(fleet, a, b, held):
    # The lease is the default one. A cancel must fit between two renewals, and a short lease leaves it no room.
    with run_with_a_stalled_reader(a, held):
        b.run("cancel", "x")
        assert detail_of_the_failure(fleet) == "cancelled by Tester"
        assert not alive(held.pid())


def test_a_stalled_reader_delays_no_signal(fleet, a, held):
    with run_with_a_stalled_reader(a, held) as run:
        run.terminate()
        assert detail_of_the_failure(fleet) == "interrupted by SIGTERM"
        assert not alive(held.pid())
        assert run.wait(PATIENCE) == 128 + signal.SIGTERM


def test_a_step_does_not_start_while_its_watchdog_cannot(fleet, a):
    python = script(fleet.root / "upgrade/python", "exit 1")
    python.with_name("sitecustomize.py").write_text(f"import sys\nsys.executable = {str(python)!r}\n")
    a.plan(fleet.traced("x", f"echo $KARR_ATTEMPT >>{fleet.trace}", rerun_if_lost=True))
    said = a.tick(env={"PYTHONPATH": str(python.parent)})
    assert (fleet.ran(), fleet.remote.states()) == ([], {"x": "pending"})
    assert "watchdog" in (said.stdout + said.stderr).replace(str(fleet.root), "")
    a.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x", "1"], {"x": "done"})


def test_a_report_that_raises_as_a_step_starts_leaves_its_directory_unlocked(solo):
    def report(event):
        if event.kind == "running":
            raise RuntimeError("a bug in the caller")

    (solo.path / "place").mkdir()
    solo.plan(shell("first", repo="./place"), shell("second", repo="./place"))
    with pytest.raises(RuntimeError, match="a bug in the caller"), executor(solo, report=report) as failing:
        failing.run()
    tick(solo)
    assert solo.states()["second"] == "done"


def test_a_report_that_cannot_take_the_output_does_not_cost_a_good_command(solo, caplog):
    def report(event):
        if event.kind == "output":
            raise OSError(errno.EIO, "the display is unplugged")

    solo.plan(shell("x", "seq 50000"))
    with executor(solo, echo=True, report=report) as one:
        assert one.run() == 0
    assert solo.states() == {"x": "done"}
    assert caplog.text.count("the display is unplugged") == 1
    assert solo.run("output", "x").stdout.endswith("\n50000\n")


def test_one_run_writes_one_log_however_often_it_retries(fleet, solo):
    solo.run("run", plan_file(fleet, fleet.traced("x", '[ "$KARR_ATTEMPT" = 31 ]', retries=30, retry_delay=0)))
    assert (len(fleet.ran()), solo.states()) == (31, {"x": "done"})
    logs = {ref.partition("+")[0] for ref in solo.refs(HUB + "log/")}  # A long log goes on in RUN+000001.
    assert len(logs) == 1
    assert len([entry for entry in solo.log() if entry.get("state") == "running"]) == 31


def summary_of(ticked):
    return ticked.stdout.splitlines()[-1].rpartition(": ")[2]


def test_a_step_that_is_taken_over_from_a_silent_machine_counts_once_in_the_summary(fleet, a):
    a.plan(fleet.traced("x", rerun_if_lost=True))
    claim = "state: running\nclaim: {token: t, host: gone, lease: 0.1}"
    fleet.remote.edit(HUB + "chain/step/x", "state: pending", claim)
    assert summary_of(tick_until(a, x="done", pause=0.1)) == "1 done"


def test_a_step_that_is_taken_over_from_a_dead_tick_counts_once_in_the_summary(a, held):
    a.plan(held.step("x", rerun_if_lost=True))
    crash(held.start(a), held)
    held.release()
    assert summary_of(a.tick()) == "1 done"
