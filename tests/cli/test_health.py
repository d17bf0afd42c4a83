"""`health` lists all that needs a person, as text, as JSON and for Prometheus."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.alerts import health, problems
from tests.support.command_line import call, call_json, run_in_shell
from tests.support.fleet import HUB, finish, shell
from tests.support.jobs import DAY, HOUR, NOON, Clock, add_job
from tests.support.library import executor, question, tick
from tests.support.workers import put_record


def metrics(machine, code=0):
    """The samples of `health --prometheus` as the official client reads them, by name and label value."""
    families = list(text_string_to_metric_families(call(machine, "health", "--prometheus", code=code).stdout))
    assert all(family.type == "gauge" and family.documentation for family in families)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_an_empty_hub_and_running_work_are_healthy(a, b, held):
    assert call(a, "health").stdout == "Nothing needs you: 0 jobs, 0 chains, 0 workers\n"
    a.plan(held.step("long"), shell("next", needs="long"))
    ticking = held.start(a)
    assert health(b) == []
    assert call(b, "health", "--quiet").stdout == ""
    held.release()
    finish(ticking)
    assert health(b) == []


def test_a_failure_is_a_problem_on_every_clone_until_its_fix_is_given(fleet, a, b):
    a.configure(machine="a")
    a.plan(shell("dump", f"echo no space left; test -e {fleet.root}/mended"), name="backup")
    tick(a)
    (entry,) = health(b)
    assert entry == {
        "severity": "problem",
        "kind": "step_failed",
        "name": "backup",
        "message": entry["message"],
        "step": "dump",
        "host": "a",
        "since": a.steps("backup")["dump"]["finished"],
        "fix": "git karr-chain retry dump --name backup",
    }
    assert health(a)[0]["message"].endswith("exit=1; its last line was: no space left")
    assert call(b, "health", code=3).stdout == f"problem step_failed: {entry['message']}\n  {entry['fix']}\n"
    with executor(b) as library:
        assert library.health() == [entry]
    (fleet.root / "mended").touch()
    run_in_shell(b, entry["fix"])
    tick(a)
    assert health(b) == []


def test_questions_pauses_and_failures_that_may_happen_are_notes(fleet, a):
    a.plan(question("gate", ask="Ship?"), shell("lint", "false", may_fail=True), name="ship")
    add_job(a, schedule="@daily")
    call(a, "pause", "--name", "report")
    put_record(fleet, "web1")
    call(a, "machine", "pause", "web1")
    tick(a)
    found = {entry["kind"]: entry["severity"] for entry in health(a)}
    assert found == dict.fromkeys(("question_waiting", "step_failed", "job_paused", "machine_paused"), "note")


def test_a_remote_that_cannot_be_reached_gives_1_and_the_last_view(fleet, a):
    a.plan(shell("bad", "false"))
    tick(a)
    fleet.remote.path.rename(fleet.root / "gone.git")
    assert [entry["kind"] for entry in health(a)] == ["hub_unreachable", "step_failed"]
    samples = metrics(a, code=1)
    assert (samples["karr_hub_reachable",], samples["karr_problems", "step_failed"]) == (0, 1)


def _failed(fleet, a, clock):
    a.plan(shell("bad", "false"))
    tick(a)


def _stale(fleet, a, clock):
    a.plan(shell("old", precheck="board_actionable == yes"))
    tick(a)


def _overdue(fleet, a, clock):
    a.plan(question("gate", ask="Go?"), deadline=60)
    tick(a)
    clock.set(NOON)


def _broken_step(fleet, a, clock):
    a.plan(shell("one"), shell("two"))
    fleet.remote.write(HUB + "chain/step/one", "{")


def _broken_job(fleet, a, clock):
    fleet.remote.write(HUB + "jobs/report", "{")


def _missed(fleet, a, clock):
    add_job(a, schedule="0 12 * * *")
    clock.set(NOON + 2 * HOUR)
    tick(a)


def _skipped(fleet, a, clock):
    add_job(a, question("gate", ask="Go?"), schedule="0 * * * *")
    for moment in (NOON, NOON + HOUR):
        clock.set(moment)
        tick(a)


def _not_started(fleet, a, clock):
    add_job(a, schedule="0 12 * * *")
    clock.set(NOON + HOUR / 2)


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (_failed, "step_failed"),
        (_stale, "step_stale"),
        (_overdue, "chain_overdue"),
        (_broken_step, "step_failed"),
        (_broken_job, "job_broken"),
        (_missed, "job_missed"),
        (_skipped, "job_skipped"),
        (_not_started, "job_blocked"),
    ],
)
def test_each_cause_of_the_3_of_list_check_is_a_problem(fleet, a, b, monkeypatch, cause, kind):
    cause(fleet, a, Clock(monkeypatch))
    call(b, "list", "--check", code=3)
    assert [entry["kind"] for entry in problems(b)] == [kind]
    assert {key[1] for key, value in metrics(b, code=3).items() if key[0] == "karr_problems" and value} == {kind}


def test_prometheus_gets_each_jobs_results_and_each_machines_sign_of_life(fleet, a, b):
    add_job(a, shell("work", f"test ! -e {fleet.root}/broken"), keep=1)
    add_job(a, name="never")
    put_record(fleet, "web1", age=100)
    began = int(time.time())
    call(a, "job", "start", "report")
    tick(a)
    good, ended = metrics(b), time.time()
    assert began <= good["karr_job_last_success_timestamp_seconds", "report"] <= ended
    assert 0 <= good["karr_job_last_duration_seconds", "report"] <= ended - began
    assert (good["karr_job_last_result", "report"], good["karr_job_last_success_timestamp_seconds", "never"]) == (1, 0)
    assert ("karr_job_last_result", "never") not in good
    assert began - 110 <= good["karr_machine_last_seen_timestamp_seconds", "web1"] <= began - 100
    (fleet.root / "broken").touch()
    for _ in range(2):
        call(a, "job", "start", "report")
        tick(a)
    call(a, "job", "start", "report")
    bad, success = metrics(b), ("karr_job_last_success_timestamp_seconds", "report")
    assert (bad["karr_job_last_result", "report"], bad[success]) == (0, good[success])


def test_the_text_sums_up_many_failures_of_one_chain_and_json_has_them_all(a):
    a.plan(*(shell(f"s{number}", "false") for number in range(8)), name="many")
    tick(a)
    assert "and 3 more step_failed for many" in call(a, "health", code=3).stdout
    assert len(call_json(a, "health", code=3)) == 8


def test_a_machine_that_dies_while_paused_is_silent_too(fleet, a):
    put_record(fleet, "web1", age=DAY)
    call(a, "machine", "pause", "web1")
    assert [entry["kind"] for entry in health(a)] == ["machine_silent", "machine_paused"]
    assert json.loads(call(a, "machine", "list", "--json", code=None).stdout)[0]["state"] == "silent"


def test_json_and_prometheus_exclude_each_other(a):
    assert "not both" in call(a, "health", "--json", "--prometheus", code=2).stderr
