"""After a restore, a pool holds the places of the steps that may still be running, whichever side has seen them."""

import pytest

from karr_foundation.hub import lost_changes
from karr_foundation.model.pool import Pool
from tests.support.command_line import call, call_json
from tests.support.fleet import finish, shell
from tests.support.jobs import add_job
from tests.support.library import tick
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


def test_a_place_that_was_freed_since_the_rewind_stays_free(fleet, a, b, held):
    wire = Wire(b)
    a.plan(held.step("x", pool="db"))
    ticking = held.start(b)
    wire.cut()
    lose_a_pause(fleet, a)
    wire.mend()
    held.release()
    finish(ticking)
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


def pool(holders="", freed=""):
    return Pool(holders={token: {} for token in holders}, freed=tuple(freed))


@pytest.mark.parametrize(
    ("ours", "theirs", "ended", "new", "expected"),
    [
        (pool("a"), pool("a"), "a", "", "a"),  # Lost, and not freed.
        (pool("a"), pool(), "", "", "a"),
        (pool("a"), pool(), "a", "", ""),
        (pool("a"), pool(freed="a"), "", "", ""),
        (pool(), pool("a"), "", "", ""),
        (pool(), pool("a"), "", "a", "a"),
        (pool(freed="a"), pool("a"), "", "a", ""),
        (pool("ab"), pool("cd"), "a", "d", "bd"),
    ],
)
def test_a_place_that_only_one_side_has_stays_unless_the_other_has_freed_it(ours, theirs, ended, new, expected):
    merged = lost_changes.of_pool(ours, theirs, ended=set(ended), new=set(new))
    assert "".join(merged.holders) == expected
