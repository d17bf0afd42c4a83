"""The decisions about jobs that each machine runs by itself."""

import json

import pytest

from karr_foundation.documents import reader
from karr_foundation.errors import InvalidDocument, KarrError
from karr_foundation.model import fleet_pitfalls, job_requests, own_jobs
from karr_foundation.model.job import Job, at_due_time, from_now_on
from karr_foundation.model.job_requests import JobRequest
from karr_foundation.model.machines import MachineRecord
from karr_foundation.model.own_summary import OwnSummary, has_news
from karr_foundation.model.planning import job_checks
from karr_foundation.model.record import replace
from karr_foundation.model.reporting import own_health
from karr_foundation.model.rescheduling import rescheduled
from karr_foundation.views import own_jobs as views
from tests.support.jobs import DAY, HOUR, MINUTE, NOON, stamp

SHARED = from_now_on(Job(name="j", document="a", added="", expressions=("@hourly",), each_machine=("web",)), NOON - DAY)


def checked(**document):
    text = json.dumps({"name": "j", "each_machine": "web", **document}, indent=1)
    return job_checks.jobs_in([reader.parse(text.encode(), "jobs.yml")], NOON)[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"command": "true", "runs_on": "db"}, "'runs_on' cannot stand"),
        ({"command": "true", "defaults": {"pool": "db"}}, "'pool' cannot stand"),
        ({"command": "true", "worktree": True, "repo": "app"}, "'worktree' cannot stand"),
        ({"command": "true", "precheck": "board_actionable == yes"}, "cannot ask a board"),
        ({"steps": [{"id": "q", "ask": "Go?"}]}, "this is a question step"),
        ({"steps": [{"id": "t", "ticket": 1, "repo": "app"}]}, "this is a ticket step"),
        ({"steps": [{"id": "g", "for_each": {"machines": "web"}, "command": "true"}]}, "fan out over machines"),
        ({"steps": [{"id": "g", "for_each": ["a"], "steps": [{"id": "q", "ask": "Go?"}]}]}, "question step"),
        ({"command": "true", "each_machine": []}, "each_machine"),
        ({"command": "true", "each_machine": ""}, "each_machine"),
    ],
)
def test_what_needs_the_fleet_is_refused_with_its_line(keys, cause):
    with pytest.raises(InvalidDocument) as refusal:
        checked(**keys)
    assert cause in refusal.value.problems[0] and refusal.value.problems[0].startswith("jobs.yml:")


def test_the_hub_stores_it_in_format_3_and_never_finds_it_due():
    job = checked(schedule="@hourly", steps=[{"id": "g", "for_each": ["a", "b"], "command": "true"}]).job
    assert (job.each_machine, job.fields["format"]) == (("web",), 3)
    assert SHARED.due_time(NOON) is None


def test_a_machine_starts_no_time_from_before_it_saw_the_job_nor_from_a_pause():
    own = own_jobs.following(None, SHARED, NOON + 1)
    assert (own.due_time(NOON + 2), own.due_time(NOON + HOUR)) == (None, NOON + HOUR)
    paused = own_jobs.following(own, replace(SHARED, paused="me"), NOON + 2)
    assert paused.due_time(NOON + HOUR) is None
    resumed = own_jobs.following(paused, SHARED, NOON + HOUR + 1)
    assert (resumed.due_time(NOON + HOUR + 2), resumed.due_time(NOON + 2 * HOUR)) == (None, NOON + 2 * HOUR)


def test_a_new_definition_neither_repeats_a_time_nor_drops_one_that_is_due():
    own, changed = own_jobs.following(None, SHARED, NOON - 1), replace(SHARED, document="b")
    assert own_jobs.following(own, changed, NOON + 1).due_time(NOON + 1) == NOON
    started = at_due_time(own, NOON, NOON, still_going=False).job
    after = own_jobs.following(started, changed, NOON + 1)
    assert after.due_time(NOON + 2) is None
    assert own_jobs.version(after) == own_jobs.version(changed) != own_jobs.version(SHARED)
    assert own_jobs.following(after, replace(changed, token="new", requests=({"id": "r"},)), NOON + 5) == after


def test_a_job_that_comes_back_to_a_machine_repeats_no_time_and_starts_none_from_its_absence():
    own = at_due_time(own_jobs.following(None, SHARED, NOON - 1), NOON, NOON, still_going=False).job
    away = own_jobs.retired(own, NOON + 1)
    assert away.due_time(NOON + HOUR) is None and own_jobs.retired(away, NOON + DAY) == away
    assert own_jobs.following(away, SHARED, NOON - 5).due_time(NOON + 5) is None  # Its clock has been set back.
    assert own_jobs.following(away, SHARED, NOON + HOUR + 1).due_time(NOON + HOUR + 2) is None


def test_the_fleet_waits_only_for_living_machines_that_still_run_the_job():
    running, left = machine("a", handled=[[NOON - 9, NOON]]), machine("b", retired=True, going=run(1, "running"))
    assert "until a has heard" in own_jobs.why_not_for_the_fleet("j", [running, left], NOON)
    assert own_jobs.why_not_for_the_fleet("j", [running, left], NOON + DAY) is None
    assert [own_jobs.has_had("j", time, [running]) for time in (NOON, NOON + 1)] == [True, False]
    assert [own_jobs.still_going_on("j", [running, left], now) for now in (NOON, NOON + DAY)] == [["b"], []]


def test_a_job_that_changes_sides_carries_no_time_across():
    fleet_job = replace(SHARED, each_machine=())
    assert rescheduled(SHARED, fleet_job, NOON + 1).job.due_time(NOON + 2) is None
    assert rescheduled(fleet_job, SHARED, NOON + 1).dropped == NOON
    asked = replace(SHARED, requests=({"id": "r"},))
    assert rescheduled(asked, SHARED, NOON).job.requests and not rescheduled(asked, fleet_job, NOON).job.requests


@pytest.mark.parametrize(
    ("expressions", "moment", "expected"),
    [
        (("* * * * *",), NOON, False),
        (("*/15 * * * *",), NOON, False),
        (("@hourly",), NOON, True),
        (("* 12 * * *",), NOON, False),
        (("* 12 * * *",), NOON + 59 * MINUTE, True),
        ((), NOON, True),
    ],
)
def test_a_run_is_rare_if_the_next_is_more_than_a_heartbeat_away(expressions, moment, expected):
    assert own_jobs.is_rare(replace(SHARED, expressions=expressions), moment, 900) == expected


def run(number, state="done", **more):
    return {"id": f"c{number}", "created": stamp(NOON + number), "state": state, **more}


def found(key, event, severity=None, chain=None, since=None):
    alert = {"event": event, "message": key, **({"chain": chain} if chain else {}), "since": since or stamp(NOON)}
    return {"key": key, "alert": alert, "is_event": True, **({"severity": severity} if severity else {})}


def failed(number):
    return {"last": run(number, "failed"), "failure": [found(f"f{number}", "step_failed", chain=f"c{number}")]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"last": run(1)}, {"last": run(2), "going": run(3, "running")}, False),
        (failed(1), failed(2), False),
        ({"last": run(1)}, {"last": run(2), "findings": [found("k", "step_failed", "note", "c2")]}, False),
        ({}, {"last": run(1)}, True),
        ({"last": run(1)}, failed(2), True),
        (failed(1), failed(1) | {"last": run(2)}, True),
        ({"last": run(1)}, failed(2) | {"last": run(3)}, True),
        ({"last": run(1)}, {"last": run(1), "going": run(2, "running"), "prompt": True}, True),
        ({"going": run(2, "running"), "prompt": True, "last": run(1)}, {"last": run(3)}, True),
        ({"last": run(1), "prompt": True}, {"last": run(2)}, False),
        ({"last": run(1)}, {"last": run(2), "findings": [found("k", "job_missed")]}, True),
        (failed(1), failed(1) | {"findings": [found("k", "chain_stuck", "problem", "c2")]}, True),
        ({}, {"findings": [found("k1", "job_skipped", "problem")]}, True),
        ({"findings": [found("k1", "job_skipped", "problem")]}, {"findings": [found("k1", "job_skipped")]}, False),
        ({"findings": [found("k1", "job_skipped", "problem")]}, {"findings": [found("k2", "job_skipped")]}, False),
        ({"findings": [found("k1", "job_blocked", "problem")]}, {}, True),
        ({"version": "a"}, {"version": "b"}, True),
        ({}, {"answers": {"r": {"expires": 1}}}, True),
        ({"answers": {"r": {"expires": 1}}}, {}, False),
    ],
)
def test_what_cannot_wait_for_the_heartbeat(old, new, expected):
    assert has_news({"j": OwnSummary.of(old)}, {"j": OwnSummary.of(new)}) == expected


@pytest.mark.parametrize(
    ("published", "own", "expected"),
    [
        ({}, {}, False),
        ({"last": run(1)}, {"last": run(1)}, False),
        ({"last": run(1)}, {"last": run(2)}, False),
        ({"going": run(1, "running")}, {"last": run(1)}, False),
        ({"going": run(1, "running", attempts=1)}, {"going": run(1, "running", attempts=2)}, False),
        ({"last": run(1)}, {}, True),
        ({"last": run(2)}, {"last": run(1)}, True),
        ({"last": run(1)}, {"going": run(1, "running")}, True),
        ({"going": run(1, "running", attempts=2)}, {"going": run(1, "waiting", attempts=1)}, True),
    ],
)
def test_a_machine_notices_that_it_has_published_more_than_it_knows(published, own, expected):
    assert own_jobs.is_ahead(OwnSummary.of(published), OwnSummary.of(own)) == expected


def machine(name, **summary):
    summaries = {"j": {"version": own_jobs.version(SHARED), **summary}}
    return MachineRecord(name=name, labels=("web",), seen=stamp(NOON), own_jobs=summaries)


def test_a_failure_is_a_problem_until_a_run_succeeds_and_an_event_for_a_day():
    def severities(now, **summary):
        return [one.severity for one in own_health.of_job(SHARED, [machine("a", **summary)], now).values()]

    assert severities(NOON + 9 * DAY, **failed(1), going=run(2, "running")) == ["problem"]
    assert severities(NOON + HOUR, **failed(1) | {"last": run(2)}) == [None]
    assert severities(NOON + 2 * DAY, **failed(1) | {"last": run(2)}) == []


def test_the_job_as_a_whole_is_as_bad_as_its_worst_machine():
    records = [machine("a", last=run(9), success=run(9)), machine("b", **failed(5), success=run(4))]
    rows = views.rows(SHARED, records, NOON)
    assert (views.worst_last(rows).id, views.oldest_success(rows).id) == ("c5", "c4")
    assert not views.oldest_success(views.rows(SHARED, [*records, machine("c", **failed(1))], NOON))
    assert views.problem(SHARED, rows, NOON).startswith("on b: ")
    assert views.problem(SHARED, rows[:1], NOON) is None


def test_the_list_of_requests_stays_short_and_keeps_those_that_are_open():
    def request(number, expires=NOON + HOUR):
        return JobRequest(id=str(number), action="start", machines=("a",), made=NOON, expires=expires)

    requests = [request("old", NOON - 2 * DAY), *map(request, range(30))]
    kept = job_requests.with_request(requests, request("new"), lambda one: one.id != "3", NOON)
    assert [one.id for one in kept] == ["3", *map(str, range(20, 30)), "new"]
    with pytest.raises(KarrError, match="100 requests"):
        job_requests.with_request(list(map(request, range(100))), request("new"), lambda one: False, NOON)


def test_a_host_name_that_two_workers_share_is_warned_of():
    records = [MachineRecord(name=name, labels=(name, "web1"), host="web1.example.org") for name in ("web1", "agent")]
    (warning,) = fleet_pitfalls.of_own_job(replace(SHARED, each_machine=("web1",)), [], records, signed=False)
    assert "each runs the job: web1, agent" in warning
    assert not list(fleet_pitfalls.of_own_job(replace(SHARED, each_machine=("agent",)), [], records, signed=False))
