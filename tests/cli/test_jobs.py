"""The `job` commands, and what the other commands make of jobs."""

import json

import pytest

from tests.support.command_line import call, call_json, run_in_shell
from tests.support.fleet import HUB, finish, shell, wait_for
from tests.support.jobs import DAY, HOUR, MINUTE, NOON, Clock, add_job, stamp
from tests.support.library import tick

NIGHTLY = """\
# Kept as it was written.
name: nightly
schedule: 30 2 * * *
timezone: Europe/Berlin
catch_up: 2h
steps:
  - {id: work, command: 'true'}
"""


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def nightly(tmp_path):
    (tmp_path / "nightly.yml").write_text(NIGHTLY)
    return tmp_path / "nightly.yml"


def test_a_job_is_added_listed_shown_and_removed(fleet, a, b, clock, nightly):
    assert "Nothing was stored" in call(a, "job", "add", nightly, "--dry-run").stdout
    assert fleet.remote.refs() == {}
    said = call(a, "job", "add", nightly).stdout
    assert "Sun 2031-03-02 02:30 CET, Mon 2031-03-03 02:30 CET, Tue 2031-03-04 02:30 CET" in said
    assert "nightly 30 2 * * * Sun 2031-03-02 02:30 CET never run" in " ".join(call(b, "job", "list").stdout.split())
    assert NIGHTLY in call(b, "job", "show", "nightly").stdout
    [job] = call_json(b, "job", "list")
    assert (job["next"][0], job["catch_up"], job["document"]) == ("2031-03-02T01:30:00Z", 2 * HOUR, NIGHTLY)
    assert "did you mean 'nightly'" in call(b, "job", "remove", "nighty", code=1).stderr
    chain = call_json(b, "job", "start", "nightly")["chain"]
    call(a, "job", "remove", "nightly")
    assert fleet.remote.refs(HUB + "jobs/") == {}
    assert [row["chain"] for row in call_json(b, "history")] == [chain]


@pytest.mark.parametrize(
    ("old", "new", "said"), [("30 2", "30 25", "nightly.yml:3:"), ("name: nightly", "", "a job needs a 'name'")]
)
def test_a_bad_job_is_not_stored(solo, nightly, old, new, said):
    nightly.write_text(NIGHTLY.replace(old, new))
    assert said in call(solo, "job", "add", nightly, code=1).stderr
    assert solo.refs() == {}


def test_plan_and_run_ignore_the_schedule_and_say_so(solo, nightly):
    assert "plan ignores the schedule" in call(solo, "plan", nightly).stderr
    assert "run ignores the schedule" in solo.run("run", nightly).stderr
    assert (solo.states("nightly"), solo.refs(HUB + "jobs/")) == ({"work": "done"}, {})


def test_adding_a_job_again_keeps_its_place_unless_the_schedule_changes(fleet, solo, clock):
    add_job(solo, fleet.traced("old"), schedule="@hourly")
    clock.set(NOON + MINUTE)
    add_job(solo, fleet.traced("mended"), schedule="@hourly")
    tick(solo)
    clock.set(NOON + 31 * MINUTE)
    assert add_job(solo, fleet.traced("moved"), schedule="30 * * * *")["next"][0] == stamp(NOON + 90 * MINUTE)
    tick(solo)
    assert fleet.ran() == ["mended"]


def test_a_changed_schedule_starts_a_due_time_that_it_shares_and_tells_of_one_that_it_lacks(fleet, solo, clock):
    add_job(solo, fleet.traced("old"), schedule="0 12 * * *")
    clock.set(NOON + 20)
    add_job(solo, fleet.traced("new"), schedule=["0 12 * * *", "0 18 * * *"])
    tick(solo)
    assert fleet.ran() == ["new"]
    clock.set(NOON + 6 * HOUR + 20)
    (fleet.root / "job.yml").write_text("name: report\nschedule: 0 7 * * *\nsteps: [{id: a, command: b}]\n")
    assert "Sat 2031-03-01 18:00 UTC was due" in call(solo, "job", "add", fleet.root / "job.yml").stderr
    assert [row["last"] for row in call_json(solo, "job", "show", "report")["passed_over"]] == [stamp(NOON + 6 * HOUR)]


@pytest.mark.parametrize("fan_out", [{}, {"for_each": ["x", "y", "z"], "max_parallel": 1, "max_failures": 3}])
def test_removing_a_job_whose_chain_is_going_gives_the_command_that_stops_it(fleet, solo, fan_out):
    work = fleet.traced("work", runs_on="away", **fan_out)
    add_job(solo, work, fleet.traced("next", needs="work"), fleet.traced("beside", runs_on="away"))
    chain = call_json(solo, "job", "start", "report")["chain"]
    said = call(solo, "job", "remove", "report").stderr
    assert f"chain report ({chain}) is still going" in said
    run_in_shell(solo, said.partition("To stop it: ")[2])
    solo.configure(labels=["away"])
    solo.tick()
    assert (fleet.ran(), "running" in solo.states("report").values()) == ([], False)
    add_job(solo)
    assert call(solo, "job", "remove", "report").stderr == ""


def test_a_job_that_a_fast_clock_added_is_reported_and_mended_by_adding_it_again(fleet, solo, clock):
    clock.set(NOON + 30 * DAY - MINUTE)
    add_job(solo, schedule="@hourly")
    clock.set(NOON - MINUTE)
    assert "added in the future" in call(solo, "list", "--check", code=3).stderr
    assert call_json(solo, "job", "show", "report")["next"][0] == stamp(NOON + 30 * DAY)
    assert add_job(solo, fleet.traced("work"), schedule="@hourly")["problem"] is None
    clock.set(NOON)
    tick(solo)
    assert fleet.ran() == ["work"]


def test_start_takes_parameters_and_is_refused_only_while_the_last_chain_is_going(fleet, solo):
    add_job(solo, shell("work", f"echo $DAY >> {fleet.trace}; false"), params={"DAY": {}})
    assert "DAY" in call(solo, "job", "start", "report", code=1).stderr
    call(solo, "job", "start", "report", "-p", "DAY=monday")
    assert "still going" in call(solo, "job", "start", "report", "-p", "DAY=never", code=1).stderr
    tick(solo)
    assert fleet.ran() == ["monday"]
    call(solo, "job", "start", "report", "-p", "DAY=tuesday")
    rows = [(row["trigger"], row["params"]["DAY"]) for row in call_json(solo, "history")]
    assert rows == [("manual", "tuesday"), ("manual", "monday")]


@pytest.mark.parametrize(("command", "code", "state"), [("true", 0, "done"), ("false", 3, "failed")])
def test_start_with_wait_ends_as_the_chain_does(solo, command, code, state):
    add_job(solo, shell("work", command))
    waiting = solo.start("job", "start", "report", "--wait", "--json")
    wait_for(lambda: len(solo.refs()) > 1)
    tick(solo)
    assert json.loads(finish(waiting, code).stdout)["state"] == state


def test_list_check_notices_a_job_that_has_not_run(solo, clock):
    add_job(solo, schedule="@hourly", catch_up="10m")
    call(solo, "list", "--check")
    clock.set(NOON + 20 * MINUTE)
    assert "no machine has started it" in call(solo, "list", "--check", code=3).stderr
    assert "job report: missed its time" in tick(solo).text
    assert "job report: missed Sat 2031-03-01 12:00 UTC" in call(solo, "list", "--check", code=3).stderr
    clock.set(NOON + HOUR)
    tick(solo)
    call(solo, "list", "--check")


@pytest.mark.parametrize(
    ("line", "hint"), [("schedule: */2 * * * *", "starts with * in quotes"), ("env: {A: b}", "under 'defaults'")]
)
def test_a_slip_from_a_crontab_gets_a_hint(fleet, solo, line, hint):
    (fleet.root / "job.yml").write_text(f"name: a\n{line}\nsteps: [{{id: a, command: b}}]\n")
    assert hint in call(solo, "job", "add", fleet.root / "job.yml", code=1).stderr


def test_a_step_that_is_no_interval_gets_a_warning_with_its_line(solo, nightly):
    nightly.write_text(NIGHTLY.replace("30 2 * * *", "0 */36 * * *"))
    assert "nightly.yml:3: the schedule '0 */36 * * *': a step" in call(solo, "job", "add", nightly).stderr


def test_a_machine_with_no_zone_data_knows_the_zones_all_the_same(solo):
    solo.env["PYTHONTZPATH"] = ""
    job = "name: j\nschedule: 0 30 2 1 1 *\ntimezone: Europe/Berlin\nsteps: [{id: a, command: b}]\n"
    assert "01-01 02:30 CET" in solo.run("job", "add", "-", stdin=job).stdout
