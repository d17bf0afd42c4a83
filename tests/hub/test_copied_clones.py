"""A copy of a clone publishes the results that it carries, and nothing that is merely outdated.

A `restore` in the copy stands for a `cp` that got to that folder of refs before the clone moved on.
"""

import json

from tests.support.command_line import call
from tests.support.fleet import HUB, finish, shell
from tests.support.held_steps import tick_until
from tests.support.jobs import add_job
from tests.support.library import tick
from tests.support.wire import Wire

MIRROR = "refs/karr-local/foundation-remote/origin/"


def test_a_copy_that_was_taken_across_a_claim_does_not_claim_the_step_again(fleet, a, held):
    a.plan(held.step("x", first=f'[ "$(wc -l <{fleet.trace})" -lt 2 ] || exit 0'))
    before = a.refs()
    holder = held.start(a)
    copy = a.copy()
    copy.restore(before)
    copy.tick()
    held.release()
    finish(holder)
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})


def test_a_copy_that_was_taken_across_a_plan_does_not_revive_it(fleet, a):
    a.plan(shell("earlier"), name="other")
    tick(a)
    before = a.refs(MIRROR)
    a.plan(fleet.traced("x"))
    copy = a.copy()
    copy.restore(before, MIRROR)
    tick(a)
    a.run("clear")
    copy.tick()
    assert (fleet.ran(), fleet.remote.refs(HUB + "chain/")) == (["x"], {})


def test_a_copy_delivers_a_result_that_only_it_still_has(fleet, a):
    away = fleet.root / "away"
    a.plan(fleet.traced("x", f"mv {fleet.remote.path} {away}"))
    tick(a)
    away.rename(fleet.root / "remote.git")
    assert tick(a.copy()).warnings == ""
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done"})
    assert [entry["state"] for entry in fleet.remote.log() if entry["event"] == "step"] == ["running", "done"]


def test_a_copy_that_has_left_the_fleet_takes_its_chains_to_a_new_remote(fleet, a):
    a.plan(fleet.traced("x"))
    copy = a.copy()
    copy.restore({}, MIRROR)
    copy.git("remote", "set-url", "origin", fleet.bare("new.git").path)
    assert tick(copy).warnings == ""
    assert fleet.bare("new.git").states() == {"x": "done"}


def test_a_copy_from_before_a_handler_does_not_wipe_its_hold(fleet, a, b, held):
    wire = Wire(a)
    a.configure(lease=2)
    a.plan(held.step("x"), fleet.traced("undo", needs="x", when="failed", runs_on="undoer"))
    holder = held.start(a)
    wire.cut()
    tick_until(b, x="failed")
    before = b.refs()
    b.configure(labels=["undoer"])
    tick(b)
    copy = b.copy()
    copy.restore(before)
    tick(copy)
    wire.mend()
    held.release()
    finish(holder, code=None)
    tick(a)
    assert fleet.remote.states() == {"x": "stale", "undo": "done"}
    assert fleet.ran() == ["x", "undo"]


def test_a_copy_delivers_the_end_of_the_coordinators_turn(fleet, a):
    wire = Wire(a)
    a.configure(agents={"planner": {"command": f"touch {wire.folder}/cut", "role": "coordinator"}})
    a.plan(shell("broken", "false"))
    a.tick(code=None)
    wire.mend()
    assert fleet.remote.document(HUB + "planner/turn")["state"] == "running"
    assert call(a.copy(), "sync").stderr == ""
    assert fleet.remote.document(HUB + "planner/turn")["state"] == "done"


def test_a_copy_finishes_a_restore_whose_push_has_failed(fleet, a):
    wire = Wire(a)
    a.plan(fleet.traced("x"))
    backup = fleet.remote.refs()
    tick(a)
    add_job(a, name="nightly", schedule="0 3 1 1 *")
    fleet.remote.restore(backup)
    wire.cut_pushes()
    call(a, "sync", "--restore", code=1)
    wire.mend()
    call(copy := a.copy(), "status")
    assert tick(copy).warnings == ""
    assert (fleet.ran(), list(fleet.remote.refs(HUB + "jobs/"))) == (["x"], [HUB + "jobs/nightly"])
    call(copy, "status")
    assert json.loads((copy.path / ".git/karr-chain/seal.json").read_text())["restoring"] is False
