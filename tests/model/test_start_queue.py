"""A job's queue as a value: its order, its limits, its turn against a due time, and what a restore makes of it."""

import itertools
import random

import pytest

from karr_foundation.model import start_queue
from karr_foundation.model.job import Job, at_due_time, from_now_on
from karr_foundation.model.record import replace
from karr_foundation.model.start_queue import MOST_BYTES, MOST_WAITING, Start, StartQueue
from tests.support.jobs import HOUR, NOON


def having(*tokens, queue=None):
    queue = queue or StartQueue()
    for token in tokens:
        queue = queue.adding(Start(token=token))
    return queue


def begun(queue):
    return queue.beginning(queue.first, f"chain of {queue.first.token}")


def tokens(queue):
    return [start.token for start in queue.waiting]


def test_a_start_with_a_waiting_key_goes_to_the_end_in_its_place():
    queue = having("plain", queue=StartQueue().adding(Start(token="old", key="main")))
    queue = queue.adding(Start(token="other", key="test")).adding(Start(token="new", key="main"))
    assert [(start.number, start.token) for start in queue.waiting] == [(2, "plain"), (3, "other"), (4, "new")]
    assert queue.find("old").dropped == "replaced by start 4" and queue.ahead_of(queue.find("new")) == 2


def test_a_full_queue_takes_only_a_start_that_replaces_another():
    queue = having(*map(str, range(MOST_WAITING - 1))).adding(Start(token="keyed", key="main"))
    assert "100 starts wait already" in queue.why_no_room(Start(token="x"))
    assert queue.why_no_room(Start(token="x", key="main")) is None
    large = Start(token="large", params={"N": "x" * (MOST_BYTES // 2)})
    assert StartQueue().why_no_room(large) is None and "512 KiB" in StartQueue().adding(large).why_no_room(large)


def test_the_past_is_bounded_but_for_what_a_caller_needs_and_holds_no_value():
    queue = StartQueue()
    for number in range(300):
        queue = begun(queue.adding(Start(token=str(number), params={"N": "secret"})).trimmed({"7"}))
    assert [start.token for start in queue.past] == ["7", *map(str, range(199, 300))]
    assert "secret" not in str(queue.fields)


def hourly(overlap, *waiting):
    job = Job(name="j", document="", added="", expressions=("0 * * * *",), overlap=overlap, queue=having(*waiting))
    return from_now_on(job, NOON - 60)


def test_under_skip_a_waiting_start_counts_as_a_chain_that_is_still_going():
    job = hourly("skip", "a")
    turnout = at_due_time(job, NOON, NOON, still_going=False)
    assert not turnout.starts and turnout.job.passed(NOON)[0].cause == "start 1 waits in its queue"
    assert job.next_start(NOON).token == turnout.job.next_start(NOON).token == "a"


@pytest.mark.parametrize("earlier", [[], ["a"], ["a", "b"]])
def test_under_wait_a_time_takes_its_turn(earlier):
    job = at_due_time(hourly("wait", *earlier), NOON, NOON, still_going=True).job
    job, order = replace(job, queue=having("later", queue=job.queue)), []
    for _ in range(len(earlier) + 2):
        turnout = job.due_time(NOON) and at_due_time(job, NOON, NOON + 9, still_going=False)
        start = job.next_start(NOON + 9)
        assert bool(turnout and turnout.starts) != bool(start), "exactly one of the two may begin"
        order.append(start.token if start else "time")
        job = replace(job, queue=begun(job.queue)) if start else turnout.job
    assert order == [*earlier, "time", "later"] and job.due_time(NOON + HOUR - 1) is None


def test_no_start_of_a_paused_job_is_next():
    assert replace(hourly("skip", "a"), paused="me").next_start(NOON - 1) is None


def history(chance, queue, names, turns):
    """The queue after each of some random changes."""
    for _ in range(turns):
        move = chance.random()
        if queue.first and move < 0.4:
            queue = begun(queue)
        elif queue.first and move < 0.5:
            queue = queue.dropping(chance.choice(queue.waiting), "unqueued")
        else:
            queue = queue.adding(Start(token=next(names), key=chance.choice([None, None, "key"]))).trimmed((), keep=5)
        yield queue


@pytest.mark.parametrize("seed", range(20))
def test_every_earlier_queue_and_no_later_one_counts_as_gone_back(seed):
    queues = list(history(random.Random(seed), StartQueue(), map(str, itertools.count()), 40))
    for earlier, later in itertools.combinations(queues, 2):
        assert not start_queue.went_back(earlier, later) and start_queue.went_back(later, earlier)


def test_a_start_that_is_lost_shows_even_once_another_has_got_its_number():
    assert start_queue.went_back(having("a", "lost"), having("a", "new", "newer"))
    assert start_queue.went_back(begun(having("lost")), begun(having("new", "newer")))


def test_a_restore_drops_a_start_whose_key_a_newer_one_has_begun_with():
    older, newer = (Start(token=token, key="main") for token in ("older", "newer"))
    backup = StartQueue().adding(older)
    assert tokens(start_queue.merged(backup, begun(StartQueue().adding(newer)))) == []
    assert tokens(start_queue.merged(backup.adding(newer), begun(backup))) == ["newer"]


@pytest.mark.parametrize("seed", range(50))
def test_a_restore_keeps_each_start_that_neither_side_has_dealt_with(seed):
    chance, names = random.Random(seed), map(str, itertools.count())
    *_, backup = history(chance, StartQueue(), names, 12)
    *_, ours = history(chance, backup, names, chance.randint(1, 4))
    *_, theirs = backup, *history(chance, backup, names, chance.randint(0, 4))
    merged = start_queue.merged(ours, theirs)
    left = {*tokens(backup)} - ({*tokens(ours)} & {*tokens(theirs)})
    wanted = [
        start for start in {s.token: s for s in (*ours.waiting, *theirs.waiting)}.values() if start.token not in left
    ]
    begun_since = [s for s in theirs.past if s.key and s.chain and not backup.find(s.token)]
    keyed = [start.token for start in wanted if start.key]
    superseded = [token for token in keyed if token != keyed[-1] or (begun_since and not theirs.find(token))]
    assert tokens(merged) == [start.token for start in wanted if start.token not in superseded]
    numbers = [start.number for start in merged.waiting]
    assert numbers == sorted({*numbers}) and all(number <= merged.count for number in numbers)
    assert not start_queue.went_back(ours, merged) and not start_queue.went_back(theirs, merged)
    assert theirs != backup or merged == ours
