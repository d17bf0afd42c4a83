"""What a release stored is finished by the current code, and machines of both versions share a hub."""

import json
from collections import Counter

from tests.support.clocks import shift_clocks
from tests.support.fleet import HUB, alive, finish, until_exists, wait_for
from tests.support.held_steps import HeldStep
from tests.support.wire import Wire

ASK = "git karr-chain ask Ship? --options yes,no --step approve"


def sign(machine, *steps, **header):
    machine.run("plan", "--sign", stdin=json.dumps({"steps": steps, **header}))


def stored_state(repository, step):
    return repository.document(f"{HUB}chain/step/{step}")["state"]


def test_a_hub_and_a_clone_that_were_left_half_way_are_finished(release, fleet, a, b, trust):
    old_operator, old_worker, wire = release.on(a), release.on(b), Wire(b)
    inbox, mended = fleet.root / "inbox", fleet.root / "mended"
    notify = f'e=$(cat); case $e in *step_failed*) [ -e {mended} ] || exit 1;; esac; printf "%s\\n" "$e" >>{inbox}'
    fragile, repeatable, unpublished = (HeldStep(fleet, name) for name in ("fragile", "repeatable", "unpublished"))

    def notified():
        return Counter((event["event"], event.get("step")) for event in map(json.loads, inbox.read_text().splitlines()))

    # The first tick opens a question, and cannot deliver a failure. That chain is then cleared, so the event
    # survives only in the clone's queue.
    b.configure(trust=trust, notify=notify)
    sign(old_operator, fleet.traced("doomed", "false"), name="earlier")
    sign(
        old_operator,
        fleet.traced("ask", ASK),
        {"id": "approve", "kind": "question", "needs": "ask", "expect": "yes"},
        fragile.step("fragile", runs_on="second"),
        repeatable.step("repeatable", '[ "$KARR_ATTEMPT" = 1 ] || exit 0', runs_on="second", rerun_if_lost=True),
        unpublished.step("unpublished", 'echo v=1.10 >>"$KARR_OUTPUT"', runs_on="second"),
        fleet.traced("ship", '[ "$KARR_IN_UNPUBLISHED_V" = 1.10 ]', needs=["approve", "repeatable", "unpublished"]),
    )
    old_worker.tick()
    old_operator.run("clear", "--name", "earlier")

    # The second loses the remote, records one result in the clone, and is killed with two steps running.
    b.configure(trust=trust, notify=notify, labels=["second"])
    doomed_tick = old_worker.start("chain", "--jobs", 3)
    orphan, *_ = (held.pid() for held in (fragile, repeatable, unpublished))
    wire.cut()
    unpublished.release()
    wait_for(lambda: stored_state(b, "unpublished") == "done")
    doomed_tick.kill()
    doomed_tick.wait()
    assert {stored_state(fleet.remote, step) for step in ("fragile", "repeatable", "unpublished")} == {"running"}
    assert alive(orphan)
    assert notified() == {("question_waiting", "approve"): 1}

    wire.mend()
    mended.touch()
    b.tick()
    assert not alive(orphan)
    assert {step["id"]: step["state"] for step in a.json("status")["steps"]} == {
        **dict.fromkeys(["ask", "repeatable", "unpublished"], "done"),
        **dict.fromkeys(["approve", "ship"], "pending"),
        "fragile": "failed",
    }
    [question] = a.json("questions")
    a.run("answer", question["id"], "yes")
    a.run("skip", "fragile")
    b.tick()

    assert a.json("status", "--check")["state"] == "done"
    assert Counter(fleet.ran()) == {"doomed": 1, "ask": 1, "fragile": 1, "repeatable": 2, "unpublished": 1, "ship": 1}
    assert notified() == {
        ("question_waiting", "approve"): 1,
        ("step_failed", "doomed"): 1,
        ("step_failed", "fragile"): 1,
        ("chain_done", None): 1,
    }
    assert b.refs() == fleet.remote.refs()


def test_an_upgraded_clone_keeps_its_output_and_still_refuses_an_older_signed_chain(release, fleet, a, b, trust):
    b.configure(trust=trust)
    sign(release.on(a), fleet.traced("job", "echo older"))
    older = fleet.remote.refs()
    sign(release.on(a), fleet.traced("job", "echo newer"))
    release.on(b).tick()
    assert b.run("output", "job").stdout == "newer\n"
    for ref, commit in older.items():
        fleet.remote.git("update-ref", ref, commit)
    if release.version != "0.1":  # Later releases also note the chains that they have seen replaced.
        assert "gone back in time" in b.tick(code=1).stderr
        b.run("sync", "--accept-remote")
    assert "older than" in b.tick().stderr
    assert fleet.ran() == ["job"]


def test_both_versions_take_turns_on_a_chain_that_the_current_code_signed(released, fleet, a, b, trust):
    first, second = a, released.on(b)
    first.configure(trust=trust, labels=["first"])
    second.configure(trust=trust, labels=["second"])
    flaky = '[ "$KARR_ATTEMPT" = 2 ] && echo "v=$KARR_IN_BUILD_V" >>"$KARR_OUTPUT"'
    sign(
        first,
        fleet.traced("build", f'echo v=010 >>"$KARR_OUTPUT"; {ASK}', runs_on="first", **{"x-own": {"k": [1, "é"]}}),
        {"id": "approve", "kind": "question", "needs": "build", "expect": "yes"},
        fleet.traced("flaky", flaky, needs=["approve", "build"], runs_on="second"),
        fleet.traced("ship", '[ "$KARR_IN_FLAKY_V" = 010 ]', needs="flaky", runs_on="first"),
    )
    assert first.tick().stderr == ""
    second.run("answer", 1, "yes")
    assert second.tick().stderr == ""
    first.run("retry", "flaky")
    assert [machine.tick().stderr for machine in (second, first)] == ["", ""]
    assert fleet.ran() == ["build", "flaky", "flaky", "ship"]
    assert [machine.json("status", "--check")["state"] for machine in (first, second)] == ["done", "done"]


def test_both_versions_race_for_steps_and_each_starts_once(release, fleet, a, b):
    old, new = release.on(a), b
    # No step ends before both ticks have started one, so the two contend for all the others.
    meet = f"touch ../$VERSION.here; {until_exists('../old.here')}; {until_exists('../new.here')}"
    contested = [f"s{number}" for number in range(8)]
    old.plan(*(fleet.traced(id, meet) for id in contested))
    for process in [old.start("chain", env={"VERSION": "old"}), new.start("chain", env={"VERSION": "new"})]:
        finish(process)
    assert Counter(fleet.ran()) == Counter(contested)
    assert set(fleet.remote.states().values()) == {"done"}


def test_the_silence_that_a_release_has_observed_still_counts(fleet, a, release):
    a.plan(fleet.traced("x"))
    fleet.remote.edit(
        HUB + "chain/step/x", "state: pending", "state: running\nclaim: {token: t, host: far, lease: 600}"
    )
    release.on(a).tick()
    shift_clocks(a, wall=601, monotonic=601)
    assert "far was silent" in a.tick().stdout


def test_release_0_1_runs_no_step_of_a_format_2_chain_but_sees_it_running_and_runs_the_others(
    fleet, a, b, released, held
):
    old = released.on(b)
    script = {"id": "held", "script": held.step("held")["command"], "env": {"A": {"expand": "~"}}}
    a.plan(script, fleet.traced("never", **{"if": "GO == yes"}), fleet.traced("last"), params={"GO": "no"}, name="new")
    a.plan({"id": "plain", "command": f"echo plain >> {fleet.trace}", "timeout": "5m"})
    assert "upgrade git karr-chain" in old.tick().stderr
    assert fleet.ran() == ["plain"]
    running = held.start(a)
    assert "still running: held" in old.run("clear", "--name", "new", code=1).stderr
    held.release()
    finish(running)
    assert fleet.ran() == ["plain", "held", "last"]
