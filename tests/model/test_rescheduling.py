"""What becomes of a job's due times when `job add` changes its schedule."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.model.job import Job, at_due_time, from_now_on
from karr_foundation.model.record import replace
from karr_foundation.model.rescheduling import rescheduled
from tests.support.jobs import DAY, HOUR, MINUTE, NOON


def job(*expressions, **fields):
    return Job(name="report", document="", added="", expressions=expressions, **fields)


def added(*expressions, at=NOON - 10 * MINUTE, **fields):
    return from_now_on(job(*expressions, **fields), at)


def passed(job):
    return [(row.why, row.first, row.last, row.times) for row in job.passed(NOON + 9 * DAY)]


@pytest.mark.parametrize(
    "new", [job("0 12 * * *", "0 18 * * *"), job("0 11,12 * * *"), job("0 13 * * *", timezone="Europe/Berlin")]
)
def test_a_due_time_that_both_schedules_have_still_starts_and_nothing_is_missed(new):
    after, dropped = rescheduled(added("0 12 * * *", at=NOON - 5 * HOUR), new, NOON + 20)
    turnout = at_due_time(after, after.due_time(NOON + 30), NOON + 30, still_going=False)
    assert (dropped, turnout.starts, passed(turnout.job)) == (None, NOON, [])


@pytest.mark.parametrize("new", [job("0 18 * * *"), job(), job("0 12,18 * * *", catch_up=10)])
def test_a_due_time_that_the_new_job_would_not_start_is_recorded_as_missed(new):
    after, dropped = rescheduled(added("0 12 * * *"), new, NOON + 20)
    assert (dropped, after.due_time(NOON + 30), passed(after)) == (NOON, None, [("missed", NOON, NOON, 1)])


def test_older_times_are_missed_by_the_schedule_that_they_had():
    after, _ = rescheduled(added("0 12 * * *"), job("@hourly"), NOON + 2 * DAY + 20)
    turnout = at_due_time(after, after.due_time(NOON + 2 * DAY + 30), NOON + 2 * DAY + 30, still_going=False)
    assert turnout.starts == NOON + 2 * DAY
    assert [time for _, first, last, _ in passed(turnout.job) for time in {first, last}] == [NOON, NOON + DAY]


def test_a_start_that_waits_for_the_last_chain_goes_on_waiting():
    before = replace(added("0 12 * * *", overlap="wait"), waiting=True)
    after, _ = rescheduled(before, job("0 12,23 * * *", overlap="wait"), NOON + 5 * HOUR)
    assert at_due_time(after, after.due_time(NOON + 6 * HOUR), NOON + 6 * HOUR, still_going=False).starts == NOON


SCHEDULES = st.sampled_from(["@hourly", "30 * * * *", "*/30 * * * *", "0 */2 * * *", "0 12 * * *"])


@given(SCHEDULES, st.lists(st.tuples(st.integers(0, 2 * HOUR), st.none() | SCHEDULES), max_size=12))
def test_whatever_is_changed_handled_times_only_grow_and_none_starts_twice(first, events):
    current, now, started = added(first), NOON, []
    for later, expression in events:
        before, now = current, now + later
        if expression:
            current = rescheduled(before, job(expression), now).job
        elif due := current.due_time(now):
            turnout = at_due_time(current, due, now, still_going=False)
            current, started = turnout.job, started + [turnout.starts] * bool(turnout.starts)
        assert all(any(a <= start and end <= b for a, b in current.handled) for start, end in before.handled)
        if due := before.due_time(now):
            assert current.due_time(now) or due in started or any(row[2] == due for row in passed(current))
    assert len(set(started)) == len(started)
