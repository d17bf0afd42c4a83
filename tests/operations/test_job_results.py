"""A job's last result and last success count only its own chains, and outlast its history."""

import json

import pytest

from karr_foundation.hub import job_results as stored_results
from karr_foundation.model import job_results
from karr_foundation.model.chain import Header
from karr_foundation.model.job import Job
from karr_foundation.model.job_results import JobResult
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.jobs import add_job
from tests.support.library import tick

BLANK = Job(name="report", document="", added="")


def add(machine, **header):
    add_job(machine, shell("work", '[ "$OK" = yes ]'), params={"OK": {}}, **header)


def run_job(machine, ok):
    chain = call_json(machine, "job", "start", "report", "-p", f"OK={ok}")["chain"]
    tick(machine)
    return chain


def plan_by_hand(machine, *options):
    path = machine.fleet.root / "by-hand.json"
    path.write_text(json.dumps({"name": "report", "keep": 1, "steps": [shell("other", state="done")]}))
    return call(machine, "plan", path, *options).stderr


def results(machine):
    job = call_json(machine, "job", "show", "report")
    return tuple(job[key] and job[key]["chain"] for key in ("last", "last_success"))


def test_a_chain_that_is_planned_under_the_name_of_a_job_gets_a_warning_and_does_not_count(a, b):
    add(a)
    assert "report is also a job" in plan_by_hand(b)
    assert results(a) == (None, None)
    failure = run_job(a, "no")
    plan_by_hand(b)
    assert results(a) == (failure, None)
    assert plan_by_hand(b, "--name", "trial") == ""


def test_nor_does_one_that_run_has_made_and_finished(fleet, solo):
    add(solo)
    document = json.dumps({"name": "report", "steps": [fleet.traced("other")]})
    assert "report is also a job" in solo.run("run", "-", stdin=document).stderr
    assert (fleet.ran(), results(solo)) == (["other"], (None, None))


def test_the_last_success_outlasts_more_failures_than_the_history_keeps(solo):
    add(solo, keep=1)
    success, *_, failure = (run_job(solo, ok) for ok in ("yes", "no", "no", "no", "no"))
    assert success not in [row["chain"] for row in call_json(solo, "history")]
    assert results(solo) == (failure, success)


@pytest.mark.parametrize("cleared", [False, True])
def test_the_results_outlast_plans_that_push_them_out_of_the_history_until_they_are_forgotten(a, b, cleared):
    add(a, keep=1)
    success = run_job(a, "yes")
    known = call_json(a, "job", "show", "report")["last_success"]
    if cleared:
        call(b, "clear", "--name", "report")
    for _ in range(4):
        plan_by_hand(b)
    add(a, keep=2)
    assert success not in [row["chain"] for row in call_json(a, "history")]
    assert results(a) == (success, success)
    kept = call_json(a, "job", "show", "report")["last_success"]
    assert [kept[key] for key in ("created", "seconds", "by")] == [known[key] for key in ("created", "seconds", "by")]
    call(b, "clear", "--name", "report", "--forget")
    assert results(a) == (None, None)


def test_a_success_that_an_older_release_has_replaced_is_found_in_the_history(solo, stores):
    add(solo)
    success, _, failure = (run_job(solo, ok) for ok in ("yes", "no", "no"))
    job = json.loads(solo.read(HUB + "jobs/report"))
    solo.write(HUB + "jobs/report", json.dumps({key: job[key] for key in job.keys() - {"results"}}))
    hub = stores(solo).hub
    hub.reload()
    current = stored_results.up_to_date(hub, hub.jobs.find("report"))
    assert [job_results.remembered(current, which).header.id for which in ("last", "success")] == [failure, success]


def test_a_long_run_of_failures_is_not_read_to_its_end():
    chains = [JobResult(Header(id=str(n), trigger="schedule"), "failed", 1) for n in range(1000)]
    job = job_results.remembering(BLANK, *chains[1])
    assert list(job_results.worth_reading(job, unread := iter(chains), 20)) == chains[:20]
    assert next(unread) == chains[20]
    assert list(job_results.worth_reading(job, chains)) == chains[:2]


@pytest.mark.parametrize("damaged", [7, {"success": []}, {"success": {"state": "fine"}}])
def test_damaged_results_count_as_none(damaged):
    assert job_results.remembered(Job.of({**BLANK.fields, "results": damaged}), "success") is None
