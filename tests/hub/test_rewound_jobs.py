"""A rewind that takes away a job, its document or a pause is noticed or told, and a restore undoes only the rewind."""

import json
import shutil

import pytest

from tests.hub.test_restoring import actions
from tests.support.alerts import inbox
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.jobs import HOUR, MINUTE, NOON, Clock, add_job
from tests.support.library import tick

NOTICES = ("other", "meta/notices")  # A changed job leaves a `job_changed` there.


def stored(fleet, ref="jobs/report"):
    return json.loads(fleet.remote.read(HUB + ref))


def test_a_restored_backup_gets_back_its_pauses_and_documents(fleet, a, monkeypatch):
    clock, backup = Clock(monkeypatch), fleet.root / "backup"
    add_job(a, fleet.traced("purge"), name="purge", schedule="@hourly")
    add_job(a, shell("old"), name="rep")
    call(a, "machine", "pause", "c")
    a.plan(fleet.traced("x"))
    shutil.copytree(fleet.remote.path, backup)
    call(a, "pause", "--name", "purge")
    add_job(a, shell("new", grace=5), name="rep")
    call(a, "machine", "pause", "c", "--for", "9h")
    tick(a)
    later = fleet.remote.refs()
    shutil.rmtree(remote := fleet.remote.path)
    backup.rename(remote)
    things = [("chain", ""), ("job", "purge"), ("job", "rep"), ("machine", "c")]
    assert actions(call_json(a, "sync", "--restore")) == {**dict.fromkeys(things, "revert"), NOTICES: "recreate"}
    assert fleet.remote.refs() == later
    clock.set(NOON + 1)
    tick(a)
    assert fleet.ran() == ["x"]


@pytest.mark.parametrize("change", ["pause", "document"])
def test_a_lost_change_alone_is_evidence_even_from_a_slow_clock(fleet, a, b, monkeypatch, change):
    clock = Clock(monkeypatch)
    add_job(a)
    earlier = fleet.remote.refs()
    clock.set(NOON - 9 * HOUR)
    call(a, "pause", "--name", "report") if change == "pause" else add_job(a, shell("new"))
    add_job(a, name="new")
    call(b, "sync")
    later = fleet.remote.refs()
    fleet.remote.restore(earlier)
    assert "the job report has forgotten a change" in call(b, "sync", code=1).stderr
    expected = {("job", "report"): "revert", ("job", "new"): "recreate"}
    notices = {NOTICES: "recreate"} if change == "document" else {}
    assert actions(call_json(b, "sync", "--restore")) == expected | notices
    assert fleet.remote.refs() == later


@pytest.mark.parametrize("keys", [{}, {"grace": 5}])
def test_a_document_added_since_stays_while_the_pause_comes_back(fleet, a, b, keys):
    add_job(a)
    earlier = fleet.remote.refs()
    add_job(a, shell("lost", **keys))
    call(a, "pause", "--name", "report")
    call(witness := fleet.clone("c"), "sync")
    fleet.remote.restore(earlier)
    add_job(b, shell("since"))
    assert actions(call_json(a, "sync", "--restore")) == {("job", "report"): "merge", NOTICES: "merge"}
    assert stored(fleet)["paused"] and "since" in stored(fleet)["document"]
    for clone in (a, b, witness):
        assert call_json(clone, "job", "show", "report")["paused"] and not call(clone, "sync").stderr


def test_a_pause_comes_back_to_a_job_and_its_chain_that_have_run_on_since(fleet, a, b, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(a, fleet.traced("x"), schedule="@hourly")
    earlier = fleet.remote.refs()
    call(a, "pause", "--name", "report")
    fleet.remote.restore(earlier)
    for hours in range(2):
        clock.set(NOON + hours * HOUR + 1)
        tick(b)
    assert actions(call_json(a, "sync", "--restore")) == {("job", "report"): "merge", ("chain", "report"): "merge"}
    assert stored(fleet)["paused"] == fleet.remote.document(HUB + "chains/report/meta")["paused"]
    assert stored(fleet)["handled"][-1][1] == NOON + HOUR
    clock.set(NOON + 2 * HOUR + 1)
    tick(b)
    assert fleet.ran() == ["x", "x"]


def test_what_was_resumed_or_edited_after_this_clone_last_looked_stays_so(fleet, a, b, monkeypatch):
    clock, step = Clock(monkeypatch), HUB + "chain/step/x"
    a.plan(shell("x"))
    pending = fleet.remote.refs()[step]
    tick(a)
    add_job(a)
    call(a, "pause", "--name", "report")
    call(a, "machine", "pause", "c", "--for", "1h")
    clock.set(NOON - 9 * HOUR)
    call(b, "resume", "--name", "report")
    add_job(b, shell("newer"))
    call(b, "machine", "pause", "c")
    good = fleet.remote.refs()
    fleet.remote.git("update-ref", step, pending)
    assert actions(call_json(a, "sync", "--restore")) == {("chain", ""): "revert"}
    assert fleet.remote.refs() == good


def test_a_machines_pause_comes_back_to_a_record_that_its_worker_has_renewed_since(fleet, a):
    record = {"name": "c", "seen": "2020-01-01T00:00:00Z"}
    fleet.remote.write(HUB + "machines/c", json.dumps(record))
    add_job(a)
    earlier = fleet.remote.refs()
    call(a, "machine", "pause", "c")
    call(a, "pause", "--name", "report")
    fleet.remote.restore(earlier)
    fleet.remote.write(HUB + "machines/c", json.dumps(record | {"seen": "2020-01-02T00:00:00Z"}))
    assert actions(call_json(a, "sync", "--restore"))["machine", "c"] == "merge"
    assert stored(fleet, "machines/c")["paused"] and stored(fleet, "machines/c")["seen"].startswith("2020-01-02")


def test_a_job_that_is_gone_without_a_record_is_told_once_and_a_removed_one_is_not(fleet, a, b):
    add_job(a, name="removed")
    earlier = fleet.remote.refs()
    add_job(a, name="new")
    call(b, "sync")
    commit = fleet.remote.refs()[HUB + "jobs/new"]
    fleet.remote.restore(earlier)
    call(fleet.clone("c"), "job", "remove", "removed")
    (warning,) = call(b, "sync").stderr.splitlines()
    assert "the job new is gone" in warning and warning.endswith(f"show {commit}:data")
    assert not call(b, "sync").stderr


def test_nothing_that_release_0_2_does_to_a_job_is_evidence(released_0_2, fleet, a, b):
    old, sleeper = released_0_2.on(b), fleet.clone("c")
    document = json.dumps({"name": "report", "steps": [shell("old")]})
    for step in "xyz":
        add_job(a, shell(step))
    call(sleeper, "sync")
    lineage = stored(fleet)["lineage"]
    old.run("pause", "--name", "report")
    assert stored(fleet)["lineage"] == lineage and not call(a, "sync").stderr
    old.run("job", "add", "-", stdin=document)
    assert "lineage" not in stored(fleet) and not call(a, "sync").stderr
    as_added = fleet.remote.refs()
    call(a, "resume", "--name", "report")
    assert not call(sleeper, "sync").stderr
    fleet.remote.restore(as_added)
    assert actions(call_json(a, "sync", "--restore")) == {("job", "report"): "revert"}
    old.run("job", "remove", "report")
    assert "the job report is gone" in call(a, "sync").stderr
    old.run("job", "add", "-", stdin=document)
    assert not call(sleeper, "sync").stderr


def test_a_rewind_reaches_notify_as_trouble_and_the_restore_as_its_end(fleet, a, monkeypatch):
    box, clock = inbox(a), Clock(monkeypatch)
    a.plan(fleet.traced("x"))
    earlier = fleet.remote.refs()
    tick(a)
    fleet.remote.restore(earlier)
    for minutes in (0, 6):
        clock.set(NOON + minutes * MINUTE)
        assert "gone back in time" in call(a, "tick", code=1).stderr
    assert box.kinds() == ["machine_trouble"] and "gone back in time" in box.events()[0]["message"]
    call(a, "sync", "--restore")
    tick(a)
    assert (box.kinds(), fleet.ran()) == (["machine_trouble", "machine_recovered"], ["x"])
