"""The audit: what it records, and that it neither holds up a change nor loses one."""

import json

import pytest

from karr_foundation import Git, Jobs
from karr_foundation.hub import audit_log
from tests.support.alerts import health
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.jobs import DAY, Clock, add_job
from tests.support.library import tick
from tests.support.queues import add_noting_job, queue
from tests.support.wire import Wire
from tests.support.workers import put_record

AUDIT = "refs/karr-extra/audit/"
REFUSE_EXTRA = "! grep -q refs/karr-extra/"


def told(machine, *options):
    """The action and the name of each entry, oldest first."""
    return [(entry["action"], entry["name"]) for entry in reversed(call_json(machine, "audit", *options))]


def test_each_change_by_a_person_is_recorded_in_its_own_push_and_no_tick_writes(fleet, a, b):
    a.configure(machine="laptop")
    put_record(fleet, "web1", "web")
    pushes = fleet.root / "pushes"
    fleet.remote.hook("post-receive", f"tr '\\n' ' ' >>{pushes}; echo >>{pushes}")
    steps = [shell("x", "false"), {"id": "q", "ask": "Go?"}, shell("far", runs_on="moon")]
    (path := fleet.root / "chain.json").write_text(json.dumps({"name": "n", "params": {"P": "1"}, "steps": steps}))
    commands = [
        ("job add", "n", [path]),
        ("job start", "n", ["n", "-p", "P=2"]),
        ("answer", "n", [1, "yes"]),
        *((action, "n", [step, "--name", "n"]) for action, step in (("retry", "x"), ("skip", "x"), ("cancel", "far"))),
        *((action, "n", ["--name", "n"]) for action in ("pause", "resume")),
        ("withdraw", "n", [1]),
        ("plan", "n", [path]),
        ("amend", "n", [path]),
        ("clear", "n", ["--name", "n"]),
        ("job remove", "n", ["n"]),
        *((f"machine {action}", "web1", ["web1"]) for action in ("pause", "resume", "forget")),
    ]
    for action, _, arguments in commands:
        pushes.write_text("")
        call(a, *(["plan", "--amend"] if action == "amend" else action.split()), *arguments)
        assert [AUDIT in push and HUB in push for push in pushes.read_text().splitlines()] == [True], action
        if action in ("job start", "cancel"):
            before = fleet.remote.refs(AUDIT)
            tick(b)
            assert fleet.remote.refs(AUDIT) == before
    assert not b.refs("refs/karr-extra/")  # A machine that only works never downloads it.
    assert told(b) == [(action, name) for action, name, _ in commands]
    started = call_json(b, "audit", "--name", "n")[-2]
    assert started | {"time": None} == {
        **{"time": None, "by": "Tester <tester@example.org>", "host": "laptop"},
        **{"action": "job start", "name": "n", "detail": "started; P=2"},
    }


def test_exec_and_pool_free_are_recorded(fleet, a):
    put_record(fleet, "web1", "web")
    a.run("exec", "--on", "web", "--start-within", 1, "uptime", code=3)
    fleet.remote.write(HUB + "pools/db", "damaged")
    call(a, "pool", "free", "db")
    assert told(a) == [("exec", "exec"), ("pool free", "db")]
    assert call_json(a, "audit")[1]["detail"] == "on web1; uptime"


def test_a_command_that_changes_nothing_or_fails_records_nothing(fleet, a):
    add_job(a)
    add_job(a)
    call(a, "resume", "--name", "report")
    call(a, "clear", "--name", "other")
    call(a, "job", "remove", "other", code=1)
    fleet.remote.hook("pre-receive", f"! grep -q {HUB}")
    call(a, "job", "remove", "report", code=1)
    assert told(a) == [("job add", "report")]


def test_it_keeps_the_documents_until_their_name_is_forgotten(fleet, a, b):
    for name, secret in (("report", "hunter2"), ("report", "hunter3"), ("other", "kept")):
        add_job(a, shell("x", f"echo {secret}"), name=name, params={"P": ""})
    call(a, "job", "start", "report", "-p", "P=hunter4")
    call(a, "job", "remove", "report")
    removed, _, changed, _ = (entry["diff"] for entry in call_json(b, "audit", "--name", "report", "--diff"))
    assert "hunter3" in removed and "\n-" in changed and "hunter2" in changed and "hunter3" in changed
    call(b, "clear", "--name", "report", "--forget")
    stored = fleet.remote.git("log", "--patch", f"--glob={AUDIT}")
    assert "hunter" not in stored and "echo kept" in stored
    assert call(a, "audit").stderr == "" and len(told(a)) == 6


@pytest.mark.parametrize("then", ["audit", "sync", "tick", "another change"])
def test_a_change_lands_without_its_refused_entry_and_the_entry_follows(fleet, a, b, then):
    hook = fleet.remote.hook("pre-receive", REFUSE_EXTRA)
    a.plan(shell("x"))
    assert "waits in this clone" in call(a, "pause").stderr
    assert call_json(b, "status")["paused"] and told(b) == []
    assert "cannot add its entries to the audit" in health(a)[-1]["message"]
    hook.unlink()
    tick(a) if then == "tick" else call(a, "resume" if then == "another change" else then)
    assert sorted(told(b)) == [("pause", None), ("plan", None), ("resume", None)][: 2 + (then == "another change")]
    assert "machine_trouble" not in [entry["kind"] for entry in health(a)]


def test_a_stale_lock_on_its_ref_holds_up_no_change(fleet, a):
    add_job(a)
    lock = fleet.remote.lock(AUDIT + "new")
    add_job(a, name="second")
    lock.unlink()
    assert told(a) == [("job add", "report"), ("job add", "second")]


def test_two_people_at_once_both_get_their_entries(fleet, a, b):
    add_job(a)
    arrived, go = fleet.root / "arrived", fleet.root / "go"
    fleet.remote.hook("pre-receive", f"if mkdir {arrived} 2>/dev/null; then {until_exists(go)}; fi")
    slow = b.start("machine", "pause", "web1")
    wait_for(arrived.exists)
    call(a, "machine", "pause", "web2")
    go.touch()
    assert "audit" not in finish(slow).stderr
    assert sorted(name for _, name in told(a)) == ["report", "web1", "web2"]


@pytest.mark.parametrize("winner", ["a person", "a tick"])
def test_a_change_that_has_lost_a_race_needs_only_one_more_push(fleet, a, b, winner):
    """If it needed two, it would lose to every newcomer. Its entry still goes along if the audit has not moved."""
    add_noting_job(a)
    for value in ("done", "next") if winner == "a tick" else ():
        queue(a, value)
    wire, trace = Wire(b), fleet.root / "git-trace"
    wire.hang_push()
    slow = b.start("job", "start", "deploy", "--queue", "-p", "N=slow", env={"GIT_TRACE": str(trace)})
    wait_for(lambda: wire.holding)
    tick(a) if winner == "a tick" else queue(a, "quick")
    wire.mend()
    assert "audit" not in finish(slow).stderr
    pushes = [line for line in trace.read_text().splitlines() if "built-in: git push" in line]
    retries = [(True, True)] if winner == "a tick" else [(True, False), (False, True)]
    assert [(HUB in push, AUDIT in push) for push in pushes] == [(True, True), *retries]
    assert sum("N=slow" in entry["detail"] for entry in call_json(a, "audit")) == 1


def test_a_change_whose_reply_is_lost_is_recorded_once(fleet, a, b):
    Wire(a).lose_reply()
    add_job(a)
    assert told(b) == told(a) == [("job add", "report")]


def test_two_refs_hold_at_least_the_last_entries(fleet, a, b, monkeypatch):
    monkeypatch.setattr(audit_log, "KEPT", 3)
    for number in range(8):
        call(a, "machine", "pause", number)
        if number == 1:
            told(b)  # This clone then sleeps while those entries expire, which is no loss.
    assert [name for _, name in told(b)] == list("34567")
    assert set(fleet.remote.refs(AUDIT)) == {AUDIT + "new", AUDIT + "old"}


@pytest.mark.parametrize("loss", ["restored", "deleted", "overwritten"])
def test_a_clone_that_has_seen_an_entry_puts_it_back(fleet, a, b, loss):
    add_job(a)
    first = fleet.remote.refs(AUDIT)[AUDIT + "new"]
    call(a, "job", "remove", "report")
    if loss == "overwritten":
        fleet.remote.write(AUDIT + "new", "garbage")
    else:
        fleet.remote.git("update-ref", *([AUDIT + "new", first] if loss == "restored" else ["-d", AUDIT + "new"]))
    assert "this clone puts them back" in call(a, "audit").stderr
    assert told(b) == [("job add", "report"), ("job remove", "report")]


def test_since_picks_by_age_and_a_hub_without_a_remote_has_an_audit_too(solo, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(solo)
    clock.shift += 2 * DAY
    call(solo, "job", "remove", "report")
    assert told(solo, "--since", "1d") == [("job remove", "report")]
    with Git(solo.path) as git:
        assert len(Jobs(git).audit("report", since=3 * DAY)) == 2
