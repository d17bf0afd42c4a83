"""A restore keeps what was done on the remote since the rewind, by machines that did not notice it."""

import pytest

from karr_foundation.hub import lost_changes
from karr_foundation.model.pool import Pool
from tests.support.command_line import call, call_json
from tests.support.fleet import finish, shell
from tests.support.held_steps import HeldStep
from tests.support.jobs import add_job
from tests.support.library import ask, tick
from tests.support.wire import Wire


def holders(clone):
    return [holder["step"] for pool in call_json(clone, "pool", "list") for holder in pool["holders"]]


def lose_a_pause(fleet, clone):
    """Rewind the remote in a way that only this clone can notice."""
    add_job(clone, name="paused")
    earlier = fleet.remote.refs()
    call(clone, "pause", "--name", "paused")
    fleet.remote.restore(earlier)


def restore(clone):
    assert call_json(clone, "sync", "--restore")["evidence"]


@pytest.mark.parametrize("then", ["nothing", "retry", "new plan"])
def test_a_place_that_was_freed_since_the_rewind_stays_free(fleet, a, b, held, then):
    wire = Wire(b)
    a.plan(held.step("x", pool="db"))
    ticking = held.start(b)
    wire.cut()
    lose_a_pause(fleet, a)
    wire.mend()
    held.release()
    finish(ticking)
    if then == "retry":
        call(b, "retry", "x")
    elif then == "new plan":
        b.plan(shell("x", pool="db"))
    tick(b)
    restore(a)
    assert (fleet.remote.states(), holders(a), holders(b)) == ({"x": "done"}, [], [])


@pytest.mark.parametrize("is_new", [True, False])
def test_a_place_that_was_taken_since_the_rewind_stays_taken(fleet, a, b, held, is_new):
    if not is_new:
        a.plan(shell("first", pool="db"))
        tick(a)
    a.plan(held.step("x", pool="db"), fleet.traced("y", pool="db"))
    lose_a_pause(fleet, a)
    ticking = held.start(b)
    restore(a)
    tick(a)
    assert (holders(a), fleet.ran()) == (["x"], ["x"])
    held.release()
    finish(ticking)
    tick(a)
    assert (holders(a), fleet.ran()) == ([], ["x", "y"])


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_place_that_the_rewind_has_brought_back_is_freed_again(fleet, a, held, is_replaced):
    a.plan(held.step("x", pool="db"))
    ticking = held.start(a)
    earlier = fleet.remote.refs()
    held.release()
    finish(ticking)
    a.plan(shell("other", pool="db"), name=None if is_replaced else "other")
    tick(a)
    fleet.remote.restore(earlier)
    restore(a)
    assert holders(a) == []


def test_a_place_stays_taken_although_its_chain_was_replaced_since_the_rewind(fleet, a, b, held):
    wire = Wire(b)
    a.plan(held.step("x", pool="db"))
    lose_a_pause(fleet, a)
    ticking = held.start(b)
    wire.cut()
    fleet.clone("c").plan(fleet.traced("y", pool="db"), force=True)
    restore(a)
    tick(a)
    assert (holders(a), fleet.ran()) == (["x"], ["x"])
    wire.mend()
    held.release()
    finish(ticking, code=None)


def test_a_restore_that_has_to_wait_still_puts_back_its_places(fleet, a, b, held):
    of_two, other, wire = {"name": "db", "size": 2}, HeldStep(fleet, "other"), Wire(a)
    a.plan(shell("first", pool=of_two))
    tick(a)
    a.plan(held.step("x", pool=of_two), name="erased")
    earlier, first = fleet.remote.refs(), held.start(a)
    wire.cut()
    witness = fleet.clone("witness")
    call(witness, "sync")
    fleet.remote.restore(earlier)
    b.plan(other.step("y", pool=of_two), name="later")
    witnesses_wire = Wire(witness)
    witnesses_wire.cut_pushes()
    call(witness, "sync", "--restore", code=1)
    second = other.start(b, "--name", "later")
    witnesses_wire.mend()
    call(witness, "sync")
    assert sorted(holders(witness)) == ["x", "y"]
    wire.mend()
    for step, ticking in ((held, first), (other, second)):
        step.release()
        finish(ticking, code=None)
    assert holders(witness) == []


@pytest.mark.parametrize("name", [None, "folded"])
def test_a_step_that_has_run_since_the_rewind_is_not_run_again_when_a_lost_pause_is_put_back(fleet, a, b, name):
    chain = ["--name", name] if name else []
    a.plan(fleet.traced("x"), fleet.traced("y", needs=["x"]), name=name)
    earlier = fleet.remote.refs()
    call(a, "pause", *chain)
    fleet.remote.restore(earlier)
    tick(b)
    restore(a)
    call(a, "resume", *chain, code=None)
    tick(a)
    tick(b)
    assert (fleet.ran(), call(b, "sync").stderr) == (["x", "y"], "")


def test_a_step_that_is_running_keeps_its_claim_and_place_when_a_lost_pause_is_put_back(fleet, a, b, held):
    a.plan(held.step("x", pool="db"), fleet.traced("y", needs=["x"]))
    earlier = fleet.remote.refs()
    call(a, "pause")
    fleet.remote.restore(earlier)
    ticking = held.start(b)
    restore(a)
    assert (fleet.remote.states(), holders(a)) == ({"x": "running", "y": "pending"}, ["x"])
    held.release()
    finish(ticking)
    assert (fleet.remote.states(), holders(a)) == ({"x": "done", "y": "pending"}, [])


def test_the_number_of_a_question_that_was_asked_since_the_rewind_is_not_used_again(fleet, a, b):
    ask(a, "First?")
    lose_a_pause(fleet, a)
    call(b, "withdraw", ask(b, "Second?"))
    restore(a)
    assert int(ask(a, "Third?")) == 3


def pool(holders="", freed=""):
    return Pool(holders={token: {} for token in holders}, freed=tuple(freed))


@pytest.mark.parametrize(
    ("ours", "theirs", "over", "expected"),
    [
        (pool("a"), pool("a"), "a", "a"),  # Lost, and not freed.
        (pool("a"), pool(), "", "a"),
        (pool("a"), pool(), "a", ""),
        (pool("a"), pool(freed="a"), "", ""),
        (pool(), pool("a"), "", "a"),
        (pool(), pool("a"), "a", ""),
        (pool(freed="a"), pool("a"), "", ""),
        (pool("ab"), pool("cd"), "ac", "bd"),
    ],
)
def test_a_place_that_only_one_side_has_stays_unless_the_other_has_seen_it_end(ours, theirs, over, expected):
    assert "".join(lost_changes.of_pool(ours, theirs, set(over)).holders) == expected
