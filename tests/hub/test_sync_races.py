"""Many ticks, one chain: each step runs once, and cheaply."""

import random
import time

import pytest

from karr_foundation import KarrError
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.hubs import calls_of, git_calls, record_pushes, set_step_fields
from tests.support.library import tick


def race(fleet, machines):
    """Run 72 steps in six layers, with a tick on each of `machines`."""
    choose, gate = random.Random(72), fleet.root / "gate"
    needs = {n: choose.sample(range(n // 12 * 12 - 12, n // 12 * 12), 2) if n >= 12 else [] for n in range(72)}
    machines[0].plan(*(fleet.traced(n, until_exists(gate), needs=needs[n]) for n in needs))
    ticks = [machine.start("chain") for machine in machines]
    wait_for(lambda: len(fleet.ran()) >= len(ticks))  # Each tick now holds a step, so all of them take part.
    gate.touch()
    warnings = "".join(finish(process).stderr for process in ticks)
    ran = [int(id) for id in fleet.ran()]
    assert sorted(ran) == list(needs), f"{len(ran)} starts"
    assert warnings == ""
    assert all(ran.index(need) < ran.index(n) for n in needs for need in needs[n])
    steps = fleet.remote.steps().values()
    assert {(step["state"], step["attempts"]) for step in steps} == {("done", 1)}
    assert len({step["claim"]["pid"] for step in steps}) == len(ticks)
    logged = [(entry["state"], int(entry["step"])) for entry in fleet.remote.log() if entry["event"] == "step"]
    assert sorted(logged) == [(state, n) for state in ("done", "running") for n in needs]


def test_eight_clones_with_one_identity_run_each_step_once(fleet):
    race(fleet, [fleet.clone(f"m{number}") for number in range(8)])


def test_four_ticks_in_one_clone_run_each_step_once(fleet, a):
    race(fleet, [a] * 4)


def test_a_twin_claim_is_not_taken_for_our_own_when_our_push_breaks(fleet, a, b, stores, monkeypatch):
    """Same identity, same second: only the token tells the two claims apart."""
    a.plan(shell(1))
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)

    def claim(step):
        set_step_fields(stores(b), 1, state="running")
        return step | {"state": "running"}

    a.git("config", "remote.origin.receivepack", "false")
    with pytest.raises(KarrError, match="cannot push"):
        stores(a).update_step(1, claim)


def test_the_same_tick_run_twice_in_one_second_makes_two_different_claims(fleet, monkeypatch):
    first = fleet.solo("first")
    first.plan(shell(1))
    second = fleet.solo("second")
    second.git("fetch", "--quiet", first.path, f"{HUB}*:{HUB}*")
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    tick(first)
    tick(second)
    assert first.steps()["1"]["claim"] != second.steps()["1"]["claim"]


def line(length):
    return [shell(n, needs=[n - 1] if n else []) for n in range(length)]


def test_a_line_takes_one_tick_and_one_push_a_step(fleet, a, tmp_path):
    a.plan(*line(8))
    pushes = record_pushes(fleet.remote)
    with git_calls(tmp_path) as calls:
        tick(a)
    assert set(fleet.remote.states().values()) == {"done"}
    steps = [[ref.removeprefix("chain/step/") for ref in push if not ref.startswith("log/")] for push in pushes()]
    assert steps == [["0"], *([str(n - 1), str(n)] for n in range(1, 8)), ["7"]]
    assert len(calls_of(calls, "fetch")) == 2
    for push in calls_of(calls, "push"):
        assert {"--atomic", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"} <= set(push)
        assert not [word for word in push if word.startswith("+") or word in ("-f", "--force")]
        leased = {word.partition("=")[2].partition(":")[0] for word in push if word.startswith("--force-with-lease=")}
        assert leased == {word.partition(":")[2] for word in push if ":" + HUB in word}


def test_a_local_write_starts_no_git_process(fleet, tmp_path):
    started = []
    for length in (2, 12):
        machine = fleet.solo(f"line-{length}")
        machine.plan(*line(length))
        with git_calls(tmp_path) as calls:
            tick(machine)
        assert list(machine.states().values()) == ["done"] * length
        started.append(sorted(call[0] for call in calls))
    assert started[0] == started[1]


def test_an_idle_tick_writes_and_pushes_nothing(fleet, a, tmp_path):
    a.plan(shell("ends"), shell("fails", "false"), {"id": "think", "kind": "plan"}, shell("far", runs_on="elsewhere"))
    tick(a)
    before = a.refs("refs/karr-foundation/"), fleet.remote.refs()
    with git_calls(tmp_path) as calls:
        tick(a)
        tick(fleet.clone("b"))
    assert (a.refs(), fleet.remote.refs()) == before
    assert (len(calls_of(calls, "fetch")), calls_of(calls, "push")) == (3, []), "a new clone also asks for the history"


def test_a_shell_that_was_started_ahead_of_a_refused_claim_runs_nothing(fleet, solo):
    solo.plan(fleet.traced("x"))
    lock = solo.lock(HUB + "chain/step/x")
    solo.tick(code=None)
    assert (fleet.ran(), solo.states()) == ([], {"x": "pending"})
    lock.unlink()
    solo.tick()
    assert (fleet.ran(), solo.states()) == (["x"], {"x": "done"})
