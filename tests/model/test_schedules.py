"""Schedules with seconds, steps that are no interval, and the counting of times."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.model.schedule import Schedule
from tests.support.jobs import DAY, HOUR, NOON, utc

CHANGEOVERS = [
    ("Europe/Berlin", utc("2031-03-30 01:00")),
    ("Europe/Berlin", utc("2031-10-26 01:00")),
    ("America/Havana", utc("2023-03-12 05:00")),  # The day has no midnight.
    ("America/Havana", utc("2023-11-05 05:00")),
    ("America/Santiago", utc("2023-04-02 03:00")),  # The last hour of the day repeats.
    ("UTC", NOON),
]
EXPRESSIONS = ["15 30 2 * * *", "10,50 0,30 0-3 * * *", "*/20 */30 * * * *", "30 2,23 * * *", "0 */5 * * 0,1", "@daily"]


def between(schedule, after, before):
    return list(itertools.takewhile(lambda time: time < before, schedule.after(after)))


def doubts(expression):
    schedule = Schedule((expression,))
    assert list(schedule.problems()) == []
    return " ".join(text for _, text in schedule.doubts())


@pytest.mark.parametrize("second", [0, 15])
@pytest.mark.parametrize(("day", "time"), [("2031-03-30", "01:00"), ("2031-10-26", "00:30")])
def test_a_fixed_time_with_seconds_comes_once_on_both_changeover_days(second, day, time):
    schedule, start = Schedule((f"{second} 30 2 * * *",), "Europe/Berlin"), utc(f"{day} 00:00")
    assert between(schedule, start, start + 12 * HOUR) == [utc(f"{day} {time}") + second]


@pytest.mark.parametrize(("zone", "change"), CHANGEOVERS)
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_from_any_moment_around_a_changeover_the_same_times_are_seen(zone, change, expression):
    schedule = Schedule((expression,), zone)
    times = between(schedule, change - 9 * DAY, change + 9 * DAY)
    for now in (change + half * HOUR // 2 + off for half in range(-4, 5) for off in (-1, 0, 10, 14, 15, 59)):
        assert schedule.latest(now) == max(time for time in times if time <= now)
        assert next(schedule.after(now)) == min(time for time in times if time > now)


@given(
    st.sampled_from(CHANGEOVERS),
    st.lists(st.sampled_from(EXPRESSIONS), max_size=3),
    st.integers(-9 * DAY, DAY),
    st.integers(-DAY, 9 * DAY),
)
def test_counting_by_days_agrees_with_going_through_each_time(changeover, expressions, after, before):
    zone, change = changeover
    schedule, span = Schedule(tuple(expressions), zone), (change + after, change + before)
    assert schedule.count_between(*span) == len(between(schedule, *span))


def test_a_year_of_seconds_is_counted_exactly():
    assert Schedule(("* * * * * *",), "Europe/Berlin").count_between(NOON, NOON + 365 * DAY) == 365 * DAY - 1


def test_times_show_seconds_only_if_the_schedule_has_them():
    assert Schedule(("@daily", "*/10 * * * * *")).local(NOON) == "Sat 2031-03-01 12:00:00 UTC"
    assert Schedule(("@daily", "0 0 12 * * *")).local(NOON) == "Sat 2031-03-01 12:00 UTC"


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("*/90 * * * *", "*/90 comes once in each hour, and not every 90 minutes"),
        ("0 */36 * * *", "*/36 comes once in each day, and not every 36 hours"),
        ("*/120 * * * * *", "once in each minute"),
        ("5/90 * * * *", "once in each hour"),
        ("0 9-17/12 * * *", "once in each day"),
        ("0 0 */45 * *", "once in each month"),
        ("0 0 1 */18 *", "once in each year"),
        ("0 0 * * MON/14", "once in each week"),
        ("*/45 * * * *", "does not keep 45 minutes"),
        ("0 */5 * * *", "does not keep 5 hours"),
        ("0 0 */14 * *", "does not keep 14 days"),
    ],
)
def test_a_step_that_is_no_interval_is_doubted(expression, said):
    assert said in doubts(expression)


@pytest.mark.parametrize(
    "expression",
    ["@hourly", "*/15 */2 */1 */3 *", "*/60 */24 * * *", "0-59/40 9-17/3 * * *", "0-59/60 * * * *", "0 0 */99,1-7 * 1"],
)
def test_even_steps_and_spelled_out_ranges_are_not_doubted(expression):
    assert doubts(expression) == ""


@pytest.mark.parametrize(
    ("minutes", "expressions"),
    [(90, ("0 0-21/3 * * *", "30 1-22/3 * * *")), (40, ("0,40 */2 * * *", "20 1-23/2 * * *"))],
)
def test_the_manuals_recipes_keep_even_gaps(minutes, expressions):
    times = between(Schedule(expressions), NOON, NOON + 2 * DAY)
    assert {later - earlier for earlier, later in itertools.pairwise(times)} == {minutes * 60}
