"""`cancel_after` ends a chain that waits or runs for too long, whatever the machines' wall clocks say."""

import json

import pytest

from tests.support.clocks import let_time_pass, shift_clocks
from tests.support.command_line import call
from tests.support.fleet import alive, finish
from tests.support.jobs import DAY, HOUR, NOON, Clock, add_job
from tests.support.library import tick


def plan(machine, *steps, **header):
    (path := machine.fleet.root / "chain.json").write_text(json.dumps({**header, "steps": steps}))
    return call(machine, "plan", path)


@pytest.fixture
def alerts(fleet, a):
    """Gives the alerts that machine `a` has sent."""
    (path := fleet.root / "alerts").touch()
    a.configure(notify=f"cat >>{path}; echo >>{path}")
    return lambda: [json.loads(line) for line in path.read_text().splitlines() if line]


def test_it_stops_a_running_step_and_a_retry_takes_the_whole_chain_up_again(fleet, a, held, alerts):
    handler = fleet.traced("page", needs="*", when="failed")
    steps = [held.step("slow", may_fail=True), fleet.traced("next", needs="slow"), handler]
    plan(a, *steps, cancel_after="3s")
    assert a.json("status")["format"] == 3
    process = held.start(a)
    assert "still going after its cancel_after of 3s; cancelled: slow" in finish(process).stdout
    assert not alive(held.pid())
    assert a.states() == {"slow": "failed", "next": "pending", "page": "done"}
    assert [(alert["step"], alert["reason"]) for alert in alerts()] == [("slow", "cancelled by cancel_after")]
    held.release()
    call(a, "retry", "slow")
    a.tick()
    assert set(a.states().values()) == {"done"} and fleet.ran() == ["slow", "page", "slow", "next"]


def test_ticks_from_cron_get_there_and_a_fast_clock_does_not(fleet, a, b):
    plan(a, fleet.traced("x", runs_on="moon"), cancel_after="1h")
    shift_clocks(b, wall=DAY)
    for _ in range(2):
        b.tick()
    a.tick()
    shift_clocks(a, wall=HOUR - 100, monotonic=HOUR - 100)
    a.tick()
    assert a.states() == {"x": "pending"}
    shift_clocks(a, wall=HOUR, monotonic=HOUR)
    a.tick()
    assert a.states() == {"x": "failed"}


def test_a_pause_stops_the_count_and_a_retry_gets_the_whole_time(fleet, a, monkeypatch):
    plan(a, fleet.traced("x", runs_on="moon"), cancel_after="1d")
    for command in (["pause"], ["resume"], [], ["retry", "x"]):
        if command:
            call(a, *command)
        tick(a)
        assert a.states() == {"x": "pending" if command else "failed"}
        let_time_pass(monkeypatch, 1)


def test_a_clean_up_that_does_not_start_is_dropped_so_that_the_next_time_comes(fleet, a, alerts, monkeypatch):
    clock = Clock(monkeypatch)
    steps = [fleet.traced("drain"), fleet.traced("work", needs="drain", runs_on="dead")]
    undrain = fleet.traced("undrain", needs="*", when="always", runs_on="dead")
    add_job(a, *steps, undrain, schedule="0 * * * *", cancel_after="10m")
    clock.set(NOON)
    for minutes, states in ((0, "pending pending"), (0, "pending pending"), (10, "failed pending")):
        let_time_pass(monkeypatch, minutes / 1440)
        tick(a)
        assert [a.states("report")[id] for id in ("work", "undrain")] == states.split()
    let_time_pass(monkeypatch, 14 / 1440)
    tick(a)
    assert a.states("report")["undrain"] == "pending"
    let_time_pass(monkeypatch, 1 / 1440)
    assert "the clean-up that it owed will not run: undrain" in tick(a).warnings
    [dropped] = [alert for alert in alerts() if alert["event"] == "cleanup_dropped"]
    assert dropped["steps"] == ["undrain"] and "cancel_after" in dropped["message"]
    clock.set(NOON + HOUR)
    tick(a)
    assert fleet.ran() == ["drain", "drain"]


def test_a_chain_that_has_failed_by_itself_is_left_alone(fleet, a, monkeypatch):
    plan(a, fleet.traced("x", "false"), fleet.traced("y", needs="x"), cancel_after="1h")
    tick(a)
    refs = fleet.remote.refs()
    for _ in range(2):
        let_time_pass(monkeypatch, 1)
        tick(a)
    assert fleet.remote.refs() == refs


def test_export_and_amend_keep_the_limit(fleet, a, monkeypatch):
    plan(a, fleet.traced("x", runs_on="moon"), cancel_after="1h")
    tick(a)
    let_time_pass(monkeypatch, 1)
    tick(a)
    exported = call(a, "export").stdout
    assert "cancel_after: 3600" in exported and "out_of_time" not in exported
    (path := fleet.root / "mended.yml").write_text(exported.replace("runs_on:", "x-ran-on:"))
    call(a, "plan", "--amend", path)
    tick(a)
    assert a.states() == {"x": "done"}
