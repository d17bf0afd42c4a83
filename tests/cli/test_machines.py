"""The `machine` commands, and what `status` makes of the records."""

import json

import pytest

from tests.support.alerts import inbox
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, shell
from tests.support.jobs import Clock
from tests.support.library import tick
from tests.support.workers import put_record


def states(machine):
    return {row["name"]: row["state"] for row in call_json(machine, "machine", "list")}


def test_machines_are_listed_paused_resumed_and_forgotten(fleet, a, monkeypatch):
    assert "No machine is known" in call(a, "machine", "list").stdout
    put_record(fleet, "web10", age=2800)
    put_record(fleet, "web2", "web", version="0.2")
    put_record(fleet, "early", age=-3600)
    assert list(states(a).items()) == [("early", "alive"), ("web2", "alive"), ("web10", "silent")]
    assert "early: its clock is at least" in call(a, "machine", "list").stderr
    call(a, "machine", "pause", "WEB2", "--for", "5m")
    call(a, "machine", "pause", "early")
    call(a, "machine", "forget", "web10")
    assert states(a) == {"early": "paused", "web2": "paused"}
    Clock(monkeypatch).shift = 301
    assert states(a) == {"early": "paused", "web2": "alive"}
    call(a, "machine", "resume", "early")
    assert states(a)["early"] == "alive"
    assert "web2" in call(a, "machine", "resume", "wbe2", code=1).stderr


@pytest.mark.parametrize("name", ["../x y;$(touch pwned).lock", "010", "語" * 64])
def test_odd_names_stay_text(fleet, a, name):
    a.configure(machine=name)
    a.plan(fleet.traced("x"))
    call(a, "machine", "pause", name)
    tick(a)
    assert (states(a), fleet.ran()) == ({name: "paused"}, [])
    call(a, "machine", "resume", name)
    tick(a)
    assert (states(a), fleet.remote.steps()["x"]["claim"]["machine"]) == ({}, name)


@pytest.mark.parametrize("name", ["", "a\nb", "\udcff", "x" * 65])
def test_a_name_that_no_machine_can_have_is_refused(solo, name):
    assert "a machine's name is one line" in call(solo, "machine", "pause", name, code=2).stderr


def test_a_paused_machine_runs_only_the_clean_ups_that_it_owes(fleet, a, b):
    a.configure(machine="a")
    b.configure(machine="b")
    a.plan(fleet.traced("theirs", runs_on="b"), fleet.traced("tidy", needs=["theirs"], when="always", runs_on="a"))
    tick(b)
    pause = fleet.traced("drain", "git karr-chain machine pause a")
    after = fleet.traced("next", needs=["drain"]), fleet.traced("undrain", needs=["drain"], when="always")
    a.plan(pause, *after, name="own")
    tick(a, name="own")
    tick(a)
    assert fleet.ran() == ["theirs", "drain", "undrain"]
    call(b, "machine", "resume", "a")
    tick(a)
    assert sorted(fleet.ran()[3:]) == ["next", "tidy"]


def test_a_silent_machine_is_notified_once_after_it_has_had_time_to_renew(fleet, a, monkeypatch):
    events = fleet.root / "events"
    a.configure(notify=f"cat >> {events}")
    put_record(fleet, "gone", age=2800)
    put_record(fleet, "here")
    tick(a)
    assert not events.exists()
    let_time_pass(monkeypatch, days=0.01)
    tick(a)
    tick(a)
    (event,) = map(json.loads, events.read_text().splitlines())
    assert (event["event"], event["host"]) == ("machine_silent", "gone")


def test_the_return_of_a_silent_machine_is_told_once_and_that_of_a_forgotten_one_never(fleet, a, monkeypatch):
    box = inbox(a)
    for name in ("back", "forgotten", "gone"):
        put_record(fleet, name, age=2800)
    tick(a)
    let_time_pass(monkeypatch, days=0.01)
    tick(a)
    assert box.kinds() == ["machine_silent"] * 3
    put_record(fleet, "back")
    call(a, "machine", "forget", "forgotten")
    tick(a)
    tick(a)
    assert [(event["event"], event["host"]) for event in box.events()[3:]] == [("machine_recovered", "back")]


def test_status_on_a_laptop_says_why_no_machine_takes_a_step(fleet, a):
    put_record(fleet, "db1", "db", age=2800)
    put_record(fleet, "web1", "web", paused="ann")
    put_record(fleet, "app1", "App")
    a.plan(*(shell(label, runs_on=label) for label in ("moon", "db", "web", "app")), shell("any"))
    reasons = {id: step["reason"] for id, step in status_by_step(a).items()}
    assert "no known machine has the label moon" in reasons["moon"]
    assert "db1 is silent" in reasons["db"]
    assert "web1 is paused by ann" in reasons["web"]
    assert reasons["app"] == reasons["any"] == "ready; app1 is about to take it"
    shown = call(a, "status").stdout
    assert "karr-chain machine resume web1" in shown and "karr-chain chain" not in shown
    put_record(fleet, "app1", "App", age=2800)
    assert "karr-chain chain" not in call(a, "status").stdout


def test_an_unreadable_record_is_named_and_can_be_forgotten(fleet, a):
    fleet.remote.write(HUB + "machines/web1", "{")
    assert "unreadable machine record" in call(a, "machine", "list").stderr
    call(a, "machine", "forget", "web1")
    assert fleet.remote.refs(HUB + "machines/") == {}
