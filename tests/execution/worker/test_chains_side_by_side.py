"""A worker with no number runs one step of each chain at a time, and says why it passes a step over."""

import json

import pytest

from tests.support.alerts import health
from tests.support.command_line import call, status_by_step
from tests.support.fleet import shell, wait_for
from tests.support.jobs import add_job
from tests.support.workers import start_worker


def why(machine, name, step):
    return status_by_step(machine, "--name", name)[step]["reason"]


def test_a_long_step_holds_up_its_own_chain_but_no_job_and_no_exec(fleet, a, b, held):
    a.plan(held.step("a-long"), fleet.traced("beside"), name="backup")
    start_worker(a, poll=1)
    held.pid()
    add_job(b, fleet.traced("often"), schedule="* * * * * *")
    wait_for(lambda: fleet.ran().count("often") >= 2)
    assert "hello" in b.run("exec", "--on", "a", "--", "echo hello").stdout
    assert "beside" not in fleet.ran()
    assert "waits for a machine that is busy: a with a-long" in why(b, "backup", "beside")
    held.release()
    wait_for(lambda: "beside" in fleet.ran())


@pytest.mark.parametrize(("options", "settings"), [(["--jobs", "1"], {}), ([], {"concurrent": 1})])
def test_a_given_number_is_a_cap_for_the_machine(fleet, a, b, held, options, settings):
    b.configure(stuck_after=3)
    a.plan(held.step("long"), name="backup")
    start_worker(a, *options, poll=1, **settings)
    held.pid()
    b.plan(fleet.traced("short"), name="other")
    (entry,) = wait_for(lambda: health(b))
    assert (entry["severity"], fleet.ran()) == ("note", ["long"])
    assert "busy: a with backup/long" in entry["message"]
    held.release()
    wait_for(lambda: "short" in fleet.ran())


def test_a_busy_worker_leaves_a_step_to_an_idle_one(fleet, a, b, held):
    a.plan(held.step("long"), name="backup")
    start_worker(a)
    held.pid()
    start_worker(b)
    a.plan(shell("shared"), name="shared")
    a.plan(shell("own", runs_on="a"), name="tied")
    wait_for(lambda: fleet.remote.states("tied") == {"own": "done"})
    assert fleet.remote.states("shared") == {"shared": "pending"}
    call(b, "sync")
    wait_for(lambda: fleet.remote.states("shared") == {"shared": "done"})
    assert fleet.remote.steps("shared")["shared"]["claim"]["machine"] == "b"
    held.release()


def test_every_clone_sees_who_holds_the_directory_that_a_step_waits_for(fleet, a, b, held):
    a.plan(held.step("long", repo="~"), name="backup")
    start_worker(a, poll=1, concurrent=4)
    held.pid()
    b.plan(fleet.traced("short", repo="~"), name="other")
    wait_for(lambda: "step long of chain backup" in why(b, "other", "short"))
    held.release()
    wait_for(lambda: "short" in fleet.ran())


def test_every_clone_sees_which_directory_a_worker_lacks(fleet, a, b):
    b.configure(stuck_after=3)
    start_worker(a, poll=1)
    b.plan(fleet.traced("build", repo=str(folder := fleet.root / "checkout"), runs_on="a"), name="ci")
    wait_for(lambda: "a declines it" in json.dumps(health(b)))
    assert str(folder) in why(b, "ci", "build")
    assert health(b)[0]["severity"] == "problem"
    folder.mkdir()
    wait_for(lambda: fleet.ran() and health(b) == [])
