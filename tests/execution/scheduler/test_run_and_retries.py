"""`run` ticks until nothing more can happen, and failed commands get further attempts."""

import json
import time

from karr_foundation.model import stamps
from tests.support.fleet import finish, shell, until_exists, wait_for
from tests.support.library import answer, ask, events_about, executor, question, steps_that_meet, tick
from tests.support.wire import Wire


def document(fleet, *steps, **header):
    path = fleet.root / "chain.json"
    path.write_text(json.dumps({"steps": steps, **header}))
    return path


def test_run_exits_by_the_state_of_its_own_chain(fleet, solo):
    solo.plan(fleet.traced("bystander"), name="other")
    elsewhere = shell("elsewhere", runs_on="another-host")
    solo.run("run", document(fleet, shell("x")))
    solo.run("run", document(fleet, shell("x", "false"), elsewhere), code=3)
    assert "another-host" in solo.run("run", document(fleet, shell("x"), elsewhere, name="mine"), code=4).stdout
    solo.run("run", document(fleet, shell("x", needs="x")), code=1)
    assert fleet.ran() == []


def test_run_waits_out_retry_delays_and_gives_up_after_the_last_retry(fleet, solo):
    notes = fleet.root / "notes"
    command = f'echo $KARR_ATTEMPT $(date +%s) >> {notes}; echo try$KARR_ATTEMPT=1 > "$KARR_OUTPUT"'
    flaky = shell("flaky", f"{command}; test $KARR_ATTEMPT = 3", retries=5, retry_delay=1)
    solo.run("run", document(fleet, flaky, fleet.traced("hopeless", "false", retries=2)), code=3)
    attempts, seconds = zip(*(map(int, line.split()) for line in notes.read_text().splitlines()), strict=True)
    assert attempts == (1, 2, 3)
    assert seconds[1] - seconds[0] >= 1 and seconds[2] - seconds[1] >= 2
    assert solo.steps()["flaky"]["result"]["outputs"] == {"try3": "1"}
    assert (solo.states(), fleet.ran()) == ({"flaky": "done", "hopeless": "failed"}, ["hopeless"] * 3)


def test_a_waiting_retry_holds_up_no_tick_on_any_machine(fleet, a, b):
    a.plan(fleet.traced("flaky", "false", retries=1, retry_delay=3600))
    began = time.time()
    tick(a)
    assert began + 3600 <= stamps.seconds(a.steps()["flaky"]["not_before"]) <= time.time() + 3601
    assert "retry is due in" in events_about(tick(b).events, "flaky")[0][1]
    assert fleet.ran() == ["flaky"]


def test_a_long_step_holds_up_neither_a_retry_nor_an_answer_under_run(fleet, solo):
    long, last = steps_that_meet(fleet.root, "long", "last")
    flaky = shell("flaky", "test $KARR_ATTEMPT = 2", retries=1)
    solo.plan(long, flaky, question("gate"), {**last, "needs": ["flaky", "gate"]})
    number = ask(solo, step="gate")
    with executor(solo, jobs=3, report=lambda e: e.kind == "left pending" and answer(solo, number, "yes")) as one:
        one.work_through(wait=False)
    assert set(solo.states().values()) == {"done"}


def test_run_wait_waits_for_other_machines_and_for_answers(fleet, a, b):
    b.configure(labels=["b"])
    number = ask(b, step="gate")
    steps = fleet.traced("1"), fleet.traced("2", needs="1", runs_on="b"), question("gate", needs="2")
    waiting = a.start("run", document(fleet, *steps, fleet.traced("3", needs="gate")), "--wait")
    wait_for(lambda: fleet.ran() and fleet.remote.states()["1"] == "done")
    tick(b)
    assert waiting.poll() is None
    answer(b, number, "yes")
    finish(waiting)
    assert fleet.ran() == ["1", "2", "3"]


def test_run_stops_waiting_at_the_deadline(fleet, solo):
    solo.run("run", document(fleet, shell("x", runs_on="another-host"), deadline=1), "--wait", code=3)
    solo.run("run", document(fleet, shell("x", "false", retries=1, retry_delay=3600), deadline=2), code=3)
    assert solo.states() == {"x": "pending"}


def test_run_does_not_report_another_plans_success_as_its_own(fleet, solo):
    waiting = solo.start("run", document(fleet, fleet.traced("x", until_exists(fleet.root / "never"))), "--wait")
    wait_for(fleet.ran)
    solo.plan(shell("x", state="done"), force=True)
    assert "was replaced" in finish(waiting, 1).stderr


def test_run_wait_outlasts_an_outage(fleet, a):
    wire = Wire(a)
    steps = fleet.traced("1", f"touch {wire.folder}/cut"), fleet.traced("2", needs="1")
    waiting = a.start("run", document(fleet, *steps), "--wait")
    wait_for(lambda: wire.refused_fetches > 5)
    assert (waiting.poll(), fleet.ran()) == (None, ["1"])
    wire.reconnect()
    assert "cannot fetch" in finish(waiting).stderr
    assert (fleet.remote.states(), fleet.ran()) == ({"1": "done", "2": "done"}, ["1", "2"])


def test_run_publishes_what_a_signal_has_interrupted(fleet, a):
    running = a.start("run", document(fleet, fleet.traced("x", until_exists(fleet.root / "never"))), "--wait")
    wait_for(fleet.ran)
    running.terminate()
    finish(running, 143)
    assert fleet.remote.states() == {"x": "failed"}
