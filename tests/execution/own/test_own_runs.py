"""Each worker runs a job with `each_machine` by itself, whatever the hub and the other machines do."""

import json
import os
import shlex
import time

import pytest

from tests.support.alerts import Inbox, health, problems
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, script, shell, until_exists, wait_for
from tests.support.jobs import stamp
from tests.support.own_jobs import (
    EACH_SECOND,
    NAME,
    add_own_job,
    has_ended,
    noting,
    rows,
    run_again,
    runs_of,
    start_and_wait,
    stop,
    summary_of,
    web_worker,
)
from tests.support.servers import sign_with_new_key
from tests.support.wire import Wire
from tests.support.workers import record_of, start_worker

OWN = "refs/karr-extra/own/"


def test_each_worker_with_the_label_runs_each_time_once_and_one_failing_touches_no_other(fleet, a, b, laptop):
    other, began = fleet.clone("other"), time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    inbox = Inbox(other)
    start_worker(other, poll=0.3, notify=inbox.command)
    web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND, command=f"{noting(fleet)}; echo private words; test ! -e broken")
    run_again(a, 2)
    (b.path / "broken").touch()
    joined = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    web_worker(b)
    has_ended(b, "failed")
    run_again(a, 2)

    assert min(runs_of(a)) > began and min(runs_of(b)) > joined and not runs_of(other)
    assert all(len(runs) == len(set(runs)) for runs in (runs_of(a), runs_of(b)))
    assert {name: row["last"]["state"] for name, row in rows(laptop).items()} == {"a": "done", "b": "failed"}
    failed = [entry for entry in problems(laptop) if entry["kind"] == "step_failed"]
    assert {(entry["host"], entry["name"]) for entry in failed} == {("b", NAME)}
    assert failed[0]["fix"].startswith(f"git karr-chain job start {NAME} --on b")
    assert wait_for(lambda: inbox.events("step_failed"))[0]["host"] == "b"
    assert "private words" not in json.dumps(record_of(fleet, "b"))
    assert not fleet.remote.refs(HUB + "chains/")
    assert not other.refs(OWN) and list(a.refs(OWN)) == [OWN + "a/results"]

    (b.path / "broken").unlink()
    has_ended(b, "done")
    assert "step_failed" not in [entry["kind"] for entry in health(laptop)]


def test_successes_cost_no_push_and_are_published_when_the_worker_stops(fleet, a, laptop):
    worker = web_worker(a, heartbeat="1000d")
    add_own_job(laptop, schedule=EACH_SECOND, overlap="wait")
    has_ended(a, "done")

    def three_runs_push_nothing():  # A loaded computer may miss a time, and that is news.
        published = fleet.remote.refs("refs/")
        run_again(a, 3)
        return fleet.remote.refs("refs/") == published

    wait_for(three_runs_push_nothing)
    stop(worker)
    chains = call_json(laptop, "history", "--name", NAME)
    assert {f"{run[:19]}Z" for run in runs_of(a)} <= {chain["scheduled"] for chain in chains}
    assert {chain["machine"] for chain in chains} == {"a"}


@pytest.mark.parametrize("protocol", [0, 2])
def test_the_results_go_in_the_push_of_the_record_and_a_reader_fetches_them(fleet, a, laptop, protocol):
    for clone in (a, laptop):
        clone.git("config", "protocol.version", protocol)
    pushes = fleet.root / "pushes"
    web_worker(a, heartbeat=2)
    add_own_job(laptop, schedule=EACH_SECOND)
    has_ended(a, "done")
    fleet.remote.hook("post-receive", f"echo $(cut -d' ' -f3 | sort) >>{pushes}")
    wait_for(lambda: pushes.exists() and len(pushes.read_text().splitlines()) > 2)
    lines = pushes.read_text().splitlines()
    assert f"{OWN}a/results {HUB}machines/a" in lines and f"{OWN}a/results" not in lines
    first = call_json(laptop, "history", "--name", NAME, "--on", "a")[0]["chain"]
    wait_for(lambda: call_json(laptop, "history", "--name", NAME, "--on", "a")[0]["chain"] != first)


@pytest.mark.parametrize("outage", ["refused", "hanging"])
def test_it_runs_from_its_source_through_an_outage_and_a_restart(fleet, a, laptop, team, outage):
    script(team.folder / "note", noting(fleet))
    team.jobs(rotate={"schedule": EACH_SECOND, "each_machine": "web", "command": "./note"})
    team.release(laptop)
    worker = web_worker(a)
    run_again(a)
    back = fleet.root / "back"
    fault = f"test -e {back}" if outage == "refused" else until_exists(back)
    a.git("config", "remote.origin.uploadpack", f"{fault} && git upload-pack")
    worker.kill()
    worker.wait()
    worker = a.start("work")
    run_again(a, 2)
    during = runs_of(a)[-2]
    live = call_json(a, "history", "--name", NAME, "--on", "a")
    assert f"{during[:19]}Z" in [chain["scheduled"] for chain in live]

    back.touch()
    wait_for(lambda: summary_of(a).get("last", {}).get("created", "") >= during[:19])
    wait_for(lambda: f"{during[:19]}Z" in [c["scheduled"] for c in call_json(laptop, "history", "--name", NAME)])
    assert len(runs_of(a)) == len(set(runs_of(a)))


def test_a_failure_in_an_outage_is_told_at_once_on_the_machine_and_later_elsewhere(fleet, a, b, laptop):
    wire, here, elsewhere = Wire(a), Inbox(a), Inbox(b)
    web_worker(a, notify=here.command)
    add_own_job(laptop, schedule=EACH_SECOND, command=f"{noting(fleet)}; ! rm broken")
    has_ended(a, "done")
    wire.cut()
    wait_for(lambda: wire.refused_fetches)
    (a.path / "broken").touch()
    (event,) = wait_for(lambda: here.events("step_failed"))
    run_again(a, 2)
    wire.mend()
    wait_for(lambda: summary_of(a).get("failure"))
    b.configure(notify=elsewhere.command)
    b.tick()
    assert [(one["chain"], one["host"]) for one in elsewhere.events("step_failed")] == [(event["chain"], "a")]
    assert here.events("step_failed") == [event]


def test_a_step_whose_worker_is_killed_is_lost_and_holds_up_nothing(fleet, a, laptop, held):
    worker = web_worker(a)
    add_own_job(laptop, steps=[held.step("work")])
    wait_for(lambda: summary_of(a))
    call(laptop, "job", "start", NAME)
    held.pid()
    worker.kill()
    worker.wait()
    for journal in (a.path / ".git/karr-chain/own/journal").iterdir():  # A power cut may take the journal too.
        journal.unlink()
    held.release()
    a.start("work")
    has_ended(a, "failed")
    assert "lost" in rows(laptop)["a"]["problem"]
    assert start_and_wait(laptop) == {"a": "done"}
    assert fleet.ran() == ["work", "work"]


def test_it_shares_the_clones_directory_locks_and_secrets_but_not_its_limit(fleet, a, laptop, held):
    (fleet.root / "secret").write_text("correct horse battery")
    (a.path / "app").mkdir()
    web_worker(a, concurrent=1, secrets={"token": {"file": str(fleet.root / "secret")}})
    laptop.plan(held.step("ordinary", repo="app"))
    held.pid()
    keys = {"env": {"TOKEN": {"secret": "token"}}, "share_output": True}
    add_own_job(laptop, name="free", command='echo "$PWD $KARR_HUB $TOKEN"', **keys)
    add_own_job(laptop, repo="app")
    wait_for(lambda: summary_of(a))
    assert start_and_wait(laptop, name="free") == {"a": "done"}
    said = call(laptop, "output", "run", "--name", "free").stdout
    assert said.startswith(f"{a.path} {a.path} ") and "horse" not in said

    call(laptop, "job", "start", NAME)
    assert "is locked by another step" in wait_for(lambda: summary_of(a).get("waits"))
    assert "is locked by another step" in call(laptop, "status", "--name", NAME, "--on", "a").stdout
    assert not runs_of(a)
    held.release()
    has_ended(a, "done")


def test_a_chain_that_is_stuck_on_one_machine_is_told_with_a_command_that_works(fleet, a, laptop):
    web_worker(a, stuck_after=4)
    add_own_job(laptop, repo="missing")
    call(laptop, "job", "start", NAME)
    (stuck,) = wait_for(lambda: [entry for entry in problems(laptop) if "is not a directory" in entry["message"]])
    assert (stuck["kind"], stuck["host"]) == ("chain_stuck", "a") and "skip" not in stuck["message"]
    assert f"cancel --on a --name {NAME}" in call(laptop, *shlex.split(stuck["fix"])[2:]).stdout
    call(laptop, "cancel", "--on", "a", "--name", NAME)
    has_ended(a, "failed")


def test_a_secret_that_hangs_holds_up_only_its_own_step(fleet, a, laptop):
    vault = f"{until_exists(fleet.root / 'open')}; echo correct horse"
    web_worker(a, secrets={"token": {"command": vault}})
    add_own_job(laptop, name="sealed", command='test "$T" = "correct horse"', env={"T": {"secret": "token"}})
    add_own_job(laptop)
    call(laptop, "job", "start", "sealed")
    wait_for(lambda: "waits for the secret token" in summary_of(a, "sealed").get("waits", ""))
    assert start_and_wait(laptop) == {"a": "done"}
    (fleet.root / "open").touch()
    has_ended(a, "done", "sealed")


def test_a_machine_with_trust_goes_by_the_signed_document(fleet, a, b, laptop):
    trust = {"allowed_signers": str(sign_with_new_key(fleet, laptop))}
    web_worker(a, trust=trust)
    start_worker(b, poll=0.3, trust=trust)
    assert "add --sign" in add_own_job(laptop, schedule=EACH_SECOND).stderr
    blocked = wait_for(lambda: [entry for entry in problems(laptop) if entry["kind"] == "job_blocked"])
    assert "not signed" in blocked[0]["message"] and not runs_of(a)

    add_own_job(laptop, "--sign")
    assert start_and_wait(laptop) == {"a": "done"}
    ref = f"{HUB}jobs/{NAME}"
    signed = json.loads(fleet.remote.read(ref))
    fleet.remote.write(ref, json.dumps(signed | {"each_machine": ["b"]}))
    assert "each_machine" in start_and_wait(laptop, code=3)["b"]

    forged = json.loads(fleet.remote.read(ref))
    del forged["each_machine"]
    fleet.remote.write(ref, json.dumps(forged))
    call(laptop, "job", "start", NAME)
    wait_for(lambda: any("each_machine" in one["why"] for one in record_of(fleet, "b").get("declines", ())))
    assert runs_of(a) == ["asked"] and not runs_of(b)


def test_work_goes_on_where_the_results_are_refused_and_they_follow_later(fleet, a, laptop):
    hook = fleet.remote.hook("pre-receive", "! grep -q refs/karr-extra/own/")
    web_worker(a, heartbeat=2)
    add_own_job(laptop)
    assert start_and_wait(laptop) == {"a": "done"}
    (note,) = wait_for(lambda: [entry for entry in health(laptop) if "results of its own jobs" in entry["message"]])
    assert note["severity"] == "note"
    assert "has published no run" in call(laptop, "status", "--name", NAME, "--on", "a", code=1).stderr
    hook.unlink()
    wait_for(lambda: fleet.remote.refs(OWN))
    assert call_json(laptop, "status", "--name", NAME, "--on", "a")["state"] == "done"


def test_a_large_backlog_is_uploaded_apart_from_the_record(fleet, a, laptop):
    pushes = fleet.root / "pushes"
    fleet.remote.hook("post-receive", f"echo $(cut -d' ' -f3 | sort) >>{pushes}")
    web_worker(a)
    add_own_job(laptop, steps=[shell(f"s{n}", f": {os.urandom(40_000).hex()}") for n in range(8)])
    wait_for(lambda: f"{OWN}a/results" in pushes.read_text().splitlines())
    assert summary_of(a)


def test_a_lock_file_that_a_power_cut_has_left_stops_it_only_briefly(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    run_again(a)
    stop(worker)
    lock = a.path / f".git/refs/karr-local/own/jobs/{NAME}.lock"
    if not lock.parent.is_dir():
        pytest.skip("reftable has no lock file for one ref")
    with lock.open("x") as left:  # Git makes a file of the same name for each write, so the name proves nothing.
        os.utime(lock, (0, 0))
        a.start("work")
        wait_for(lambda: os.fstat(left.fileno()).st_nlink == 0)
    run_again(a, 2)  # The first run may belong to a chain that began before the stop.


def test_a_hub_without_a_remote_runs_it_and_a_tick_does_not(fleet, solo):
    solo.configure(machine="solo", labels=["web"])
    assert "needs `work`" in add_own_job(solo, schedule=EACH_SECOND).stderr
    (blocked,) = wait_for(lambda: problems(solo))
    assert blocked["kind"] == "job_blocked" and "no known worker has the label web" in blocked["message"]
    solo.tick()
    assert not runs_of(solo)
    worker = solo.start("work")
    run_again(solo, 2)
    stop(worker)
    assert call_json(solo, "history", "--name", NAME)[-1]["state"] == "done"


def test_a_worker_whose_time_is_up_sees_its_own_job_through_and_publishes_it(fleet, a, laptop, held):
    add_own_job(laptop, schedule=EACH_SECOND, steps=[held.step("work")])
    worker = web_worker(a, "--for", "20s", heartbeat=1)
    until = stamp(time.time() + 22)
    held.pid()
    wait_for(lambda: record_of(fleet, "a")["seen"] > until)
    held.release()
    finish(worker)
    assert summary_of(a)["last"]["state"] == "done" and fleet.ran() == ["work"]
