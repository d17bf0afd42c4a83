"""Conditions, handlers, a step's own question and `start_within`, through real ticks."""

import json

from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, shell
from tests.support.hubs import before_push, program_on
from tests.support.library import answer, tick


def test_a_chain_skips_excuses_and_handles_and_shows_each_for_what_it_is(fleet, solo):
    solo.plan(
        fleet.traced("lint", "false", may_fail=True),
        fleet.traced("vacuum", needs="lint", runs_on="moon", **{"if": "MODE == full"}),
        fleet.traced("dump", f"test -e {fleet.root}/mended", needs="vacuum"),
        fleet.traced("page", needs="dump", when="failed"),
        params={"MODE": {"choices": ["quick", "full"]}},
        values={"MODE": "quick"},
    )
    tick(solo)
    assert fleet.ran() == ["lint", "dump", "page"]
    assert call_json(solo, "status", "--check", code=3)["counts"]["failed"] == 2
    (fleet.root / "mended").touch()
    assert call(solo, "retry", "dump").stderr == ""
    tick(solo)
    assert fleet.ran()[3:] == ["dump"]
    rows = {line.split()[0]: line.split()[1] for line in call(solo, "status", "--check").stdout.splitlines()[3:]}
    assert rows == {"lint": "failed", "vacuum": "skipped", "dump": "done", "page": "skipped"}
    assert "page\\nskipped\\non failure" in call(solo, "graph", "--format", "dot").stdout


def test_two_machines_that_reach_an_ask_step_at_once_put_one_question(fleet, a, b):
    a.plan({"id": "go", "ask": "Ship it?"}, fleet.traced("ship", needs="go"), params={"VERSION": "1.10"})
    before_push(a, program_on(b, "chain"))
    assert "question #1 is open" in tick(a).text
    (asked,) = call_json(a, "questions", "--all")
    assert (asked["question"], asked["options"], asked["context"]) == ("Ship it?", ["yes", "no"], "VERSION: 1.10")
    answer(b, 1, "yes")
    tick(a)
    assert fleet.ran() == ["ship"]


def test_a_retry_asks_again_and_no_earlier_answer_counts(fleet, solo):
    solo.plan({"id": "go", "ask": "Ship it?"}, fleet.traced("ship", needs="go"))
    tick(solo)
    answer(solo, 1, "no")
    tick(solo)
    assert status_by_step(solo)["go"]["fix"] == "git karr-chain retry go"
    assert call(solo, "retry", "go").stderr == ""
    tick(solo)
    answer(solo, 2, "yes")
    call(solo, "retry", "go")
    tick(solo)
    tick(solo)
    assert (fleet.ran(), [question["id"] for question in call_json(solo, "questions")]) == ([], [3])
    call(solo, "withdraw", 3)
    tick(solo)
    assert solo.states() == {"go": "stale", "ship": "pending"}


def test_any_machine_fails_a_step_that_nobody_starts_in_time_but_a_pause_does_not_count(fleet, a, b, monkeypatch):
    b.configure(labels=["far"])
    a.plan(fleet.traced("far", runs_on="far", start_within="1h"), fleet.traced("page", needs="far", when="failed"))
    tick(a)
    call(a, "pause")
    let_time_pass(monkeypatch, 1)
    call(a, "resume")
    tick(a)
    assert a.states()["far"] == "pending"
    let_time_pass(monkeypatch, 1)
    tick(a)
    tick(b)
    assert fleet.remote.steps()["far"]["result"]["detail"] == "no machine with the label far started it within 1h"
    assert fleet.ran() == ["page"]


def test_a_machine_does_not_start_a_step_that_it_has_seen_wait_too_long(fleet, solo, monkeypatch):
    solo.plan(fleet.traced("late", repo="later", start_within=60))
    tick(solo)
    (solo.path / "later").mkdir()
    let_time_pass(monkeypatch, 1)
    tick(solo)
    assert (fleet.ran(), solo.states()) == ([], {"late": "failed"})


def test_a_chain_in_a_later_format_is_refused(fleet, solo):
    solo.plan(fleet.traced("x"))
    solo.edit(HUB + "chain/meta", "format: 1", "format: 4")
    assert "in format 4; upgrade" in tick(solo).warnings and fleet.ran() == []


def test_flags_take_durations(solo):
    solo.run("run", "-", stdin=json.dumps([shell("x")]))
    call(solo, "status", "--max-age", "1h30m")
    call(solo, "wait", "--timeout", "2d")
    assert "deadline" in call_json(solo, "ask", "Go?", "--wait", "5m")
