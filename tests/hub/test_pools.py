"""Who holds a place in a pool, and what frees it."""

import signal

import pytest

from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, finish, shell
from tests.support.library import most_at_once, steps_that_meet, tick
from tests.support.wire import Wire


def holders(machine):
    (pool,) = call_json(machine, "pool", "list")
    return [(holder["step"], holder["orphan"]) for holder in pool["holders"]]


def test_a_pool_lets_in_as_many_steps_as_its_size_across_chains(fleet, a):
    pool = {"name": "db", "size": 2}
    one, two = steps_that_meet(fleet.root, "one", "two", pool=pool)
    a.plan(one, name="first")
    a.plan(two, *(shell(id, pool=pool | {"name": "DB"}) for id in "xyz"), name="second")
    assert most_at_once(tick(a, jobs=5).events) == 2
    assert (set(fleet.remote.states("second").values()), holders(a)) == ({"done"}, [])


def test_a_held_pool_is_named_and_stops_the_clock_of_start_within(fleet, a, b, held, monkeypatch):
    a.plan(held.step("dump", pool="db"), name="backup")
    holder = held.start(a)
    wide = fleet.traced("wide", pool={"name": "db", "size": 2})
    b.plan(wide, fleet.traced("alone", pool="db", start_within=5, needs=["wide"]))
    tick(b)
    let_time_pass(monkeypatch, days=0.001)
    tick(b)
    assert fleet.remote.states() == {"alone": "pending", "wide": "done"}
    assert "held by step dump of chain backup" in status_by_step(b)["alone"]["reason"]
    assert "has no orphan" in call(b, "pool", "free", "db", code=1).stderr
    held.release()
    finish(holder)
    tick(b)
    assert fleet.ran() == ["dump", "wide", "alone"]


def test_a_step_that_waits_for_its_turn_says_so_and_is_not_too_late(fleet, a, b, held, monkeypatch):
    a.plan(held.step("dump", pool="db"), name="backup")
    holder = held.start(a)
    b.plan(fleet.traced("alone", pool="db"), fleet.traced("wide", pool={"name": "db", "size": 2}, start_within=5))
    tick(b)
    let_time_pass(monkeypatch, days=0.001)
    tick(b)
    assert fleet.remote.states() == {"alone": "pending", "wide": "pending"}
    assert "has waited longer for the pool db" in status_by_step(b)["wide"]["reason"]
    held.release()
    finish(holder)
    tick(b)
    assert fleet.ran() == ["dump", "alone", "wide"]


@pytest.mark.parametrize("how", ["replaced", "cleared"])
def test_a_place_outlasts_its_chain_until_the_superseded_result_comes(fleet, a, b, held, how):
    wire = Wire(a)
    a.plan(held.step("old", pool="db"))
    holder = held.start(a)
    wire.cut()
    if how == "replaced":
        b.plan(shell("other"), force=True)
    else:
        call(b, "clear", "--force")
    b.plan(fleet.traced("new", pool="db"), name="next")
    tick(b)
    assert (fleet.ran(), holders(b)) == (["old"], [("old", True)])
    wire.reconnect()
    held.release()
    finish(holder)
    tick(b)
    assert (fleet.ran(), holders(b)) == (["old", "new"], [])


def test_a_result_from_an_outage_frees_its_own_place_and_no_other(fleet, a, b):
    wire, pool = Wire(a), {"name": "db", "size": 2}
    a.plan(shell("offline", f"touch {wire.folder}/cut", pool=pool), name="one")
    tick(a)
    b.plan(shell("dies", "kill -9 $PPID", pool=pool), name="two")
    b.tick(code=-signal.SIGKILL)
    reader = fleet.clone("reader")
    assert sorted(holders(reader)) == [("dies", False), ("offline", False)]
    wire.reconnect()
    tick(a)
    assert holders(reader) == [("dies", False)]
    tick(b)
    assert holders(reader) == []


@pytest.mark.parametrize("remedy", [("pool", "free", "DB"), ("skip", "dies")])
def test_a_lost_step_holds_its_place_until_a_person_frees_it(fleet, a, b, monkeypatch, remedy):
    a.plan(shell("dies", "kill -9 $PPID", pool="db"))
    a.tick(code=-signal.SIGKILL)
    b.plan(fleet.traced("waits", pool="db"), name="next")
    tick(b)
    let_time_pass(monkeypatch, days=1)
    tick(b)
    assert (fleet.remote.states(), fleet.ran(), holders(b)) == ({"dies": "failed"}, [], [("dies", True)])
    assert "karr-chain pool free db" in call(b, "status", "--name", "next").stdout
    call(b, *remedy)
    tick(b)
    assert fleet.ran() == ["waits"]


def test_an_unreadable_pool_is_held_until_it_is_freed(fleet, a):
    fleet.remote.write(HUB + "pools/db", "{")
    a.plan(fleet.traced("x", pool="db"))
    tick(a)
    assert fleet.ran() == []
    assert "there is no pool" in call(a, "pool", "free", "bd", code=1).stderr
    call(a, "pool", "free", "db")
    tick(a)
    assert fleet.ran() == ["x"]
