"""What becomes of each scheduled time of a job, decided without a repository."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation import InvalidDocument
from karr_foundation.documents import reader
from karr_foundation.model.job import Job, Passed, at_due_time, from_now_on
from karr_foundation.model.planning import job_plans
from karr_foundation.model.record import replace
from karr_foundation.model.schedule import Schedule
from karr_foundation.views.jobs import problem
from tests.support.jobs import DAY, HOUR, MINUTE, NOON, utc


class Timeline:
    """A job that was added at `added`, and the times that ticks have started for it."""

    def __init__(self, *expressions, added=NOON - 10 * MINUTE, **fields):
        job = Job(name="report", document="", added="", expressions=expressions or ("@hourly",), **fields)
        self.job, self.started = from_now_on(job, added), []

    def tick(self, *moments, still_going=False):
        for now in moments:
            due = self.job.due_time(now)
            if due and (turnout := at_due_time(self.job, due, now, still_going=still_going)):
                self.job = turnout.job
                self.started += [turnout.starts] if turnout.starts else []
        return self.started


def hours(*numbers):
    return [NOON + number * HOUR for number in numbers]


@pytest.mark.parametrize(
    ("eve", "expected"),
    [
        ("2031-03-29", ["2031-03-29 01:30", "2031-03-30 01:00", "2031-03-31 00:30"]),
        ("2031-10-25", ["2031-10-25 00:30", "2031-10-26 00:30", "2031-10-27 01:30"]),
    ],
)
def test_half_past_two_in_berlin_starts_once_on_both_changeover_days(eve, expected):
    start = utc(eve + " 00:00")
    line = Timeline("30 2 * * *", timezone="Europe/Berlin", added=start)
    assert line.job.next_times(start, 3) == list(map(utc, expected))
    assert line.tick(*range(start, start + 3 * DAY, 5 * MINUTE)) == list(map(utc, expected))
    assert line.job.passed_over == ()


def test_a_time_is_caught_up_in_the_second_pass_of_an_hour_that_comes_twice():
    line = Timeline("30 2 * * *", timezone="Europe/Berlin", added=utc("2031-10-25 12:00"))
    assert line.tick(utc("2031-10-26 01:10")) == [utc("2031-10-26 00:30")]


@pytest.mark.parametrize("day", ["2031-03-30", "2031-10-26"])
def test_a_quarter_hourly_job_keeps_its_pace_through_a_changeover(day):
    times = range(utc(day + " 00:00"), utc(day + " 04:00"), 15 * MINUTE)
    assert Timeline("*/15 * * * *", timezone="Europe/Berlin", added=times[0] - 1).tick(*times) == list(times)


def test_a_time_that_two_expressions_name_comes_once():
    times = Schedule(("0 */2 * * *", "0 */3 * * *")).after(NOON - 1)
    assert list(itertools.islice(times, 5)) == hours(0, 2, 3, 4, 6)


@pytest.mark.parametrize(
    ("word", "first"),
    [
        ("@hourly", "2031-03-01 13:00"),
        ("@daily", "2031-03-02 00:00"),
        ("@midnight", "2031-03-02 00:00"),
        ("@weekly", "2031-03-02 00:00"),
        ("@monthly", "2031-04-01 00:00"),
        ("@yearly", "2032-01-01 00:00"),
        ("@annually", "2032-01-01 00:00"),
        ("0 0 29 2 *", "2032-02-29 00:00"),
    ],
)
def test_the_words_of_a_crontab_mean_what_they_do_there(word, first):
    assert next(Schedule((word,)).after(NOON)) == utc(first)


def test_no_time_starts_that_lies_before_the_job_was_added():
    line = Timeline(added=NOON + 1)
    assert line.tick(NOON + 2, NOON + HOUR - 1, NOON - DAY) == []
    assert line.tick(NOON + HOUR) == hours(1)
    assert line.job.passed_over == ()


@pytest.mark.parametrize(("late", "starts"), [(0, True), (600, True), (601, False)])
def test_catch_up_bounds_how_late_a_time_may_start(late, starts):
    line = Timeline(catch_up=600)
    assert line.tick(NOON + late, NOON + late + 1) == ([NOON] if starts else [])
    assert line.job.passed(NOON + HOUR) == ([] if starts else [Passed("missed", NOON, NOON, 1)])


def test_after_an_outage_only_the_newest_time_starts_however_generous_catch_up_is():
    line = Timeline(catch_up=DAY)
    assert line.tick(NOON + 3 * HOUR + 5, NOON + 3 * HOUR + 65) == hours(3)
    assert line.job.passed(NOON + DAY) == [Passed("missed", *hours(0, 2), 3)]


def test_a_skipped_time_does_not_start_when_the_last_chain_ends():
    line = Timeline()
    line.tick(NOON, still_going=True)
    assert line.tick(NOON + MINUTE) == []
    assert problem(line.job, NOON + MINUTE) == "skipped Sat 2031-03-01 12:00 UTC"
    assert line.tick(NOON + HOUR) == hours(1)
    assert problem(line.job, NOON + HOUR) is None


def test_overlap_wait_starts_one_chain_when_the_last_ends_however_late():
    line = Timeline(overlap="wait", catch_up=60)
    assert line.tick(*hours(0, 1, 2), still_going=True) == []
    assert at_due_time(line.job, NOON + 2 * HOUR, NOON + 2 * HOUR, still_going=True) is None  # No write for each tick.
    assert "waits for its last chain" in problem(line.job, NOON + 2 * HOUR)
    assert line.tick(NOON + 2.5 * HOUR, NOON + 2.6 * HOUR) == hours(2)
    assert [(row.why, row.first, row.times) for row in line.job.passed(NOON + DAY)] == [
        ("missed", time, 1) for time in hours(0, 1)
    ]
    assert line.tick(NOON + 3.5 * HOUR) == hours(2)  # With nothing to wait for, `catch_up` holds again.


def test_times_that_a_wait_within_catch_up_passes_are_skipped():
    line = Timeline(overlap="wait", catch_up=DAY)
    line.tick(*hours(0, 1, 2), still_going=True)
    assert (line.job.blocked, line.tick(NOON + 2.5 * HOUR)) == (None, hours(2))
    assert line.job.passed(NOON + DAY) == [Passed("skipped", *hours(0, 1), 2)]


def test_times_that_pass_in_a_pause_neither_start_nor_count_as_missed():
    line = Timeline(paused="Ann")
    assert line.tick(*hours(0, 1, 2)) == []
    assert problem(line.job, NOON + 2 * HOUR) is None
    line.job = from_now_on(replace(line.job, paused=None), NOON + 2 * HOUR + 1)
    assert line.tick(NOON + 2 * HOUR + 2, NOON + 3 * HOUR) == hours(3)
    assert line.job.passed_over == ()


def test_a_clock_30_days_ahead_neither_silences_the_job_nor_starts_a_time_twice():
    line, ahead = Timeline(), NOON + 30 * DAY
    line.tick(ahead)
    assert (line.job.claimed_ahead(NOON), line.job.passed(NOON)) == (ahead, [])
    assert line.job.next_times(ahead - HOUR, 1) == [ahead + HOUR]
    for now in hours(0, 1, 2):
        line.tick(now, now + 30 * DAY)
    times = range(NOON, NOON + 31 * DAY, HOUR)
    assert sorted(line.tick(*times)) == list(times)
    assert (line.job.claimed_ahead(times[-1]), line.job.passed_over) == (None, ())


def test_times_that_a_fast_clock_only_passed_over_still_start_when_they_come():
    line, ahead = Timeline("0 12 * * *"), NOON + 30 * DAY
    line.tick(ahead + 6 * HOUR, ahead + DAY)
    line.tick(ahead + 2 * DAY, still_going=True)
    assert line.tick(ahead + 3 * DAY) == [ahead + DAY, ahead + 3 * DAY]
    times = range(NOON, NOON + 40 * DAY, DAY)
    assert sorted(line.tick(*(time + 5 for time in times))) == list(times)


def test_the_record_stays_small_and_forgets_no_claim_through_many_outages():
    line, ahead = Timeline(), NOON + 90 * DAY
    times = range(NOON, NOON + 400 * HOUR, 2 * HOUR)
    assert line.tick(ahead, *times, *times, ahead) == [ahead, *times]
    assert (len(line.job.handled), len(line.job.passed_over)) == (50, 100)


TICKS = st.lists(st.tuples(st.integers(0, 3 * HOUR), st.booleans(), st.sampled_from([0, 30 * DAY, -DAY])), max_size=12)


@given(TICKS, st.sampled_from(["skip", "wait"]))
def test_with_right_clocks_each_time_is_started_missed_or_skipped(ticks, overlap):
    line, now = Timeline(overlap=overlap, catch_up=20 * MINUTE), NOON
    for later, still_going, _ in [*ticks, (0, False, 0)]:
        line.tick(now := now + later, still_going=still_going)
    rows = line.job.passed(now)
    passed = [time for row in rows for time in range(row.first, row.last + 1, HOUR)]
    assert sorted(line.started + passed) == list(range(NOON, now + 1, HOUR))
    assert sum(row.times for row in rows) == len(passed)


@given(TICKS, st.sampled_from(["skip", "wait"]))
def test_whatever_the_clocks_say_no_time_starts_twice(ticks, overlap):
    line, now = Timeline(overlap=overlap, catch_up=20 * MINUTE), NOON
    for later, still_going, error in ticks:
        line.tick((now := now + later) + error, still_going=still_going)
    line.tick(*range(NOON, now + 1, HOUR), *range(NOON + 30 * DAY, now + 30 * DAY + 1, HOUR))
    assert len(set(line.started)) == len(line.started)
    assert min(line.started, default=NOON) >= NOON


def test_a_time_that_nobody_starts_is_a_problem_after_five_minutes():
    job = Timeline().job
    assert problem(job, NOON + 300) is None
    assert problem(job, NOON + 301) == "due since Sat 2031-03-01 12:00 UTC, but no machine has started it"
    assert "due since Sat 2031-03-01 12:00" in problem(job, NOON + DAY)


@pytest.mark.parametrize(
    ("header", "line", "cause"),
    [
        ("schedule: 61 * * * *", 2, "bad minute"),
        ("schedule: 30 2 * *", 2, "wrong number of fields"),
        ("schedule: '@reboot'", 2, "leave that line in the machine's crontab"),
        ("schedule: '@every 5m'", 2, "no known word; write minute, hour, day, month and weekday, or one of: @yearly"),
        ("schedule: CRON_TZ=Asia/Tokyo 0 9 * * *", 2, "write `timezone: Asia/Tokyo`"),
        ("schedule: TZ=UTC @daily", 2, "write `timezone: UTC`"),
        ("schedule: 0 9 * * * backup", 2, "the first is the second"),
        pytest.param(f"schedule: {'1' * 5000} * * * *", 2, "is not valid", id="a huge number"),
        ("schedule:\n  - '@daily'\n  - 0 25 * * *", 4, "bad hour"),
        ("schedule: 0 0 30 2 *", 2, "never comes"),
        ("schedule: 0 0 */31 2 1#2", 2, "never comes"),
        ("schedule: '@daily'\ntimezone: Europe/Berln", 3, "did you mean 'Europe/Berlin'"),
        ("schedule: '@daily'\ntimezone: localtime", 3, "no time zone"),
        ("schedule: '@daily'\ntimezone: ../UTC", 3, "no time zone"),
        ("schedule: '@daily'\noverlap: queue", 3, "skip"),
        ("schedule: '@daily'\ncatch_up: soon", 3, "catch_up"),
        ("schedule: '@daily'\nparams:\n  day: {}", 4, "needs a default"),
    ],
)
def test_bad_timing_is_refused_with_its_line(header, line, cause):
    text = f"name: report\n{header}\nsteps:\n  - {{id: work, command: 'true'}}\n"
    with pytest.raises(InvalidDocument) as refused:
        job_plans.job_of(reader.parse(text.encode(), "job.yml"), NOON)
    [said] = refused.value.problems
    assert said.startswith(f"job.yml:{line}:")
    assert cause in said
