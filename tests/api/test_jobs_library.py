"""`Jobs`, the library's view of the stored jobs."""

import pytest

from karr_foundation import Git, InvalidDocument, Jobs, KarrError
from tests.support.fleet import HUB, shell
from tests.support.jobs import HOUR, NOON, Clock, stamp
from tests.support.library import tick


def test_a_program_adds_starts_and_removes_a_job(fleet, a, b, monkeypatch):
    Clock(monkeypatch)
    step = shell("work", f"echo $SIZE >> {fleet.trace}")
    with Git(a.path) as git:
        jobs = Jobs(git)
        added = jobs.add({"name": "report", "schedule": "@hourly", "params": {"SIZE": {"default": 1}}, "steps": [step]})
        assert added["next"] == [stamp(NOON + number * HOUR) for number in range(3)]
        jobs.add("name: by-hand\nsteps: [{id: work, command: 'true'}]\n")
        assert [(job["name"], job["schedule"]) for job in jobs.jobs()] == [("by-hand", []), ("report", ["@hourly"])]
        chain = jobs.start("report", {"SIZE": 7})
        with pytest.raises(KarrError, match="still going"):
            jobs.start("report")
        tick(b)
        tick(a)
        assert (fleet.ran(), jobs.job("report")["last_success"]["chain"]) == (["7"], chain)
        jobs.remove("report")
        assert jobs.job("report") is None
    assert list(fleet.remote.refs(HUB + "jobs/")) == [HUB + "jobs/by-hand"]


def test_bad_calls_raise_and_store_nothing(solo):
    with Git(solo.path) as git:
        jobs = Jobs(git)
        with pytest.raises(InvalidDocument, match="bad minute"):
            jobs.add({"name": "report", "schedule": "61 * * * *", "steps": [shell("work")]})
        for name in ("absent", ""):
            assert jobs.job(name) is None
            for method in (jobs.start, jobs.remove):
                with pytest.raises(KarrError, match="there is no job"):
                    method(name)
        with pytest.raises(KarrError, match="cannot name a chain"):
            jobs.remove("../x")
    assert solo.refs() == {}


def test_a_program_queues_and_unqueues_starts(fleet, a):
    with Git(a.path) as git:
        jobs = Jobs(git)
        jobs.add({"name": "load", "params": {"N": ""}, "command": f"echo $N >> {fleet.trace}"})
        told = [jobs.queue("load", {"N": number}, key="odd" if number % 2 else None) for number in range(5)]
        assert [bool(one["chain"]) for one in told] == [True] + [False] * 4 and told[3]["replaced"] == 2
        assert [start["params"] for start in jobs.unqueue("load", 5)] == [{"N": "4"}]
        assert [start["start"] for start in jobs.job("load")["queue"]] == [3, 4]
        with pytest.raises(KarrError, match="does not wait"):
            jobs.unqueue("load", 5)
    tick(a)
    assert fleet.ran() == ["0", "2", "3"]
