"""A machine whose disk is restored, replaced or copied repeats nothing that it has published."""

import shutil
import subprocess
import time

from tests.support.command_line import call, call_json
from tests.support.fleet import wait_for
from tests.support.jobs import stamp
from tests.support.own_jobs import (
    EACH_SECOND,
    NAME,
    add_own_job,
    has_ended,
    rows,
    run_again,
    runs_of,
    start_and_wait,
    stop,
    summary_of,
    web_worker,
)
from tests.support.workers import record_of


def start_in_another_clone(clone, name):
    """Start a worker for a machine that had another clone, and wait until its record is this one's."""
    before = record_of(clone.fleet, name)["clone"]
    clone.start("work")
    wait_for(lambda: record_of(clone.fleet, name)["clone"] != before)


def backed_up(machine):
    """Copy a clone whose worker is not writing. Returns a function that puts the copy back, and starts a worker."""
    backup = machine.path.with_suffix(".backup")
    subprocess.run(["cp", "-a", machine.path, backup], check=True)

    def restore():
        shutil.rmtree(machine.path)
        backup.rename(machine.path)
        start_in_another_clone(machine, machine.path.name)

    return restore


def chains(reader, machine="a"):
    return [row["chain"] for row in call_json(reader, "history", "--name", NAME, "--on", machine)]


def test_a_restored_disk_repeats_neither_a_time_nor_a_request_and_gets_its_history_back(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop)
    wait_for(lambda: summary_of(a))
    stop(worker)
    call(laptop, "job", "start", NAME)
    call(a, "sync")
    restore = backed_up(a)
    worker = a.start("work")
    first = has_ended(a, "done")["id"]
    stop(worker)
    restore()
    assert start_and_wait(laptop) == {"a": "done"}
    assert runs_of(a) == ["asked", "asked"]
    assert chains(laptop)[1:] == [first]


def test_a_restored_disk_does_not_start_the_latest_time_again(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop)
    wait_for(lambda: summary_of(a))
    second = (int(record_of(fleet, "a")["seen"][17:19]) + 12) % 60
    version = summary_of(a)["version"]
    add_own_job(laptop, schedule=f"{second} * * * * *", overlap="wait")
    wait_for(lambda: summary_of(a)["version"] != version)
    stop(worker)
    restore = backed_up(a)
    worker = a.start("work")
    run_again(a)
    has_ended(a, "done")
    stop(worker)
    restore()
    assert start_and_wait(laptop) == {"a": "done"}
    assert len(runs_of(a)) == len(set(runs_of(a))) > 1


def test_a_chain_that_was_under_way_in_the_backup_does_not_go_on_a_second_time(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop, steps=[fleet.traced("first"), fleet.traced("second", needs="first", repo="later")])
    call(laptop, "job", "start", NAME)
    wait_for(lambda: summary_of(a).get("waits"))
    stop(worker)
    (a.path / "later").mkdir()
    restore = backed_up(a)
    worker = a.start("work")
    has_ended(a, "done")
    stop(worker)
    restore()
    assert start_and_wait(laptop) == {"a": "done"}
    assert fleet.ran() == ["first", "second"] * 2


def test_a_new_clone_fails_what_the_old_one_was_running(fleet, a, laptop, held):
    worker = web_worker(a)
    add_own_job(laptop, steps=[held.step("work", rerun_if_lost=True), fleet.traced("after", needs="work")])
    call(laptop, "job", "start", NAME)
    wait_for(lambda: summary_of(a).get("going"))
    held.pid()
    worker.kill()
    worker.wait()
    held.release()
    new = fleet.clone("new")
    new.env = a.env
    new.start("work")
    has_ended(a, "failed")
    assert "may or may not have run" in rows(laptop)["a"]["problem"]
    assert fleet.ran() == ["work"]


def test_a_copy_under_another_name_begins_anew(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    run_again(a, 2)
    stop(worker)
    copy = a.copy()
    joined = stamp(time.time())[:19]
    web_worker(copy)
    has_ended(copy, "done")
    assert set(chains(laptop, "copy")).isdisjoint(chains(laptop))
    assert min(runs_of(copy)) > joined


def test_a_rebuilt_machine_does_not_carry_out_an_old_request_again(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop)
    assert start_and_wait(laptop) == {"a": "done"}
    stop(worker)
    call(laptop, "machine", "forget", "a")
    new = fleet.clone("new")
    web_worker(new, machine="a")
    (answer,) = wait_for(lambda: summary_of(a).get("answers")).values()
    assert "earlier clone" in answer["refused"] and not runs_of(new)
