"""A due time that cannot start is told of with its cause, and is recorded as missed once it has passed."""

import pytest

from tests.support.alerts import health, inbox, problems
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.jobs import DAY, HOUR, MINUTE, NOON, Clock, add_job, stamp
from tests.support.library import tick
from tests.support.servers import sign_with_new_key
from tests.support.workers import put_record

DAILY = "0 12 * * *"


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def passed_over(machine):
    (job,) = call_json(machine, "job", "list")
    return [(row["why"], row["first"], row["times"]) for row in job["passed_over"]]


def tick_at(machine, clock, *moments):
    for moment in moments:
        clock.set(moment)
        tick(machine)


def test_a_fan_out_that_finds_no_machine_is_told_and_recorded_and_starts_once_there_is_one(fleet, a, b, clock):
    box = inbox(a, labels=["web"])
    add_job(a, {"id": "rotate", "for_each": {"machines": "web"}, "command": "true"}, schedule=DAILY)
    tick_at(a, clock, NOON, NOON + MINUTE)
    (event,) = box.events()
    assert (event["event"], event["name"], event["since"]) == ("job_blocked", "report", stamp(NOON))
    assert "label web" in event["message"]
    assert [entry["message"] for entry in problems(b)] == [event["message"]]
    tick_at(a, clock, NOON + 2 * HOUR, NOON + DAY)
    assert passed_over(b) == [("missed", stamp(NOON), 1)]
    assert "label web" in box.events("job_missed")[0]["message"]
    put_record(fleet, "a", "web")
    tick(a)
    assert (a.states("report")["rotate"], health(b)) == ("done", [])


def test_an_unsigned_job_where_all_have_trust_is_blocked_and_never_started(fleet, a, b, clock):
    a.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, a))})
    add_job(b, fleet.traced("work"), schedule=DAILY)
    tick_at(a, clock, NOON, NOON + 2 * MINUTE)
    (entry,) = problems(b)
    assert (entry["kind"], "--sign" in entry["message"]) == ("job_blocked", True)
    tick_at(a, clock, NOON + 2 * HOUR)
    assert (passed_over(b), fleet.ran()) == ([("missed", stamp(NOON), 1)], [])


def test_a_start_that_waits_for_longer_than_catch_up_names_the_step_and_its_host(fleet, a, b, clock):
    box = inbox(a, notify_on=["job_blocked"])
    put_record(fleet, "web3", "web", heartbeat=DAY)
    step = {"id": "rotate", "for_each": {"machines": "web"}, "command": "true"}
    add_job(a, step, schedule=DAILY, overlap="wait")
    tick_at(a, clock, NOON, NOON + DAY, NOON + DAY + 30 * MINUTE)
    assert box.events() == []
    tick_at(a, clock, NOON + DAY + 2 * HOUR, NOON + 2 * DAY)
    assert [(event["step"], event["host"]) for event in box.events()] == [("rotate-web3", "web3")]
    assert passed_over(b) == [("missed", stamp(NOON + DAY), 1)]


def test_a_skip_names_the_step_and_host_that_hold_the_job_and_a_streak_is_told_once(fleet, a, clock):
    box = inbox(a, notify_on=["job_skipped"])
    put_record(fleet, "web3", "web", heartbeat=DAY)
    add_job(a, {"id": "rotate", "for_each": {"machines": "web"}, "command": "true"}, schedule="0 * * * *")
    tick_at(a, clock, *(NOON + hours * HOUR for hours in range(4)))
    (event,) = box.events()
    assert event["message"].endswith("its last chain was still going: step rotate-web3 waits for web3")
    assert len(passed_over(a)) == 3


def test_a_lost_step_blocks_its_job_until_its_machine_is_back(fleet, a, b, clock, held, monkeypatch):
    a.configure(machine="a")
    add_job(a, held.step("work"), schedule=DAILY)
    call(a, "job", "start", "report")
    held.start(a).kill()
    held.release()
    tick(b)
    let_time_pass(monkeypatch, 1)
    tick_at(b, clock, NOON - MINUTE, NOON)
    (entry,) = (entry for entry in problems(b) if entry["kind"] == "job_blocked")
    assert (entry["step"], entry["host"], entry["fix"]) == ("work", "a", "git karr-chain status --name report")
    box = inbox(b)
    tick(b)
    tick(a)  # Its own machine knows that the command is gone.
    tick(b)
    assert ("job_blocked" in str(problems(b)), len(box.events("step_failed"))) == (False, 1)
    tick_at(b, clock, NOON + DAY)
    assert (fleet.ran(), health(b)) == (["work"] * 2, [])


def test_a_stale_lock_on_one_job_holds_up_no_other_and_is_told(fleet, a, clock, monkeypatch):
    box = inbox(a)
    for name in "az":
        add_job(a, fleet.traced(name), name=name, schedule=DAILY)
    a.plan(fleet.traced("other"), name="other")
    lock = fleet.remote.path / HUB / "jobs/a.lock"
    lock.touch()
    tick_at(a, clock, NOON)
    assert sorted(fleet.ran()) == ["other", "z"]
    (entry,) = problems(a)
    assert (entry["kind"], entry["name"], "jobs/a.lock" in entry["message"]) == ("job_blocked", "a", True)
    let_time_pass(monkeypatch, 3 * MINUTE / DAY)
    tick_at(a, clock, NOON + 3 * MINUTE, NOON + 4 * MINUTE)
    assert [(event["event"], event["name"]) for event in box.events()] == [("job_blocked", "a")]
    lock.unlink()
    tick(a)
    assert (sorted(fleet.ran()), health(a)) == (["a", "other", "z"], [])


def test_a_machine_that_boots_with_an_old_clock_starts_no_time_that_was_passed_over(fleet, a, b, clock):
    add_job(a, fleet.traced("work"), schedule=DAILY)
    tick_at(a, clock, NOON + 2 * HOUR, NOON + DAY, NOON + 2 * DAY + 2 * HOUR)
    record = [("missed", stamp(NOON), 1), ("missed", stamp(NOON + 2 * DAY), 1)]
    assert (fleet.ran(), passed_over(a)) == (["work"], record)
    tick_at(b, clock, NOON + MINUTE, NOON + 2 * MINUTE)
    clock.set(NOON + 2 * DAY + 3 * HOUR)
    assert (fleet.ran(), passed_over(a)) == (["work"], record)


def test_a_machine_that_boots_after_a_fast_clock_says_why_it_waits_and_job_add_ends_that(fleet, a, b, clock):
    add_job(a, fleet.traced("work"), schedule=DAILY)
    tick_at(b, clock, NOON + 30 * DAY + 2 * HOUR)
    tick_at(a, clock, NOON + 10 * MINUTE)
    (entry,) = problems(a)
    assert (entry["kind"], "a clock is or was wrong" in entry["message"], fleet.ran()) == ("job_blocked", True, [])
    add_job(a, fleet.traced("work"), schedule=DAILY)
    tick_at(a, clock, NOON + 11 * MINUTE, NOON + DAY)
    assert (fleet.ran(), problems(a)) == (["work"] * 2, [])


def test_a_missed_time_is_a_problem_until_the_job_starts_by_its_schedule_or_by_hand(a, clock):
    add_job(a, schedule=DAILY)
    tick_at(a, clock, NOON + 2 * HOUR)
    clock.set(NOON + DAY)  # Cron runs `health` just before a worker takes the next time.
    assert [entry["kind"] for entry in problems(a)] == ["job_missed"]
    tick(a)
    assert health(a) == []
    tick_at(a, clock, NOON + 2 * DAY + 2 * HOUR)
    assert problems(a)[0]["fix"] == "git karr-chain job start report"
    call(a, "job", "start", "report")
    tick(a)
    assert (health(a), len(passed_over(a))) == ([], 2)
    call(a, "list", "--check")


def test_a_skip_quotes_the_worker_that_declines_the_step(fleet, a, clock):
    add_job(a, shell("work", runs_on="db1"), schedule="0 * * * *")
    tick_at(a, clock, NOON)
    declines = [{"why": "/srv/db is missing", "chain": call_json(a, "status", "--name", "report")["chain"]}]
    put_record(fleet, "db1", heartbeat=DAY, declines=declines)
    tick_at(a, clock, NOON + HOUR)
    (entry,) = (entry for entry in problems(a) if entry["kind"] == "job_skipped")
    assert entry["message"].endswith("step work is declined by db1: /srv/db is missing")


def test_missed_times_are_counted_exactly(a, clock):
    box = inbox(a)
    add_job(a, shell("work"), schedule="* * * * *")
    tick_at(a, clock, NOON - 10 * MINUTE + 59 * DAY)
    assert passed_over(a) == [("missed", stamp(NOON - 9 * MINUTE), 84_959)]
    assert "and 84,958 more" in box.events("job_missed")[0]["message"]
