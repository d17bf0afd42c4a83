"""No honest history looks like a rewind. `python -m tests.hub.honest_histories 0 3000` is the long run."""

import itertools
import random

import pytest

from karr_foundation.hub import rewinds
from karr_foundation.model import job as rules
from karr_foundation.model.job import Job
from karr_foundation.model.record import replace
from karr_foundation.model.rescheduling import rescheduled
from tests.hub.honest_histories import tried
from tests.hub.honest_work import SCHEDULES
from tests.support.jobs import DAY, HOUR, MINUTE, NOON

WHY_OLDER, WENT_BACK = rewinds._why_older, rewinds.went_back
MUST_HAPPEN = {
    *("claim", "give_back", "time_out", "lose", "end", "steer", "rewrite", "amend", "plan", "fold", "unfold"),
    *("clear", "forget", "roll-over", "add_job", "remove_job", "due", "start", "archived logs", "run_out_of_time"),
    *("a claim undone", "a command undone", "a seen chain back", "a past chain back"),
    *("pause_job", "job_by_0_2", "queue", "unqueue", "move_queues"),
}


@pytest.mark.slow
def test_random_histories_raise_no_alarm_unless_their_moments_are_swapped():
    assert set(tried(range(40))) >= MUST_HAPPEN


def any_chain_in_the_history_is_back(history, git, seen, name, ours, theirs, **options):
    """Forget that a chain which is folded, and so in the history, may still be the present one."""
    is_back = theirs.id not in (None, ours.id) and options["searches_history"] and history.find(name, theirs.id)
    return "it is back" if is_back else WHY_OLDER(history, git, seen, name, ours, theirs, **options)


def without_the_order_of_claims(seen, now):
    return WENT_BACK(replace(seen, claim=replace(seen.claim, first=None)), now)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "instead", "complaint"),
    [
        ("_may_follow_a_returned_claim", lambda step: step.token and step.state != "running", "false alarm"),
        ("went_back", lambda seen, now: False, "no alarm from\n"),
        ("went_back", without_the_order_of_claims, "no alarm from\n"),
        ("_steps_behind", lambda *_: {}, "no alarm .* a command undone"),
        ("_why_older", lambda *_, **__: None, "no alarm .* chain back"),
        ("_why_older", any_chain_in_the_history_is_back, "false alarm in moments"),
        (
            "_why_job_is_older",
            lambda *_: None,
            "no alarm .* (time undone|job's change undone|removed job back)",
        ),
    ],
)
def test_those_histories_show_up_a_check_that_is_too_eager_or_too_lax(monkeypatch, name, instead, complaint):
    monkeypatch.setattr(rewinds, name, instead)
    with pytest.raises(AssertionError, match=complaint):
        tried(range(200))


def versions_of_a_job(chance, clock_errors):
    """Yield each version of a job that is due, resumed and rescheduled, and whether that version starts a time."""
    real = NOON
    job = rules.from_now_on(Job(name="j", document="", added="once", expressions=("@hourly",), catch_up=600), real)
    for _ in range(25):
        real += chance.choice([1, MINUTE, HOUR, HOUR, DAY])
        now, starts = real + chance.choice(clock_errors), None
        if chance.random() < 0.2:
            job = rescheduled(job, replace(job, expressions=(chance.choice(SCHEDULES[1:]),)), now).job
        elif chance.random() < 0.1:
            job = rules.from_now_on(job, now)
        elif due := job.due_time(now):
            job, starts = rules.at_due_time(job, due, now, still_going=chance.random() < 0.3)
        yield job, starts


@pytest.mark.parametrize("clock_errors", [[0], [0, 0, 3 * DAY, 2 * HOUR, -2 * HOUR, -3 * DAY]], ids=["right", "wrong"])
def test_a_job_goes_back_only_against_its_real_order(clock_errors):
    caught = 0
    for seed in range(150):
        versions = list(versions_of_a_job(random.Random(seed), clock_errors))
        for (earlier, _), (later, starts) in itertools.combinations(versions, 2):
            assert not rewinds.job_went_back(earlier, later), seed
            if starts and rewinds.job_went_back(later, earlier):
                caught += 1
            else:
                assert not starts or any(clock_errors), seed
    assert caught > 1000
