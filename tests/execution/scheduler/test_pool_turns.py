"""A pool's free place goes to the step that has been ready longest, unless no machine takes that one."""

from tests.support.clocks import let_time_pass
from tests.support.jobs import NOON, Clock
from tests.support.library import tick
from tests.support.workers import put_record


def pool(size):
    return {"name": "db", "size": size}


def test_a_machine_with_many_steps_leaves_the_place_to_one_that_has_waited_longer(fleet, a, b, monkeypatch):
    clock = Clock(monkeypatch)
    for machine in (a, b):
        machine.configure(machine=machine.path.name)
        put_record(fleet, machine.path.name)
    b.plan(fleet.traced("single", pool=pool(1), runs_on="b"), name="z")
    clock.set(NOON)
    a.plan(*(fleet.traced(f"m{number}", pool=pool(1), runs_on="a") for number in range(3)), name="many")
    a.configure(machine="a", poll=30)
    assert "step single of chain z has waited longer for the pool db" in tick(a).text
    tick(b)
    tick(a)
    assert fleet.ran() == ["single", "m0", "m1", "m2"]


def test_a_step_that_no_machine_takes_holds_nobody_up_for_long(fleet, a, monkeypatch):
    clock = Clock(monkeypatch)
    a.configure(machine="a", poll=30)
    put_record(fleet, "b")
    a.plan(fleet.traced("untaken", pool=pool(1), runs_on="b"), name="z")
    a.plan(fleet.traced("hopeless", pool=pool(1), runs_on="moon"), name="y")
    clock.set(NOON)
    a.plan(fleet.traced("late", pool=pool(1), runs_on="a"), name="late")
    tick(a)
    assert fleet.ran() == []
    let_time_pass(monkeypatch, 61 / 86400)
    tick(a)
    assert fleet.ran() == ["late"]


def test_a_step_that_wants_the_pool_to_itself_is_not_starved_by_those_that_share_it(fleet, a):
    shared = (fleet.traced(f"s{number:02}", f"sleep 0.{1 + number % 3}", pool=pool(2)) for number in range(12))
    a.plan(*shared, fleet.traced("whole", pool=pool(1)))
    a.tick("--jobs", "4")
    assert len(fleet.ran()) == 13 and fleet.ran().index("whole") <= 2
