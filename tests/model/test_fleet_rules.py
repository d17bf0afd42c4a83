"""A worker's pace, a machine's state and a pool's places, decided without git, a process or a clock."""

import pytest

from karr_foundation.model.machines import MachineRecord, renewed
from karr_foundation.model.pool import Pool
from karr_foundation.model.record import replace
from karr_foundation.model.running import awaiting
from karr_foundation.model.step import Claim, PoolUse, Step
from tests.support.jobs import NOON, stamp

WEB = MachineRecord(name="web1", host="one", clone="1", seen=stamp(NOON), heartbeat=100)


@pytest.mark.parametrize(("waited", "pause"), [(None, 10), (0, 0.1), (8, 1), (40, 5), (9000, 10)])
def test_a_worker_looks_often_at_first_and_never_less_often_than_its_poll(waited, pause):
    assert awaiting.pause(waited, 10) == pause


@pytest.mark.parametrize(
    ("fields", "age", "state"),
    [
        ({}, 300, "alive"),
        ({}, 302, "silent"),
        ({}, -9000, "alive"),
        ({"paused": "ann"}, 300, "paused"),
        ({"paused": "ann"}, 9000, "silent"),
        ({"paused": "ann", "paused_until": stamp(NOON + 60)}, 59, "paused"),
        ({"paused": "ann", "paused_until": stamp(NOON + 60)}, 60, "alive"),
    ],
)
def test_a_machines_state(fields, age, state):
    assert replace(WEB, **fields).state(NOON + age) == state


def test_a_renewal_keeps_a_pause_until_it_runs_out():
    stored = replace(WEB, paused="ann", paused_until=stamp(NOON + 60))
    assert [renewed(WEB, stored, NOON + age, overwritten=False).paused for age in (59, 60)] == ["ann", None]


def test_a_rival_is_named_for_three_heartbeats():
    record = renewed(WEB, replace(WEB, host="two", clone="2"), NOON, overwritten=True)
    assert "on one and two" in renewed(WEB, record, NOON + 300, overwritten=False).problems(NOON + 300)[0]
    assert renewed(WEB, record, NOON + 301, overwritten=False).rival is None


def claimed(token, size=1):
    pool = PoolUse(name="db", size=size)
    return Step(id=token, kind="shell", state="running", claim=Claim(token=token, host="h"), pool=pool)


def test_a_step_counts_all_holders_against_its_own_size():
    pool = Pool().taken_by("", claimed("x", 3)).taken_by("", claimed("y", 3))
    assert [bool(pool.why_full(claimed("z", size))) for size in (1, 2, 3)] == [True, True, False]


def test_merging_frees_our_places_and_keeps_those_that_others_have_taken():
    base = Pool().taken_by("", claimed("x")).taken_by("", claimed("y")).taken_by("", claimed("z"))
    ours, theirs = base.without(["x"]).without(["y"]), base.without(["z"]).taken_by("", claimed("new"))
    merged = theirs.without(ours.freed)
    assert list(merged.holders) == ["new"]
    assert merged.without(ours.freed) is merged
    assert merged.taken_by("", claimed("next")).freed == ()
