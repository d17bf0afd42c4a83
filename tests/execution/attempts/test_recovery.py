"""What a machine does about its own ticks that died, and its own claims that went astray."""

import json
import os
import signal
import subprocess

import pytest

from karr_foundation.machine.journal import Journal
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.step import StepAddress
from tests.support.fleet import HUB, alive, finish, shell, wait_for
from tests.support.held_steps import HeldStep
from tests.support.wire import Wire


def kill(process):
    process.kill()
    process.wait()


def journals(machine):
    return list((machine.path / ".git/karr-chain/journal").glob("*"))


def test_the_next_tick_ends_the_orphan_before_it_records_the_loss(fleet, a, held):
    gone = f"! ps -o stat= -p $(cat {held.pid_file}) | grep -qv Z"
    a.plan(held.step("x", first='trap "" TERM', retries=2), shell("tidy", gone, needs=["x"], when="always"))
    kill(held.start(a))
    assert alive(held.pid())
    a.tick()
    steps = fleet.remote.steps()
    assert (steps["x"]["state"], steps["tidy"]["state"], fleet.ran()) == ("failed", "done", ["x"])
    assert "died while it ran" in steps["x"]["result"]["detail"]
    assert journals(a) == []


def test_orphans_are_ended_even_offline_and_when_their_leader_is_gone(fleet, a, held):
    wire, child = Wire(a), fleet.root / "child"
    a.plan(held.step("x", first=f"sleep 120 & echo $! >{child}"))
    kill(held.start(a))
    held.release()
    wait_for(lambda: not alive(held.pid()))
    assert alive(int(child.read_text()))
    wire.cut()
    a.tick(code=1)
    assert not alive(int(child.read_text()))


def test_a_live_tick_ends_the_orphan_of_a_dead_one_before_it_takes_its_directory(fleet, solo, held):
    other = HeldStep(fleet, "other")
    gone = f"! ps -o stat= -p $(cat {held.pid_file}) | grep -qv Z"
    (solo.path / "place").mkdir()
    solo.plan(held.step("1", repo="./place"), other.step("2"), shell("3", gone, repo="./place", needs=["2"]))
    doomed = held.start(solo)
    survivor = other.start(solo)
    kill(doomed)
    other.release()
    finish(survivor)
    assert solo.states() == {"1": "failed", "2": "done", "3": "done"}


@pytest.mark.parametrize("leader", ["alive", "gone"])
def test_a_recycled_process_id_is_left_alone(fleet, solo, held, leader):
    solo.plan(held.step("x"))
    kill(held.start(solo))
    os.killpg(held.pid(), signal.SIGKILL)
    text = "sleep 120 >/dev/null & echo $!; " + ("wait" if leader == "alive" else "")
    with subprocess.Popen(["sh", "-c", text], stdout=subprocess.PIPE, start_new_session=True) as stranger:
        try:
            member = int(stranger.stdout.readline())
            if leader == "gone":
                stranger.wait()
            (journal,) = journals(solo)
            recycled = journal.read_text().replace(f'"group": {held.pid()},', f'"group": {stranger.pid},')
            assert recycled != journal.read_text()
            journal.write_text(recycled)
            solo.tick()
            assert alive(member)
        finally:
            os.killpg(stranger.pid, signal.SIGKILL)
    assert solo.states() == {"x": "failed"}


def test_a_step_that_keeps_killing_its_tick_is_repeated_three_times(fleet, solo):
    solo.plan(fleet.traced("x", "kill -9 $PPID; sleep 120", rerun_if_lost=True))
    for _ in range(4):
        solo.tick(code=-signal.SIGKILL)
    solo.tick()
    assert (fleet.ran(), solo.states()) == (["x"] * 4, {"x": "failed"})


def test_a_claim_that_lands_late_goes_back_to_pending_uncounted(fleet, a):
    wire = Wire(a)
    a.plan(fleet.traced("x", f"echo $KARR_ATTEMPT >>{fleet.trace}"))
    wire.delay_push()
    assert "cannot push" in a.tick().stderr
    assert (fleet.ran(), fleet.remote.states()) == ([], {"x": "pending"})
    a.tick("--for", 0)  # Looks for the claim too early, and must not forget it.
    wire.mend()
    wait_for(lambda: fleet.remote.states() == {"x": "running"})
    a.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x", "1"], {"x": "done"})
    assert journals(a) == []


def test_a_tick_killed_between_claim_and_start_costs_no_attempt(fleet, a):
    wire = Wire(a)
    a.plan(fleet.traced("x", f"echo $KARR_ATTEMPT >>{fleet.trace}"))
    wire.hang_reply()
    tick = a.start("chain")
    wait_for(lambda: wire.holding and fleet.remote.states() == {"x": "running"})
    kill(tick)
    wire.mend()
    a.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x", "1"], {"x": "done"})


def test_a_result_that_only_the_journal_has_is_not_lost(fleet, a, held):
    a.plan(held.step("x"))
    tick = held.start(a)
    lock = a.lock(HUB + "chain/step/x")
    held.release()
    assert "takes them from its journal" in finish(tick).stderr
    assert fleet.remote.states() == {"x": "running"}
    lock.unlink()
    a.tick()
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})


def test_a_torn_or_foreign_line_in_a_journal_spoils_only_itself(tmp_path):
    journal = Journal.new(tmp_path)
    journal.claiming("one", StepAddress("", "x"), None)
    journal.claiming("two", StepAddress("", "y"), None)
    assert Journal.abandoned(tmp_path) == []
    journal.close()
    (path,) = (tmp_path / "journal").iterdir()
    torn = json.dumps({"token": "one", "outcome": ["done", "exit=0"]})[:-3]
    path.write_bytes(path.read_bytes().rstrip() + b'\n\xff\0\n[]\n7\n{"token": "three"}\n' + torn.encode())
    (adopted,) = Journal.abandoned(tmp_path)
    adopted.ended("two", Outcome("done", "exit=0"))
    adopted.close()
    (again,) = Journal.abandoned(tmp_path)
    again.close()
    assert {token: note.outcome for token, note in again.entries.items()} == {
        "one": None,
        "two": Outcome("done", "exit=0"),
    }


def test_a_journal_does_not_grow_with_the_claims_that_are_closed(tmp_path):
    journal, outcome = Journal.new(tmp_path), Outcome("done", "x" * 10_000)
    for token in map(str, range(400)):
        journal.claiming(token, StepAddress("", "x"), None)
        journal.ended(token, outcome)
        if token != "399":
            journal.accounted_for(token)
    journal.close()
    (path,) = (tmp_path / "journal").iterdir()
    (adopted,) = Journal.abandoned(tmp_path)
    adopted.close()
    assert path.stat().st_size < 1.1 * 2**20
    assert {token: entry.outcome for token, entry in adopted.entries.items()} == {"399": outcome}
