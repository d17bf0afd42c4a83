"""Steps that no worker takes, and jobs that wait for each other's lock."""

import json

import pytest

from karr_foundation.documents.reader import Document
from karr_foundation.model.fleet_pitfalls import Workers, lock_rivalries, untaken
from karr_foundation.model.job import Job
from karr_foundation.model.machines import MachineRecord
from karr_foundation.model.planning import plan
from tests.support.fleet import shell

WORKERS = Workers(
    [
        MachineRecord(name="db1", labels=("db1", "db"), secrets=("shop-db",)),
        MachineRecord(name="web1", labels=("web1", "web"), secrets=("deploy",)),
        MachineRecord(name="vault", labels=("vault", "db"), secrets=("root",), trust=True),
    ]
)


def steps(*written):
    return plan.check(Document({"steps": list(written)})).steps


def secret(*names):
    return {"env": {f"S{number}": {"secret": name} for number, name in enumerate(names)}}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"runs_on": "dbl"}, "none has the label 'dbl'; did you mean 'db"),
        ({"runs_on": "$STAGE"}, "expands no variable"),
        ({"runs_on": "gpu"}, "`machine list`"),
        ({"runs_on": ["db", "web"]}, "none has all of the labels db, web"),
        (secret("shopdb"), "the secret 'shopdb' is not in the config of db1, vault, web1; did you mean 'shop-db'?"),
        ({"runs_on": "web", **secret("shop-db")}, "is not in the config of web1"),
        (secret("deploy", "root"), "has all of the secrets deploy, root"),
        ({"runs_on": "vault"}, "runs only signed chains; add --sign"),
        (secret("root"), "add --sign"),
    ],
)
def test_a_step_that_no_worker_takes_is_named_with_the_cause(keys, said):
    [warning] = untaken(steps(shell("fine"), shell("x", **keys)), WORKERS, signed=False)
    assert said in warning and "step x" in warning and "fine" not in warning


@pytest.mark.parametrize(
    ("keys", "signed"),
    [
        ({"runs_on": "DB"}, False),
        (secret("deploy"), False),
        ({"runs_on": "vault"}, True),
        ({"runs_on": "gone", "state": "done"}, False),
    ],
)
def test_a_step_that_a_worker_takes_or_that_is_done_gets_no_warning(keys, signed):
    assert untaken(steps(shell("x", **keys)), WORKERS, signed=signed) == []


def test_many_steps_get_few_warnings():
    many = steps(*(shell(f"s{n}", runs_on=f"host{n % 20}") for n in range(100)))
    found = untaken(many, WORKERS, signed=False)
    assert len(found) == 6 and "steps s0, s20, s40 and 2 more" in found[0] and "72 more" in found[-1]


def rivalries(ours, *theirs):
    """The warnings for a job with one step beside jobs with one step each, and the jobs that were expanded."""
    documents = (json.dumps(shell("x", **keys)) for keys in theirs)
    jobs, expanded = [Job(name=f"job{n}", document=text, added="") for n, text in enumerate(documents)], []

    def steps_of(job):
        expanded.append(job.name)
        return steps(json.loads(job.document))

    return list(lock_rivalries(steps(shell("x", **ours)), jobs, steps_of, WORKERS)), expanded


@pytest.mark.parametrize(
    ("one", "other", "clash"),
    [
        ({"repo": "~"}, {"repo": "~/"}, True),
        ({"repo": "~"}, {"repo": "~", "lock": "shared"}, True),
        ({"repo": "."}, {}, True),
        ({"repo": "app", "runs_on": "db"}, {"repo": "app", "runs_on": "db1"}, True),
        ({"repo": "app", "runs_on": "cron-host"}, {"repo": "app"}, True),
        ({}, {}, False),
        ({"repo": "~"}, {"repo": "~/app"}, False),
        ({"repo": "~", "lock": "shared"}, {"repo": "~", "lock": "shared"}, False),
        ({"repo": "~", "lock": "exclusive"}, {"repo": "~"}, False),
        ({"repo": "app", "worktree": True}, {"repo": "app"}, False),
        ({"repo": "~", "runs_on": "db"}, {"repo": "~", "runs_on": "web"}, False),
    ],
)
def test_jobs_clash_if_one_locks_a_directory_unasked_where_both_may_run(one, other, clash):
    assert [bool(rivalries(*pair)[0]) for pair in ((one, other), (other, one))] == [clash, clash]


def test_of_200_jobs_only_a_few_are_expanded():
    [warning], expanded = rivalries({"repo": "~"}, *[{}, {"repo": "/srv"}] * 50, *[{"repo": "~"}] * 100)
    assert expanded == [f"job{n}" for n in range(100, 105)]
    assert "job100" in warning and "`lock: shared`" in warning
