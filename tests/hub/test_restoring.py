"""What `sync --restore` puts back, what it leaves alone, and what it says."""

import pytest

from karr_foundation.hub.lost_changes import has_lost_a_decision
from karr_foundation.model.step import Step
from tests.support.alerts import inbox
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, shell, wait_for
from tests.support.jobs import NOON, Clock, add_job
from tests.support.library import tick
from tests.support.sources import JobsRepository
from tests.support.wire import Wire


def actions(answer):
    return {(each["kind"], each["name"]): each["action"] for each in answer["restored"] if each["kind"] != "log"}


@pytest.fixture
def rewound(fleet, a):
    """Rewinds the remote to before `a` ran one chain, cleared another and added a job. Gives the later refs."""
    a.plan(fleet.traced("x"))
    a.plan(shell("y", runs_on="moon"), name="cleared")
    earlier = fleet.remote.refs()
    tick(a)
    call(a, "clear", "--name", "cleared")
    add_job(a, name="added")
    later = fleet.remote.refs()
    fleet.remote.restore(earlier)
    return later


def test_a_dry_run_lists_what_the_restore_then_puts_back(fleet, a, rewound):
    before = fleet.remote.refs()
    words = call(a, "sync", "--restore", "--dry-run").stdout
    for line in (
        "Would put back:",
        "the default chain: as this",
        "chain cleared: removed",
        "job added: anew",
        "1 run log",
    ):
        assert line in words
    listed = call_json(a, "sync", "--restore", "--dry-run")
    assert actions(listed) == {
        ("chain", ""): "revert",
        ("chain", "cleared"): "remove",
        ("job", "added"): "recreate",
        ("history", "cleared"): "recreate",
        ("other", "meta/cleared"): "recreate",
    }
    assert (listed["published"], len(listed["evidence"]), a.refs()) == (0, 2, rewound)
    assert "gone back in time" in call(a, "sync", code=1).stderr and fleet.remote.refs() == before
    changed = {ref.removeprefix(HUB) for ref, _ in before.items() ^ rewound.items()}
    assert {ref for each in listed["restored"] for ref in each["refs"]} == changed
    assert call_json(a, "sync", "--restore") == listed | {"published": len(changed)}
    assert fleet.remote.refs() == rewound


@pytest.mark.parametrize("flags", [[], ["--accept-remote"]])
def test_a_dry_run_of_anything_else_is_refused(fleet, a, rewound, flags):
    assert "--restore" in call(a, "sync", "--dry-run", *flags, code=2).stderr
    assert a.refs() == rewound


@pytest.mark.parametrize("keeps_its_books", [True, False])
def test_without_a_rewind_nothing_that_was_cleared_or_removed_is_revived(fleet, a, b, keeps_its_books):
    a.plan(fleet.traced("x"), name="n")
    add_job(a)
    call(b, "sync")
    tick(a)
    call(a, "clear", "--name", "n", "--forget")
    call(a, "job", "remove", "report")
    if not keeps_its_books:
        b.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in b.refs("refs/karr-local/")))
    good = fleet.remote.refs()
    assert "has not gone back" in call(b, "sync", "--restore").stdout
    assert b.refs() == fleet.remote.refs() == good


def test_what_the_remote_shows_as_cleared_or_removed_stays_so_after_a_real_rewind(fleet, a, b, monkeypatch):
    clock, step = Clock(monkeypatch), HUB + "chain/step/x"
    a.plan(fleet.traced("x"))
    pending = fleet.remote.refs()[step]
    tick(a)
    a.plan(fleet.traced("y"), name="n")
    add_job(a)
    call(b, "sync")
    clock.set(NOON)
    call(a, "job", "start", "report")
    tick(a)
    call(a, "clear", "--name", "n")
    call(a, "job", "remove", "report")
    good = fleet.remote.refs()
    fleet.remote.git("update-ref", step, pending)
    restored = actions(call_json(b, "sync", "--restore"))
    assert restored == {("chain", ""): "revert", ("chain", "n"): "leave", ("job", "report"): "leave"}
    assert b.refs() == fleet.remote.refs() == good


def test_what_has_left_no_trace_in_a_history_is_not_revived_either(fleet, a, b):
    step = HUB + "chain/step/x"
    a.plan(fleet.traced("x"))
    pending = fleet.remote.refs()[step]
    tick(a)
    for _ in range(2):
        a.plan(fleet.traced("y"), name="n")
    add_job(a)
    call(b, "sync")
    tick(a)
    call(a, "clear", "--name", "n", "--forget")
    call(a, "job", "remove", "report")
    good = fleet.remote.refs()
    fleet.remote.git("update-ref", step, pending)
    restored = actions(call_json(b, "sync", "--restore"))
    left = [("chain", "n"), ("history", "n"), ("job", "report")]
    assert restored == {("chain", ""): "revert", **dict.fromkeys(left, "leave")}
    tick(b)
    assert (b.refs(), fleet.ran()) == (good, ["x", "y"])


@pytest.mark.parametrize(("only_the_job", "keys"), [(False, {}), (True, {}), (False, {"cancel_after": "1h"})])
def test_a_removed_job_that_comes_back_is_noticed_and_removed_again(fleet, a, b, monkeypatch, only_the_job, keys):
    clock, job = Clock(monkeypatch), HUB + "jobs/report"
    add_job(a, fleet.traced("x"), schedule="@hourly", **keys)
    earlier = fleet.remote.refs()
    clock.set(NOON + 1)
    tick(a)
    call(a, "job", "remove", "report")
    call(b, "sync")
    later = fleet.remote.refs()
    fleet.remote.restore(later | {job: earlier[job]} if only_the_job else earlier)
    assert "the job report is back" in call(b, "sync", code=1).stderr
    assert actions(call_json(b, "sync", "--restore"))["job", "report"] == "remove"
    tick(b)
    assert (fleet.remote.refs(), fleet.ran()) == (later, ["x"])


@pytest.mark.parametrize("junk", ["{", "[]", '{"chains": 1, "jobs": 2}', '{"chains": [{}, "\\ud800"], "jobs": [null]}'])
def test_a_damaged_list_of_removals_is_begun_anew(fleet, a, junk):
    fleet.remote.write(HUB + "meta/cleared", junk)
    a.plan(shell("x"))
    id = fleet.remote.document(HUB + "chain/meta")["id"]
    call(a, "clear")
    assert fleet.remote.document(HUB + "meta/cleared")["chains"] == [id]


def test_a_folded_chain_is_put_back_with_the_history_that_holds_its_steps(fleet, a):
    a.plan(shell("x"))
    a.plan(shell("first"), name="n")
    call(a, "clear", "--name", "n")
    earlier = fleet.remote.refs()
    a.plan(shell("second"), name="n", keep=5)
    tick(a)
    later = fleet.remote.refs()
    fleet.remote.restore(earlier)
    call(a, "sync", "--restore")
    assert fleet.remote.refs() == later


def test_a_remote_that_has_lost_the_whole_hub_gets_it_back(fleet, a):
    a.plan(shell("x"))
    tick(a)
    whole = fleet.remote.refs()
    fleet.remote.restore({})
    assert "lost the whole hub" in call(a, "sync", "--restore").stdout
    assert a.refs() == fleet.remote.refs() == whole


def test_a_restore_puts_back_a_sync_with_its_source_and_its_sets_commit(fleet, a, b, team):
    team.jobs(x="./work")
    team.program("work", "old")
    old = team.release(a)["commit"]
    backup = fleet.remote.refs()
    team.program("work", "new")
    team.release(a)
    fleet.remote.restore(backup)
    call(a, "sync", "--restore")
    assert "which is newer than" in team.sync(b, "--from", old, code=1).stderr
    call(b, "job", "start", "x")
    b.tick()
    assert fleet.ran() == ["new"]


@pytest.mark.parametrize("has_earlier_set", [False, True])
def test_a_synced_job_that_a_backup_lacks_is_evidence_by_itself(fleet, a, b, team, has_earlier_set):
    a.plan(shell("x"))
    team.jobs(first="true")
    if has_earlier_set:
        team.release(a, "--set", "other")
    backup = fleet.remote.refs()
    team.jobs(night="true")
    team.release(a)
    fleet.remote.restore(backup)
    assert "lacks the job night" in call(a, "sync", code=1).stderr
    call(a, "sync", "--restore")
    call(b, "job", "start", "night")
    b.tick()
    assert b.states("night") == {"run": "done"}


@pytest.mark.parametrize("in_backup", [0, 1])
@pytest.mark.parametrize("lost", [1, 3])
def test_a_restore_keeps_the_syncs_that_were_made_since_and_their_events(fleet, a, b, team, in_backup, lost):
    def release(machine, word):
        team.program("work", word)
        return team.release(machine)["commit"]

    a.plan(shell("x"))
    team.jobs(x="./work")
    for _ in range(in_backup):
        release(a, "backed-up")
    backup = fleet.remote.refs()
    tick(a)
    for number in range(lost):
        release(a, f"lost-{number}")
    fleet.remote.restore(backup)
    team.program("work", "late")
    late, newest = team.commit(), release(b, "newest")
    (other := JobsRepository(fleet, "other")).jobs(y="true")
    late_elsewhere = other.commit()
    other.release(b, "--set", "other")
    assert actions(call_json(a, "sync", "--restore"))["other", "meta/sets"] == "merge"
    assert "which is newer than" in team.sync(b, "--from", late, code=1).stderr
    assert "which is newer than" in other.sync(b, "--from", late_elsewhere, "--set", "other", code=1).stderr
    box = inbox(a)
    call(b, "job", "start", "x")
    tick(a)
    told = [event["message"] for event in box.events("job_changed")]
    assert len(told) == lost + 2 * in_backup - 1 and sum(newest[:12] in text for text in told) == in_backup
    assert fleet.ran() == ["newest"]


@pytest.mark.parametrize("has_gone_stale", [False, True])
def test_a_restore_puts_back_a_hold_so_that_its_step_does_not_run_after_the_clean_up(fleet, a, b, held, has_gone_stale):
    wire = Wire(b)
    b.configure(lease=1)
    work, tidy = held.step("work"), fleet.traced("tidy", needs=["work", "next"], when="always")
    a.plan(work, fleet.traced("next", needs="work"), tidy)
    process = held.start(b)
    wire.cut()
    backup = fleet.remote.refs()
    wait_for(lambda: tick(a) and "tidy" in fleet.ran())
    held.release()
    finish(process, None)
    wire.mend()
    b.run("sync")
    tick(a) if has_gone_stale else call(a, "sync")
    later = a.steps()

    fleet.remote.restore(backup)
    call(a, "sync", "--restore")
    assert fleet.remote.steps() == later
    tick(a)
    assert a.states() == {"work": "done", "next": "stale", "tidy": "done"} and "next" not in fleet.ran()


@pytest.mark.parametrize(
    ("ours", "theirs", "is_lost"),
    [
        ({"state": "failed"}, {}, True),
        ({"state": "done"}, {}, True),
        ({"state": "failed"}, {"revision": 1}, False),
        ({"state": "stale"}, {"attempts": 1}, False),
        ({"state": "failed"}, {"chain": "later"}, False),
        ({}, {"state": "failed"}, False),
        ({"state": "running"}, {}, False),  # Its attempt has failed since, and it has a retry left.
        ({"state": "failed", "result": {"lost": True}}, {}, False),  # Likewise, by a late result.
        ({"state": "failed", "result": {"lost": True, "held_by": "h"}}, {"state": "failed"}, True),
        ({}, {"result": {"held_by": "h"}}, False),
    ],
)
def test_only_a_step_that_has_merely_lost_a_decision_is_put_back_without_evidence(ours, theirs, is_lost):
    steps = (Step.of({"id": "x", "kind": "shell", "chain": "c", **fields}) for fields in (ours, theirs))
    assert has_lost_a_decision(*steps) == is_lost
