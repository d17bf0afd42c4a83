"""Many clones queue starts at once, while the workers that serve the queue are being killed."""

import concurrent.futures
import json
import random

import pytest

from tests.support.command_line import call, call_json
from tests.support.fleet import finish, wait_for
from tests.support.queues import add_noting_job, waiting
from tests.support.workers import start_worker

SENDERS, STARTS, KILLS = 8, 100, 12


@pytest.mark.slow
def test_each_start_runs_once_and_those_of_each_clone_in_order(fleet, a, b):
    add_noting_job(a, keep=200)
    senders = [fleet.clone(f"sender{number}") for number in range(SENDERS)]
    values = [[f"{number}-{n}" for n in range(number, STARTS, SENDERS)] for number in range(SENDERS)]
    workers, chance = {machine: start_worker(machine, poll="1s") for machine in (a, b)}, random.Random(26)
    answered = []

    def wait_while_others_get_on(condition):
        """Who wins each race is chance, so only a standstill of all the senders and workers is a failure."""

        def progress():
            return len(answered), len(fleet.ran())

        while not condition():
            before = progress()
            wait_for(lambda before=before: condition() or progress() != before)

    def send_one(sender, value):
        process = sender.start("job", "start", "deploy", "--queue", "-p", f"N={value}", "--json")
        wait_while_others_get_on(lambda: process.poll() is not None)
        answered.append(value)
        return json.loads(finish(process).stdout)["start"]

    def send(sender, own):
        return {value: send_one(sender, value) for value in own}

    def wait_for_runs(count):
        wait_while_others_get_on(
            lambda: len(fleet.ran()) >= count or not all(one.result() for one in sent if one.done())
        )

    with concurrent.futures.ThreadPoolExecutor(SENDERS) as pool:
        sent = [pool.submit(send, *pair) for pair in zip(senders, values, strict=True)]
        for kill in range(1, KILLS + 1):
            wait_for_runs(kill * 7)
            workers[victim := chance.choice([a, b])].kill()
            workers[victim].wait()
            workers[victim] = victim.start("work")
    while left := len(waiting(fleet.remote)):
        wait_for(lambda left=left: len(waiting(fleet.remote)) < left)
    call(a, "wait", "--name", "deploy", code=None)

    assert all([*one.result().values()] == sorted(one.result().values()) for one in sent)
    in_order = sorted((number, value) for one in sent for value, number in one.result().items())
    rows = call_json(a, "history", "--name", "deploy")[::-1]
    assert [(row["start"], row["params"]["N"]) for row in rows] == in_order and len(rows) == STARTS
    assert fleet.ran() == [value for _, value in in_order if value in fleet.ran()]
    # A kill between a claim and its result loses that step. It then fails aloud, and is not run again.
    failed = [row for row in rows if row["state"] != "done"]
    assert len(failed) <= KILLS and {row["params"]["N"] for row in rows if row not in failed} <= {*fleet.ran()}
    for row in failed:
        assert call_json(a, "show", "work", "--name", "deploy", "--chain", row["chain"])["result"]["lost"]
    print(f"{len(fleet.ran())} commands ran, and {len(failed)} steps were lost")  # `pytest -s` shows this.
