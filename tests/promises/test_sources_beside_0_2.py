"""The real release 0.2 runs no synced job without its source, and releases no signed approval."""

import json

import pytest

from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.support.alerts import inbox
from tests.support.clocks import shift_clocks
from tests.support.fleet import HUB, script, shell
from tests.support.sources import stored_trees


@pytest.fixture
def old(released_0_2, b):
    return released_0_2.on(b)


def test_it_neither_runs_a_synced_job_nor_records_a_skip(fleet, a, old, team):
    script(old.path / "bin/work", f"echo stale >>{fleet.trace}")
    team.jobs(night={"schedule": daily_ten_minutes_ago(), "command": "bin/work"})
    team.program("bin/work", "synced")
    tree = team.release(a)["tree"]
    a.run("job", "start", "night")
    for day in (0, 1, 2):
        for machine in (a, old):
            shift_clocks(machine, wall=day * DAY)
        before = fleet.remote.refs(HUB + "jobs/")
        assert "upgrade git karr-chain" in old.tick().stderr
        old.run("job", "start", "night", code=1)
        assert fleet.remote.refs(HUB + "jobs/") == before and fleet.ran() == ["synced"] * day
        a.tick()
    old.run("prune")
    assert a.json("job", "show", "night")["passed_over"] == [] and stored_trees(fleet) == {tree}


def test_its_job_add_leaves_no_source_behind_and_the_next_sync_takes_the_job_back(fleet, a, old, team):
    team.jobs(night="true")
    team.release(a)
    old.run("job", "add", "-", stdin=json.dumps({"name": "night", "steps": [shell("x")]}))
    assert a.json("job", "show", "night")["source"] is None
    assert "1 changed" in team.sync(a).stdout and a.json("job", "show", "night")["source"]


def test_it_runs_the_jobs_of_a_file_that_need_nothing_new_and_passes_their_events_on(fleet, a, old, team):
    box = inbox(old)
    for word in ("first", "second"):
        team.jobs(plain=f"echo {word} >>{fleet.trace}", other="true")
        a.run("job", "add", team.folder / "jobs.yml")
    old.run("job", "start", "plain")
    assert old.tick().stderr == "" and fleet.ran() == ["second"] and box.kinds() == ["job_changed"]


def test_its_answer_and_its_tick_release_no_signed_approval(fleet, a, old):
    approve = {"id": "ok", "ask": {"question": "Go?", "approvers": "approver@example.org"}}
    assert "add --sign" in a.run("plan", stdin=json.dumps([approve, fleet.traced("x", needs="ok")])).stderr
    box = inbox(a)
    a.tick()
    old.run("answer", 1, "yes", code=None)
    assert fleet.remote.refs(HUB + "questions/1/answer") and "unreadable step" not in old.tick().stderr
    a.tick()
    assert not fleet.ran() and [question["state"] for question in a.json("questions")] == ["open"]
    assert box.kinds().count("question_waiting") == 1
