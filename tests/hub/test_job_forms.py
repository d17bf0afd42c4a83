"""A job is stored in the form that release 0.2 refuses for just as long as it needs that."""

import json

from karr_foundation.hub import job_copies
from karr_foundation.model.job import Job, Passed, from_now_on
from karr_foundation.model.record import replace
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.jobs import HOUR, NOON, add_job
from tests.support.library import tick

JOB, COPY = HUB + "jobs/report", HUB + "job-copies/report"


def is_refused(machine):
    refused = "upgrade" in json.loads(machine.read(JOB)).get("overlap", "")
    assert bool(machine.refs(COPY)) == refused
    return refused


def test_its_document_needs_it_and_then_its_last_chain(solo):
    add_job(solo, shell("x", grace=5), schedule="@yearly", overlap="wait")
    assert is_refused(solo) and call_json(solo, "job", "show", "report")["overlap"] == "wait"
    call(solo, "job", "start", "report")
    tick(solo)
    call(solo, "pause", "--name", "report")
    add_job(solo, shell("x"))
    call(solo, "resume", "--name", "report")
    assert is_refused(solo) and solo.document(HUB + "chains/report/meta")["format"] == "3"
    call(solo, "job", "start", "report")
    assert not is_refused(solo)


def test_a_chain_that_is_planned_or_amended_under_its_name_needs_it(fleet, solo):
    add_job(solo, shell("x"))
    (path := fleet.root / "new.json").write_text(json.dumps({"name": "report", "steps": [shell("x", grace=5)]}))
    call(solo, "plan", path)
    assert is_refused(solo)
    call(solo, "clear", "--name", "report")
    assert not is_refused(solo)
    call(solo, "job", "start", "report")
    call(solo, "plan", "--amend", path)
    assert is_refused(solo)
    call(solo, "job", "remove", "report")
    assert not solo.refs(JOB) and not solo.refs(COPY)


def test_a_job_in_a_newer_format_is_refused(solo):
    add_job(solo, shell("x", grace=5))
    solo.edit(JOB, '"format":3', '"format":4')
    assert "the job is in format 4; upgrade" in call(solo, "job", "start", "report", code=1).stderr


HOURLY = Job(name="j", document="old", added="then", expressions=("0 * * * *",), extra={"format": 3, "x-later": [1]})
COPIED = replace(HOURLY, handled=([NOON - 5 * HOUR, NOON - HOUR],))


def overwritten(at, **fields):
    return from_now_on(replace(HOURLY, document="new", added="now", extra={}, **fields), at)


def test_all_but_the_definition_survives_and_a_due_time_stays_due():
    job = job_copies.restored(overwritten(NOON + 9), COPIED, is_blind=False)
    assert job == replace(COPIED, document="new", extra={"x-later": [1]}) and job.due_time(NOON + 10) == NOON
    assert job_copies.restored(overwritten(NOON + 9), replace(COPIED, paused="me"), is_blind=False).paused == "me"


def test_the_results_survive_and_the_old_documents_block_does_not():
    copy = Job.of(COPIED.fields | {"results": {"last": {"state": "done"}}, "blocked": "no machine"})
    fields = job_copies.restored(overwritten(NOON + 9), job_copies.copy_of(copy), is_blind=False).fields
    assert fields["results"] == {"last": {"state": "done"}} and "blocked" not in fields


def test_another_schedule_begins_when_it_is_added():
    job = job_copies.restored(overwritten(NOON + 9, expressions=("*/5 * * * *",)), COPIED, is_blind=False)
    assert job.due_time(NOON + 10) is None and job.has_handled(NOON - HOUR)


def test_what_the_older_release_has_started_since_stays_started_and_what_it_went_past_is_missed():
    since = replace(overwritten(NOON + 9), handled=([NOON + 9, NOON + HOUR],))
    job = job_copies.restored(since, COPIED, is_blind=False)
    assert job.due_time(NOON + HOUR) is None and job.passed(NOON + HOUR) == [Passed("missed", NOON, NOON, 1)]
