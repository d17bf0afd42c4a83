"""The ways there and back that docs/upgrading.md describes, judged by what the steps write outside git."""

import json
import re

from karr_foundation import __version__
from tests.support.fleet import ROOT, finish
from tests.support.held_steps import HeldStep


def test_three_machines_are_upgraded_one_at_a_time_in_mid_chain(released, fleet):
    new = a, b, c = [fleet.clone(name) for name in "abc"]
    old_a, old_b, old_c = map(released.on, new)
    for machine in new:
        machine.configure(labels=[machine.path.name])
    long_a, long_c = HeldStep(fleet, "long-a"), HeldStep(fleet, "long-c")
    version = f"git karr-chain --version | cut -d' ' -f2 >>{fleet.trace}"

    def step(id, machine, needs=(), then=":"):
        return fleet.traced(id, f"{version}; {then}", runs_on=machine, needs=list(needs))

    def long_step(held, id, machine):
        blocking = held.step(id, version, runs_on=machine, needs="ask", rerun_if_lost=True)
        return blocking | {"command": f'{blocking["command"]}; echo by={machine} >>"$KARR_OUTPUT"'}

    def upgrade(machine):
        """An old tick that still runs lacks the new label, so it is certain which release takes a step."""
        machine.configure(labels=[machine.path.name, f"new-{machine.path.name}"])
        machine.run("doctor")

    def tick(*machines):
        assert [machine.tick().stderr for machine in machines] == [""] * len(machines)

    old_b.plan(
        step("ask", "b", then="git karr-chain ask Ship? --options yes,no --step approve"),
        {"id": "approve", "kind": "question", "needs": "ask", "expect": "yes"},
        long_step(long_a, "long-a", "a"),
        long_step(long_c, "long-c", "c"),
        step("first", "new-a", ["ask"]),
        step("second", "b", ["first", "long-a"], '[ "$KARR_IN_LONG_A_BY" = a ]'),
        step("third", "b", ["second", "approve"]),
        step("ship", "new-c", ["third", "long-c"], '[ "$KARR_IN_LONG_C_BY" = c ]'),
    )
    tick(old_b)
    tick_on_a, tick_on_c = long_a.start(old_a), long_c.start(old_c)
    [question] = old_b.json("questions")

    # The first machine, while its old tick still runs a step.
    upgrade(a)
    tick(a, old_b)
    assert fleet.remote.states()["long-a"] == "running"
    long_a.release()
    finish(tick_on_a)
    tick(old_b)

    # The second, with the question that it has asked still open.
    upgrade(b)
    tick(b)
    assert [(each["id"], each["question"]) for each in b.json("questions")] == [(question["id"], "Ship?")]
    old_c.run("answer", question["id"], "yes")
    tick(b)

    # The third, whose step has run all the while.
    upgrade(c)
    tick(c)
    long_c.release()
    finish(tick_on_c)
    tick(c, a, b)

    trace = fleet.ran()
    assert list(zip(trace[::2], trace[1::2], strict=True)) == [
        ("ask", "0.1.0"),
        ("long-a", "0.1.0"),
        ("long-c", "0.1.0"),
        ("first", __version__),
        ("second", "0.1.0"),
        ("third", __version__),
        ("ship", __version__),
    ]
    assert set(fleet.remote.states().values()) == {"done"}
    assert [machine.refs() for machine in new] == [fleet.remote.refs()] * 3


def test_a_machine_goes_back_in_mid_chain_and_forward_again(released, fleet, a):
    old = released.on(a)
    a.run("job", "add", "-", stdin="{name: nightly, steps: [{id: x, script: 'true'}]}")
    a.run("job", "start", "nightly")
    a.plan(
        fleet.traced("before", "git karr-chain ask Ship? --options yes,no --step approve"),
        {"id": "approve", "kind": "question", "needs": "before", "expect": "yes"},
        fleet.traced("after", needs="approve"),
    )
    a.tick()
    assert "upgrade git karr-chain" in old.tick().stderr
    a.run("clear", "--name", "nightly")
    a.run("job", "remove", "nightly")

    old.run("answer", 1, "yes")
    assert old.tick().stderr == ""
    assert a.tick().stderr == ""
    assert fleet.ran() == ["before", "after"]
    assert [chain["state"] for chain in a.json("history")] == ["done", "done"]


def row_about_0_1(given):
    """What the upgrade note says that a machine on 0.1 does with it."""
    return re.search(rf"^\| {re.escape(given)} \| (.*) \|$", (ROOT / "docs/upgrading.md").read_text(), re.MULTILINE)[1]


def test_the_note_warns_that_a_plan_of_0_1_drops_the_pause_of_a_chain_in_format_2(released, fleet, a):
    a.plan({"id": "x", "script": "true"})
    a.run("pause")
    released.on(a).plan(fleet.traced("y"))
    a.tick()
    assert fleet.ran() == ["y"]
    assert "Drops the pause" in row_about_0_1("`plan` over a paused chain in format 2")


def test_the_note_warns_that_an_answer_of_0_1_releases_a_step_in_format_2(released, fleet, a):
    a.plan({"id": "approve", "ask": "Ship it?"}, fleet.traced("ship", needs="approve"))
    a.tick()
    answered = released.on(a).run("answer", 1, "yes")
    assert "changes nothing" in answered.stdout + answered.stderr
    a.tick()
    assert fleet.ran() == ["ship"]
    assert "releases the step" in row_about_0_1("`answer` to a question of a chain in format 2")


def test_every_release_verifies_and_finishes_a_signed_chain_with_a_debt_and_a_hold(release, fleet, a, b, trust, held):
    steps = [
        held.step("backup"),
        fleet.traced("migrate", needs=["backup"]),
        fleet.traced("undrain", needs=["backup", "migrate"], when="always"),
        fleet.traced("report", needs=["backup"], when="always", runs_on="old"),
    ]
    for _ in range(2):  # The second chain takes over the debt of the first.
        a.run("plan", "--sign", stdin=json.dumps(steps))
        dying = held.start(a)
        dying.kill()
        dying.wait()
        a.tick()
    results = {id: step.get("result", {}) for id, step in fleet.remote.steps().items()}
    assert (results["migrate"], results["report"]) == ({"held_by": "undrain"}, {"owed": True})

    b.configure(trust=trust, labels=["old"])
    held.release()
    release.on(b).run("retry", "backup")
    assert release.on(b).tick().stderr == ""
    assert set(fleet.remote.states().values()) == {"done"}
