"""Finished work stays finished, whatever a careless `git push` or `git fetch` does to the refs."""

import itertools
import json
import re
import time

import pytest

from karr_foundation import ChainStore, Git
from karr_foundation.hub.rewinds import needs_revision, went_back
from karr_foundation.model.record import replace
from karr_foundation.model.running import attempt
from karr_foundation.model.step import Claim, Result, Step
from tests.support.command_line import call, run_in_shell
from tests.support.fleet import HUB, Machine, shell
from tests.support.jobs import DAY, MINUTE, NOON, Clock, add_job
from tests.support.library import answer, ask, question, tick
from tests.support.wire import Wire

PENDING = Step(id="a", kind="shell", state="pending", chain="c")
RUNNING = replace(PENDING, state="running", attempts=1, claim=Claim(token="t", lease=60))
DONE = replace(RUNNING, state="done", result=Result(exit=0))
LOST = replace(RUNNING, state="failed", result=Result(lost=True))
UNSTARTED = replace(RUNNING, state="pending", attempts=0, result=Result(detail="never started"))
RETRIED = replace(PENDING, attempts=1, revision=1)
STEP_X = HUB + "chain/step/x"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [(PENDING, RUNNING), (PENDING, DONE), (RUNNING, DONE), (RUNNING, LOST), (DONE, RETRIED), (PENDING, RETRIED)]
    + [(LOST, DONE), (replace(LOST, state="pending"), DONE), (RUNNING, replace(DONE, state="pending"))]
    + [(RUNNING, replace(DONE, claim=Claim(token="after the first was given back", lease=60)))]
    + [(first, replace(RUNNING, attempts=2, claim=Claim(token="u"), result=first.result)) for first in (RUNNING, LOST)],
)
def test_a_step_goes_back_only_against_its_real_order(earlier, later):
    assert went_back(later, earlier) and not went_back(earlier, later)


@pytest.mark.parametrize(
    ("seen", "now"),
    [
        (RUNNING, UNSTARTED),
        (LOST, replace(UNSTARTED, state="failed")),
        (replace(LOST, state="pending"), UNSTARTED),
        (LOST, DONE),
        (DONE, replace(PENDING, chain="new")),
    ],
)
def test_a_returned_claim_a_late_result_and_a_new_plan_are_no_rewind(seen, now):
    assert not went_back(seen, now)


def test_claims_keep_their_order_however_many_are_given_back():
    versions = [PENDING]
    for token in "tuvw":
        versions.append(attempt.claimed(versions[-1], Claim(token=token, lease=60), 0))
        versions.append(attempt.settled(versions[-1], attempt.Outcome("unstarted", "never started"), "run", 0))
    for earlier, later in itertools.combinations(versions, 2):
        assert not went_back(earlier, later)
        assert went_back(later, earlier) or later.state == "pending"


def test_a_claim_by_an_older_release_begins_a_new_row_and_is_no_rewind():
    seen = attempt.claimed(UNSTARTED, Claim(token="u", lease=60), 0)
    uncounted = replace(seen, claim=Claim(token="v", lease=60))
    given_back = replace(UNSTARTED, claim=uncounted.claim)
    for now in (uncounted, given_back, attempt.claimed(given_back, Claim(token="w", lease=60), 0)):
        assert not went_back(seen, now)


def test_a_program_that_reopens_a_step_which_timed_out_needs_a_revision():
    timed_out = replace(UNSTARTED, state="failed", claim=Claim())
    assert went_back(RUNNING, reopened := replace(timed_out, state="pending"))
    assert needs_revision(timed_out, reopened) and not needs_revision(RUNNING, DONE)


@pytest.fixture
def laptop(fleet):
    return fleet.clone("laptop")


def mend(stderr, flag):
    return re.search(rf"git karr-chain sync --hub \S+ {flag}", stderr)[0]


def finished_and_rewound(fleet, a, laptop):
    """Returns what the next tick says."""
    a.plan(fleet.traced("a"), question("gate", needs="a"), fleet.traced("b", needs="gate"))
    ask(a, step="gate")
    call(laptop, "status")
    answer(a, 1, "yes")
    tick(a)
    seen = fleet.remote.refs()
    laptop.git("push", "--quiet", "--mirror")
    stderr = a.tick(code=1).stderr
    assert "gone back in time" in stderr and fleet.ran() == ["a", "b"]
    return seen, stderr


def test_a_mirror_push_repeats_nothing_and_the_mend_puts_the_hub_back(fleet, a, b, laptop):
    seen, stderr = finished_and_rewound(fleet, a, laptop)
    run_in_shell(a, mend(stderr, "--restore"))
    assert fleet.remote.refs() == seen
    for machine in (a, b, laptop):
        assert tick(machine).warnings == ""
    assert fleet.ran() == ["a", "b"]


def claim_and_give_back(machine, wire):
    """Lose the reply to a claim, and let a command give it back. Returns the remote's refs from in between."""
    wire.lose_reply(then_cut=True)
    machine.tick(code=None)
    claimed = machine.fleet.remote.refs()
    wire.mend()
    call(machine, "pause")
    call(machine, "resume")
    return claimed


@pytest.mark.parametrize("backed_up", ["claimed", "given back"])
def test_a_rewind_to_a_claim_that_was_given_back_repeats_no_later_claim(fleet, a, laptop, backed_up):
    """The remote has seen the second claim, but not its result. Its number of attempts is no help here."""
    wire = Wire(a)
    a.plan(fleet.traced("x", f"touch {wire.folder}/no-pushes"))
    backups = {"claimed": claim_and_give_back(a, wire), "given back": fleet.remote.refs()}
    assert (fleet.ran(), fleet.remote.states()) == ([], {"x": "pending"})
    a.tick(code=None)
    call(laptop, "status")
    fleet.remote.restore({**fleet.remote.refs(), STEP_X: backups[backed_up][STEP_X]})
    wire.mend()
    assert "gone back in time" in a.tick(code=1).stderr
    call(laptop, "sync", "--restore")
    tick(a)
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})


def test_a_rewind_past_a_claim_shows_even_if_that_one_was_given_back_too(fleet, a, laptop):
    wire = Wire(a)
    a.plan(fleet.traced("x"))
    backups = [claim_and_give_back(a, wire) for _ in range(2)]
    call(laptop, "status")
    fleet.remote.restore({**fleet.remote.refs(), STEP_X: backups[0][STEP_X]})
    assert "step x of chain" in laptop.tick(code=1).stderr


def test_a_finished_chain_that_comes_back_does_not_pass_for_the_newer_one(fleet, a, laptop):
    a.plan(fleet.traced("old"))
    tick(a)
    call(laptop, "status")
    a.plan(shell("new", "false"))
    tick(a)
    laptop.git("push", "--quiet", "--mirror")
    run_in_shell(a, mend(call(a, "status", "--check", code=1).stderr, "--restore"))
    assert fleet.remote.states() == {"new": "failed"}


@pytest.mark.parametrize("shifts", [{"old": DAY}, {"new": -DAY}], ids=["fast clock", "slow clock"])
@pytest.mark.parametrize("others", [["other"], []], ids=["with other evidence", "alone"])
def test_a_restore_knows_a_past_chain_that_it_never_saw_whatever_clock_planned_it(
    fleet, a, b, monkeypatch, shifts, others
):
    def plan(id):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda real=time.time: real() + shifts.get(id, 0))
            a.plan(fleet.traced(id), name="n", keep=5)

    plan("old")
    for id in others:
        a.plan(fleet.traced(id))
    backup = fleet.remote.refs()
    tick(a)
    plan("between")
    tick(a)
    plan("new")
    call(b, "sync")
    seen = fleet.remote.refs()
    fleet.remote.restore(backup)
    call(b, "sync", "--restore")
    assert fleet.remote.refs() == seen
    tick(b)
    tick(a)
    assert sorted(fleet.ran()) == ["between", "new", "old", *others]


def test_a_chain_that_is_gone_without_a_record_is_told_once_and_a_cleared_one_is_not(fleet, a, b):
    a.plan(shell("x"), name="cleared")
    call(b, "sync")
    a.plan(shell("y"), name="cleared")
    call(a, "clear", "--name", "cleared")
    add_job(a, name="removed")
    assert not call(b, "sync").stderr
    backup = fleet.remote.refs()
    a.plan(shell("work"), name="lost")
    id = json.loads(call(b, "status", "--name", "lost", "--json").stdout)["chain"]
    fleet.remote.restore(backup)
    call(fleet.clone("c"), "job", "remove", "removed")
    (warning,) = call(b, "sync").stderr.splitlines()
    assert f"chain lost ({id}) is gone" in warning
    assert not call(b, "sync").stderr


def test_a_chain_that_release_0_2_has_cleared_is_not_told_as_lost(released_0_2, a, b):
    a.plan(shell("work"), name="n")
    released_0_2.on(b).run("clear", "--name", "n")
    assert not call(a, "sync").stderr


def test_a_restore_that_the_remote_refuses_says_that_it_waits_and_the_next_sync_publishes_it(fleet, a):
    a.plan(fleet.traced("work"))
    backup = fleet.remote.refs()
    tick(a)
    fleet.remote.restore(backup)
    lock = fleet.remote.lock(HUB + "chain/step/work")
    assert "the restore is stored in this clone" in a.run("sync", "--restore", code=1).stderr
    lock.unlink()
    call(a, "sync")
    assert (fleet.remote.states(), fleet.ran()) == ({"work": "done"}, ["work"])


def test_the_mend_also_puts_back_amendments_pools_and_newer_chains(fleet, a, laptop):
    a.plan(shell("first", pool="db"))
    call(laptop, "status")
    with Git(a.path) as git:
        ChainStore(git).amend_chain([shell("first", pool="db"), shell("added")])
    a.plan(shell("other"), name="newer")
    tick(a)
    seen = fleet.remote.refs()
    laptop.git("push", "--quiet", "--mirror")
    call(a, "sync", "--restore")
    assert fleet.remote.refs() == seen


def test_a_time_that_a_fast_clock_has_skipped_is_reopened_without_stopping_the_fleet(fleet, a, b, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(a, fleet.traced("work"), schedule="@hourly", catch_up="10m")
    clock.set(NOON + DAY + 30 * MINUTE)
    tick(a)
    clock.set(NOON + 1)
    call(b, "status")
    tick(a)
    assert (call(b, "status").stderr, fleet.ran()) == ("", ["work"])


def test_a_person_can_accept_the_rewound_remote(fleet, a, laptop):
    run_in_shell(a, mend(finished_and_rewound(fleet, a, laptop)[1], "--accept-remote"))
    tick(a)
    assert fleet.ran() == ["a", "b", "a"]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_chain_that_was_cleared_or_replaced_does_not_come_back_to_life(fleet, a, laptop, replaced):
    a.plan(fleet.traced("old"))
    call(laptop, "status")
    tick(a)
    a.plan(fleet.traced("new")) if replaced else call(a, "clear")
    seen = fleet.remote.refs()
    laptop.git("push", "--quiet", "--mirror")
    run_in_shell(a, mend(a.tick(code=1).stderr, "--restore"))
    assert fleet.remote.refs() == seen
    tick(a)
    assert fleet.ran() == (["old", "new"] if replaced else ["old"])


def test_a_fetch_that_prunes_our_bookkeeping_revives_no_cleared_chain(fleet, a, b):
    a.plan(fleet.traced("cleared"))
    a.git("fetch", "--quiet", "--prune", "origin", "+refs/*:refs/*")
    call(b, "clear")
    cleared = fleet.remote.refs()
    assert "has lost its record" in tick(a).warnings
    assert (fleet.ran(), fleet.remote.refs(), a.refs()) == ([], cleared, cleared)
    assert tick(a).warnings == ""


def test_a_result_still_lands_after_the_bookkeeping_is_lost(fleet, a):
    away = fleet.root / "away"
    a.plan(fleet.traced("x", f"mv {fleet.remote.path} {away}"))
    tick(a)
    away.rename(fleet.root / "remote.git")
    a.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in a.refs("refs/karr-local/")))
    tick(a)
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})


def test_a_mirror_clone_revives_no_chain_that_was_cleared_before_its_first_tick(fleet, a):
    a.plan(fleet.traced("first"))
    tick(a)
    a.plan(fleet.traced("cleared"))
    a.git("clone", "--quiet", "--mirror", fleet.remote.path, fleet.root / "mirror.git")
    call(a, "clear")
    tick(Machine(fleet, fleet.root / "mirror.git"))
    assert fleet.ran() == ["first"] and fleet.remote.refs(HUB + "chain/") == {}
