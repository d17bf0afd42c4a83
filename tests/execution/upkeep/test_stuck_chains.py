"""A chain whose ready step nothing takes is told of once, with its cause. Honest waiting is not."""

import pytest

from tests.support.alerts import health, inbox, problems
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, run_in_shell
from tests.support.fleet import finish, shell
from tests.support.jobs import HOUR, MINUTE, Clock, add_job
from tests.support.library import question, tick
from tests.support.workers import put_record


@pytest.fixture
def later(monkeypatch):
    """`later(seconds)` moves both of this process's clocks on. Git's clock stays, so they start at the true time."""
    clock = Clock(monkeypatch)
    clock.shift = 0

    def move(seconds):
        clock.shift += seconds
        let_time_pass(monkeypatch, seconds / 86400)

    return move


def test_a_label_that_nobody_has_is_told_once_and_a_fresh_clone_sees_it(fleet, a, later):
    box = inbox(a)
    put_record(fleet, "db1", heartbeat=HOUR)
    a.plan(shell("dump", runs_on="dbl"), name="backup")
    later(14 * MINUTE)
    tick(a)
    assert (health(a), box.events()) == ([], [])
    later(2 * MINUTE)
    (entry,) = health(fleet.clone("fresh"))
    assert (entry["kind"], entry["name"], entry["step"]) == ("chain_stuck", "backup", "dump")
    assert "no known machine has the label dbl" in entry["message"]
    for _ in range(4):
        tick(a)
        later(2 * MINUTE)
    assert [event["message"] for event in box.events()] == [entry["message"]]
    assert entry["fix"] == "git karr-chain status --name backup"  # Pasting that gives no work up.
    run_in_shell(a, entry["message"].partition("Only if no machine will take it: ")[2])
    assert health(a) == []


def test_a_worker_that_is_too_old_for_a_chain_is_named_at_once_and_in_the_alert(fleet, a, later):
    put_record(fleet, "old", heartbeat=HOUR, version="0.2.0")
    path = fleet.root / "job.yml"
    path.write_text("{name: new, cancel_after: 9h, steps: [{id: x, runs_on: old, command: 'true'}]}")
    for command in (["job", "add"], ["plan"]):
        assert "could take step x has release 0.2, and must be upgraded" in call(a, *command, path).stderr
    later(HOUR)
    assert "old has release 0.2.0, and must be upgraded" in problems(a)[0]["message"]


def test_the_question_of_a_cancelled_step_is_listed_again_only_after_a_retry(a):
    a.plan(question("gate", ask="Go?"))
    tick(a)
    call(a, "cancel", "gate")
    assert [entry["kind"] for entry in health(a)] == ["step_failed"]
    call(a, "retry", "gate")
    tick(a)
    assert [entry["kind"] for entry in health(a)] == ["question_waiting"]


def test_a_notify_command_that_keeps_failing_under_cron_is_a_problem(fleet, a, later):
    a.configure(notify=f"test -e {fleet.root}/up")
    a.plan(shell("fine"))
    tick(a)
    later(6 * MINUTE)
    assert "cannot deliver its alerts" in problems(a)[0]["message"]
    (fleet.root / "up").touch()
    tick(a)
    assert health(a) == []


def test_without_workers_the_cause_is_what_this_machine_lacks(fleet, a, later):
    a.plan(shell("build", repo=str(fleet.root / "nowhere")))
    later(HOUR)
    (entry,) = problems(a)
    assert "nowhere" in entry["message"]


def test_a_chain_that_nobody_ticks_for_says_so(a, later):
    a.plan(shell("build"))
    later(HOUR)
    assert "no machine has ticked" in problems(a)[0]["message"]


def test_a_machine_whose_clock_is_slow_measures_the_wait_itself(a, monkeypatch):
    box, clock = inbox(a), Clock(monkeypatch)
    clock.shift = 0
    a.plan(shell("dump", runs_on="nobody"))
    clock.shift = -24 * HOUR
    for minutes, heard in ((0, 0), (14, 0), (2, 1), (20, 1)):
        let_time_pass(monkeypatch, minutes * MINUTE / 86400)
        tick(a)
        assert box.kinds() == ["chain_stuck"] * heard
    (event,) = box.events()
    assert ("since" in event, "was planned in the future" in event["message"]) == (False, True)


def test_a_delay_a_question_and_a_pause_are_not_stuck(a, later):
    a.plan(shell("poll", "false", retries=1, retry_delay=2 * HOUR), name="polling")
    a.plan(question("gate", ask="Go?"), name="asking")
    a.plan(shell("far", runs_on="moon"), name="resting")
    call(a, "pause", "--name", "resting")
    tick(a)
    later(HOUR)
    assert problems(a) == []
    later(HOUR + 10 * MINUTE)
    assert problems(a) == []
    later(10 * MINUTE)
    assert [(entry["kind"], entry["name"]) for entry in problems(a)] == [("chain_stuck", "polling")]


def test_waiting_behind_a_live_holder_of_a_pool_is_only_a_note(a, b, held, later):
    box, pool = inbox(b), {"name": "db", "size": 1}
    a.configure(lease="1h")
    a.plan(held.step("long", pool=pool), name="first")
    ticking = held.start(a)
    b.plan(shell("short", pool=pool), name="second")
    for _ in range(2):
        later(16 * MINUTE)
        tick(b)
    assert [(entry["severity"], entry["kind"], entry["name"]) for entry in health(b)] == [
        ("note", "chain_stuck", "second")
    ]
    assert box.events() == []
    held.release()
    finish(ticking)


def test_a_step_whose_only_machine_has_died_under_it_is_stuck_though_it_shows_as_running(a, b, held, later):
    a.configure(machine="a")
    a.plan(held.step("long"))
    held.start(a).kill()
    held.release()
    assert health(b) == []
    later(HOUR)
    (entry,) = problems(b)
    assert (entry["kind"], entry["host"]) == ("chain_stuck", "a")


def test_forgetting_a_dead_machine_fails_its_steps_and_frees_the_job(fleet, a, later):
    a.configure(machine="web1", labels=["web"])
    for name in ("web1", "web3"):
        put_record(fleet, name, "web", heartbeat=60)
    add_job(a, {"id": "rotate", "for_each": {"machines": "web"}, "command": "true"}, schedule="0 0 1 1 *")
    call(a, "job", "start", "report")
    tick(a)
    later(HOUR)
    (stuck,) = (entry for entry in problems(a) if entry["kind"] == "chain_stuck")
    assert stuck["host"] == "web3" and stuck["message"].endswith("for good: git karr-chain machine forget web3")
    a.plan(shell("named", runs_on="WEB3"), shell("any", runs_on="web"), name="tied")
    failed = call_json(a, "machine", "forget", "web3")["failed"]
    assert failed == [{"name": "report", "step": "rotate-web3"}, {"name": "tied", "step": "named"}]
    tick(a)
    assert a.states("report") == {"rotate": "failed", "rotate-web1": "done", "rotate-web3": "failed"}
    assert "has forgotten its machine, web3" in a.steps("report")["rotate-web3"]["result"]["detail"]
    put_record(fleet, "web1", "web")
    call(a, "job", "start", "report")
