"""`work` as a process: what wakes it, what it takes up, and what it says."""

import shutil
import signal
import time

import pytest

from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, ROOT, finish, script, shell, until_exists, wait_for
from tests.support.jobs import Clock, add_job
from tests.support.library import tick
from tests.support.workers import record_of, start_worker


def stop(worker):
    worker.terminate()
    return finish(worker, 128 + signal.SIGTERM)


def test_a_worker_is_alone_in_its_clone_and_wakes_for_a_command_or_a_signal(fleet, a, b, held):
    worker = start_worker(a, "--jobs", 2)
    second = a.run("work")
    assert (second.stdout, second.stderr) == ("", "")
    a.plan(fleet.traced("here"), name="one")
    wait_for(lambda: fleet.ran() == ["here"])
    b.plan(held.step("long"), name="two")
    worker.send_signal(signal.SIGUSR1)
    held.pid()
    b.plan(fleet.traced("beside"), name="three")
    worker.send_signal(signal.SIGUSR1)
    wait_for(lambda: fleet.remote.states("three") == {"beside": "done"})
    assert call_json(b, "machine", "list")[0]["running"] == [{"name": "two", "step": "long"}]
    held.release()
    wait_for(lambda: fleet.remote.states("two") == {"long": "done"})
    assert (stop(worker).stderr, fleet.ran()) == ("", ["here", "long", "beside"])


def test_a_worker_starts_a_due_job_and_ends_when_its_time_is_up(fleet, a, monkeypatch):
    with monkeypatch.context() as patch:
        Clock(patch).shift = -120
        add_job(a, fleet.traced("due"), schedule="* * * * *")
    a.run("work", "--for", 2)
    assert "due" in fleet.ran()


def test_steps_hop_between_workers_without_waiting_for_a_poll(fleet, a, b):
    a.plan(*(fleet.traced(str(n), runs_on="AB"[n % 2], needs=[str(n - 1)] if n else []) for n in range(4)))
    workers = start_worker(b), start_worker(a)
    wait_for(lambda: fleet.ran() == ["0", "1", "2", "3"])
    assert [stop(worker).stderr for worker in workers] == ["", ""]


def test_a_changed_config_and_a_new_install_are_taken_up_but_not_a_bad_config(fleet, a):
    package = shutil.copytree(ROOT / "karr_foundation", fleet.root / "site" / "karr_foundation")
    a.env["PYTHONPATH"] = str(package.parent)
    worker = start_worker(a, poll=0.1)
    config = a.configure(machine="a", poll=0.1, labels=["db"])
    wait_for(lambda: "db" in record_of(fleet, "a")["labels"])
    config.write_text("labels: [")
    while "going on with the old config" not in (line := worker.stderr.readline()):
        assert line
    old = record_of(fleet, "a")["version"]
    with (package / "__init__.py").open("a") as file:
        file.write('__version__ = "99.0"\n')
    for id in ("x", "y", "z"):
        fleet.clone(id).plan(fleet.traced(id, runs_on="db"), name=id)
        wait_for(lambda id=id: fleet.remote.states(id) == {id: "done"})
    assert record_of(fleet, "a")["version"] == old
    a.configure(machine="a", poll=0.1)
    wait_for(lambda: record_of(fleet, "a")["version"] == "99.0")
    assert "Restarting into" in stop(worker).stdout


@pytest.mark.parametrize("before, after", [(4, 600), (600, 4)])
def test_a_lease_that_is_changed_between_ticks_is_both_claimed_and_renewed(fleet, a, b, held, before, after):
    worker = start_worker(a, lease=before)
    a.plan(fleet.traced("first"), name="first")
    wait_for(lambda: fleet.remote.states("first") == {"first": "done"})
    time.sleep(1)  # The tick has ended by then.
    b.plan(held.step("long"))
    a.configure(machine="a", poll="1h", lease=after)
    worker.send_signal(signal.SIGUSR1)
    held.pid()

    def claim():
        return fleet.remote.document(HUB + "chain/step/long")["claim"]

    assert float(claim()["lease"]) == after
    wait_for(lambda: after == 600 or int(claim()["beat"]))
    held.release()


@pytest.mark.parametrize("failing", [("upload", "receive"), ("receive",)], ids=["everything", "pushes"])
def test_an_outage_is_told_when_it_begins_and_when_it_ends(fleet, a, b, failing):
    down, refused = fleet.root / "down", fleet.root / "refused"
    for service in failing:
        body = f'[ -e {down} ] || exec git {service}-pack "$1"; echo >>{refused}; exit 1'
        a.git("config", f"remote.origin.{service}pack", script(fleet.root / service, body))
    worker = start_worker(a, "--quiet")
    down.touch()
    b.plan(fleet.traced("x"))

    def after_a_call(condition):
        worker.send_signal(signal.SIGUSR1)
        return condition()

    wait_for(lambda: after_a_call(lambda: refused.exists() and refused.stat().st_size >= 5))
    down.unlink()
    wait_for(lambda: after_a_call(lambda: fleet.remote.states() == {"x": "done"}))
    told = [line for line in stop(worker).stderr.splitlines() if line.startswith("warning")]
    assert [line.split()[3] for line in told] == ["is", "answers"], told
    assert fleet.ran() == ["x"]


def test_a_call_that_comes_during_a_pull_is_not_lost(fleet, a, b):
    """The pull has listed the remote's refs before the plan is there."""
    armed, caught, go = (fleet.root / name for name in ("armed", "caught", "go"))
    body = f'git upload-pack "$1"; if mv {armed} {caught} 2>/dev/null; then {until_exists(go)}; fi'
    a.git("config", "remote.origin.uploadpack", script(fleet.root / "upload", body))
    worker = start_worker(a)
    armed.touch()
    worker.send_signal(signal.SIGUSR1)
    wait_for(caught.exists)
    b.plan(fleet.traced("x"))
    worker.send_signal(signal.SIGUSR1)
    go.touch()
    wait_for(fleet.ran)


def test_two_clones_with_one_name_are_named_and_a_forgotten_worker_comes_back(fleet, a, b):
    first = start_worker(a, machine="twin", poll=0.1)
    clone = record_of(fleet, "twin")["clone"]
    call(b, "machine", "forget", "twin")
    wait_for(lambda: record_of(fleet, "twin").get("clone") == clone)
    second = start_worker(b, machine="Twin")
    wait_for(lambda: record_of(fleet, "twin").get("rival"))
    assert "two clones share this name" in call(b, "machine", "list").stderr
    assert [stop(worker).stderr for worker in (first, second)] == ["", ""]


def test_a_plain_tick_writes_no_record(fleet, a):
    tick(a)
    assert fleet.remote.refs() == {}
    a.plan(shell("x"))
    tick(a)
    assert (fleet.remote.states(), fleet.remote.refs(HUB + "machines/")) == ({"x": "done"}, {})
