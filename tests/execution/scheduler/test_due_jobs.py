"""Ticks start the jobs whose time has come, each time once in the fleet."""

import json

import pytest

from tests.support.clocks import shift_clocks
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.hubs import before_push, lose_reply, program_on
from tests.support.jobs import DAY, HOUR, MINUTE, NOON, Clock, add_job, stamp
from tests.support.library import tick
from tests.support.servers import sign_with_new_key

JOBS = HUB + "jobs/"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return Clock(monkeypatch)


def scheduled(machine):
    """The time for which each chain was started, oldest first."""
    return [row["scheduled"] for row in reversed(call_json(machine, "history", "--name", "report"))]


def test_a_tick_on_any_machine_starts_and_runs_a_due_job_once(fleet, a, b, clock):
    add_job(a, fleet.traced("work"), schedule="@hourly")
    tick(b)
    assert fleet.ran() == []
    clock.set(NOON + 5)
    assert "job report: started for Sat 2031-03-01 12:00 UTC" in tick(b).text
    tick(a)
    last = call_json(a, "job", "show", "report")["last_success"]
    assert (fleet.ran(), last["trigger"], last["scheduled"]) == (["work"], "schedule", stamp(NOON))


def test_a_machine_that_loses_the_race_for_a_time_leaves_the_winners_chain_alone(fleet, a, b, clock):
    add_job(a, fleet.traced("work"), schedule="@hourly")
    clock.set(NOON + 5)
    shift_clocks(b, wall=clock.shift)
    before_push(a, f"PYTHONPATH={b.env['PYTHONPATH']} {program_on(b, 'chain')}")
    assert "job report" not in tick(a).text
    assert (fleet.ran(), scheduled(a)) == (["work"], [stamp(NOON)])


def test_a_start_whose_reply_is_lost_is_not_repeated(fleet, a, clock):
    add_job(a, fleet.traced("work"), schedule="@hourly")
    clock.set(NOON + 5)
    lose_reply(fleet.remote)
    assert "job report: started" in tick(a).text
    assert (fleet.ran(), scheduled(a)) == (["work"], [stamp(NOON)])


@pytest.mark.parametrize("overlap", ["skip", "wait"])
def test_a_time_that_comes_while_the_last_chain_is_going(fleet, solo, clock, overlap):
    told = fleet.root / "told"
    solo.configure(notify=f"cat >> {told}")
    add_job(solo, fleet.traced("work"), schedule="@hourly", overlap=overlap, catch_up="1m")
    call(solo, "job", "start", "report")
    clock.set(NOON + 5)
    said = tick(solo).text
    clock.set(NOON + 30 * MINUTE)
    tick(solo)
    events = [json.loads(line)["event"] for line in told.read_text().splitlines()]
    assert events.count("job_skipped") == (overlap == "skip")
    if overlap == "skip":
        assert "skipped its time" in said
        assert scheduled(solo) == [None]
        assert "skipped" in call(solo, "list", "--check", code=3).stderr
    else:
        assert "waits for its last chain" in said
        assert scheduled(solo) == [None, stamp(NOON)]


def test_a_pause_holds_the_schedule_even_before_the_first_chain_and_through_a_new_add(fleet, solo, clock):
    add_job(solo, schedule="@hourly")
    call(solo, "pause", "--name", "report")
    assert add_job(solo, fleet.traced("work"), schedule="@hourly")["next"] == []
    clock.set(NOON + 5)
    tick(solo)
    call(solo, "resume", "--name", "report")
    tick(solo)
    clock.set(NOON + HOUR)
    tick(solo)
    assert (fleet.ran(), scheduled(solo)) == (["work"], [stamp(NOON + HOUR)])


def test_a_clone_whose_clock_is_30_days_ahead_is_reported_and_does_not_silence_the_job(fleet, a, b, clock):
    add_job(a, fleet.traced("work"), schedule="@hourly")
    for machine, now in ((a, NOON - MINUTE), (b, NOON + 30 * DAY), (a, NOON)):
        clock.set(now + 5)
        tick(machine)
    assert "clock is ahead has already dealt with Mon 2031-03-31 12:00" in call(a, "job", "list").stderr
    clock.set(NOON + 30 * DAY + 5)
    tick(a)
    assert (fleet.ran(), sorted(scheduled(a))) == (["work"] * 2, [stamp(NOON), stamp(NOON + 30 * DAY)])


def test_damaged_jobs_are_named_stop_no_other_and_can_be_mended_or_removed(fleet, solo, clock):
    add_job(solo, fleet.traced("work"), schedule="@hourly")
    sound = json.loads(solo.read(JOBS + "report"))
    damage = {
        "a-cron": {"expressions": ["61 * * * *"]},
        "a-document": {"document": "steps: ["},
        "a-name": {"name": "other"},
        "a-range": {"handled": [[1]]},
        "a-row": {"passed_over": [{"why": "missed"}]},
        "a-zone": {"timezone": "Mars/Olympus"},
    }
    for name, fields in damage.items():
        solo.write(JOBS + name, json.dumps({**sound, "name": name, **fields}))
    solo.write(JOBS + "a-bytes", b"\xff{")
    clock.set(NOON + 10 * MINUTE)
    for said in (tick(solo).warnings, call(solo, "list", "--check", code=3).stderr):
        assert [name for name in (*damage, "a-bytes") if name not in said] == []
    assert fleet.ran() == ["work"]
    assert "Mars/Olympus" in call(solo, "job", "show", "a-zone", code=1).stderr
    call(solo, "job", "remove", "a-bytes")
    add_job(solo, name="a-zone")
    listed = call(solo, "job", "list")
    assert "a-zone" in listed.stdout
    assert [name for name in ("a-bytes", "a-cron", "a-zone") if name in listed.stderr] == ["a-cron"]


@pytest.fixture
def trusting(fleet, solo):
    """A machine that signs, and that trusts its own key alone."""
    solo.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, solo))})
    return solo


def test_a_machine_with_trust_runs_a_signed_job_each_time_but_no_unsigned_or_altered_one(fleet, trusting, clock):
    add_job(trusting, fleet.traced("signed"), schedule="@hourly", options=["--sign"])
    add_job(trusting, fleet.traced("unsigned"), name="unsigned", schedule="@hourly")
    add_job(trusting, fleet.traced("honest"), name="altered", schedule="@hourly", options=["--sign"])
    trusting.edit(JOBS + "altered", "echo honest", "echo forged")
    for now in (NOON, NOON + HOUR):
        clock.set(now + 5)
        assert "its signature does not hold" in tick(trusting).warnings
    assert fleet.ran() == ["signed", "signed"]
    unsigned = call_json(trusting, "job", "show", "unsigned")
    assert (unsigned["last"], [row["why"] for row in unsigned["passed_over"]]) == (None, ["missed"])


def test_a_signed_job_takes_only_values_that_its_document_bounds(fleet, trusting):
    params = {"SIZE": {"default": "small", "choices": ["small", "large"]}, "FREE": {"default": "x"}}
    add_job(trusting, shell("work", f"echo $SIZE >> {fleet.trace}"), params=params, options=["--sign"])
    call(trusting, "job", "start", "report", "-p", "SIZE=large")
    tick(trusting)
    call(trusting, "job", "start", "report", "-p", "FREE=y")
    assert "parameter FREE is not signed" in tick(trusting).warnings
    assert fleet.ran() == ["large"]


def test_an_older_signed_job_that_is_put_back_does_not_run(fleet, trusting):
    add_job(trusting, fleet.traced("old"), options=["--sign"])
    old = trusting.read(JOBS + "report")
    add_job(trusting, fleet.traced("new"), options=["--sign"])
    call(trusting, "job", "start", "report")
    tick(trusting)
    trusting.write(JOBS + "report", old)
    call(trusting, "job", "start", "report")
    assert "older than a chain of this name" in tick(trusting).warnings
    assert fleet.ran() == ["new"]


def test_a_signed_plan_under_a_jobs_name_does_not_outdate_the_job(fleet, trusting):
    add_job(trusting, fleet.traced("job"), options=["--sign"])
    (fleet.root / "mend.json").write_text(json.dumps({"name": "report", "steps": [fleet.traced("mend")]}))
    call(trusting, "plan", fleet.root / "mend.json", "--sign")
    tick(trusting)
    call(trusting, "job", "start", "report")
    tick(trusting)
    assert fleet.ran() == ["mend", "job"]
