"""The order in which ready steps come up, without git or a process."""

from pathlib import Path

import pytest

from karr_foundation.execution.scheduler.ready_queue import ReadyQueue
from karr_foundation.machine.locks import Resource
from karr_foundation.model.chain import Chain, Header
from karr_foundation.model.progress import Progress
from karr_foundation.model.step import Step


def chain_of(*ids, id="c", name=""):
    steps = {step: Step(id=step, kind="shell", state="pending") for step in ids}
    return Chain(name, Header(id=id), steps, {}, Progress.of(steps))


def drained(queue, chain):
    queue.feed([chain], [chain])
    return list(iter(queue.pop, None))


def ids(candidates):
    return [candidate.step for candidate in candidates]


def test_steps_come_up_once_by_round_and_then_by_id():
    queue, first = ReadyQueue(), chain_of("b", "10", "9")
    queue.feed([first], [first])
    assert ids(drained(queue, chain_of("b", "10", "9", "1"))) == ["9", "10", "b", "1"]
    assert drained(queue, first) == []
    queue.reopen()
    assert ids(drained(queue, first)) == ["9", "10", "b"]


@pytest.mark.parametrize("is_contested", [False, True])
def test_a_chain_that_starts_later_does_not_wait_behind_the_backlog_of_another(is_contested):
    queue, backlog, job = ReadyQueue(), chain_of(*map(str, range(500))), chain_of("a", "b", name="job")
    queue.feed([backlog], [backlog])
    queue.feed([backlog, job], [backlog, job])
    if is_contested:
        queue.shuffle()
    order = list(iter(queue.pop, None))
    assert (sorted(ids(one for one in order[:4] if one.name == "job")), len(set(order))) == (["a", "b"], 502)


def test_a_new_chain_of_the_same_name_starts_afresh():
    queue = ReadyQueue()
    assert [ids(drained(queue, chain_of("a", id=id))) for id in ("old", "old", "new")] == [["a"], [], ["a"]]


def test_a_step_withdrawn_during_a_pause_comes_up_after_it():
    queue, chain = ReadyQueue(), chain_of("a")
    queue.feed([chain], [chain])
    queue.feed([chain], [])
    queue.withdraw(queue.pop())
    assert ids(drained(queue, chain)) == ["a"]


def test_parked_steps_come_first_once_their_lock_is_free_and_keep_their_order():
    queue, chain, lock = ReadyQueue(), chain_of("a", "b", "c"), Resource(Path("lock"), "busy")
    a, b, c = drained(queue, chain)
    queue.park(a, lock)
    queue.park(b, lock)
    assert queue.pop() is None
    queue.put_back(c)
    queue.wake([lock.path])
    queue.park(queue.pop(), lock)
    assert queue.pop() == c
    queue.wake([lock.path])
    assert ids(drained(queue, chain)) == ["a", "b"]
