"""The real release 0.2 neither passes nor loses a waiting start, and runs the chains that queued starts begin."""

import json

import pytest

from tests.support.fleet import HUB, shell
from tests.support.queues import add_noting_job, calling, queue, waiting
from tests.support.servers import sign_with_new_key


@pytest.fixture
def old(released_0_2, b):
    return released_0_2.on(b)


def test_it_runs_the_chains_and_leaves_the_job_alone_while_a_start_waits(fleet, a, old):
    signers = sign_with_new_key(fleet, a)
    add_noting_job(a, params={"N": {"default": "0", "pattern": "[0-9]"}}, options=["--sign"], step={"runs_on": "old"})
    old.configure(trust={"allowed_signers": str(signers)}, labels=["old"])
    queue(a, "1"), queue(a, "2")
    old.tick()
    assert fleet.ran() == ["1"] and "upgrade" in old.run("job", "start", "deploy", code=1).stderr
    a.tick()
    assert old.tick().stderr == "" and fleet.ran() == ["1", "2"]
    old.run("job", "start", "deploy")
    assert queue(a, "3")["start"] == 3


def test_the_queue_survives_its_job_add(fleet, a, old):
    add_noting_job(a)
    for value in "123":
        queue(a, value)
    new = {"name": "deploy", "params": {"N": ""}, "steps": [shell("work", f"echo new-$N >> {fleet.trace}")]}
    old.run("job", "add", "-", stdin=json.dumps(new))
    assert [start["start"] for start in a.json("job", "show", "deploy")["queue"]] == [2, 3]
    assert (
        a.tick().stderr == "" and fleet.ran() == ["1", "new-2", "new-3"] and not fleet.remote.refs(HUB + "job-copies")
    )
    old.run("job", "add", "-", stdin=json.dumps(new))
    assert queue(a, "4")["start"] == 1 and a.tick().stderr == "" and waiting(fleet.remote) == []


@pytest.mark.parametrize("adds_the_job_again", [False, True])
def test_a_caller_learns_of_a_chain_that_it_has_run_and_replaced(fleet, a, old, adds_the_job_again):
    added = add_noting_job(a, step={"runs_on": "old"})
    old.configure(labels=["old"])
    a.plan(calling(params={"N": "called"}), name="top")
    a.tick()
    assert "still running: sub" in old.run("plan", "-", "--name", "top", stdin="[{id: x, command: x}]", code=1).stderr
    old.tick()
    if adds_the_job_again:
        old.run("job", "add", "-", stdin=added["document"])
    old.run("job", "start", "deploy")
    a.tick()
    assert fleet.ran() == ["called"] and a.states("top") == {"sub": "done"}
