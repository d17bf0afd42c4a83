"""The real release 0.2 leaves alone the chains and jobs that need format 3, and spoils none of them."""

import json
import time

import pytest

from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.support.clocks import shift_clocks
from tests.support.fleet import HUB, finish, shell
from tests.support.servers import sign_with_new_key


@pytest.fixture
def old(released_0_2, b):
    return released_0_2.on(b)


def store(machine, *command, code=0, **document):
    return machine.run(*command, "-", stdin=json.dumps({"name": "report", **document}), code=code)


def on_day(day, *machines):
    """Set the machines' clocks that many days from now."""
    for machine in machines:
        shift_clocks(machine, wall=day * DAY)


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ({"cancel_after": "1h"}, {}),
        ({}, {"grace": 5}),
        ({}, {"retry_max_delay": 5}),
        ({}, {"share_output": "full"}),
        ({"defaults": {"share_output": "full"}}, {}),
        ({}, {"when": "always", "needs": "*"}),
        ({}, {"needs": "first", "if": "KARR_RAN_FIRST == yes"}),
        ({}, {"env": {"AT": {"expand": "$KARR_SCHEDULED"}}}),
    ],
)
def test_it_runs_nothing_of_such_a_chain(fleet, a, old, header, keys):
    store(a, "plan", steps=[fleet.traced("first"), fleet.traced("second", **keys)], **header)
    assert "the chain is in format 3; upgrade" in old.tick().stderr and not fleet.ran()
    a.tick()
    assert "the chain is in format 3; upgrade" in old.tick().stderr  # It is folded by now.
    assert fleet.ran() == ["first", "second"]


def test_no_release_replaces_one_that_runs(release, fleet, a, b, held):
    old, keys = release.on(b), {"when": "always", "needs": "*", "grace": 5, "if": "KARR_RAN_FIRST == yes"}
    keys |= {"share_output": "full"}
    store(a, "plan", steps=[shell("first"), held.step("x", **keys)], cancel_after="1h")
    process = held.start(a)
    assert "still running: x" in store(old, "plan", steps=[shell("other")], code=1).stderr
    held.release()
    finish(process)
    assert a.states("report") == {"first": "done", "x": "done"}


def test_it_reads_the_end_of_a_full_log_in_the_history(a, old):
    store(a, "run", steps=[shell("x", "seq 9000", share_output="full")])
    chain = a.json("status", "--name", "report")["chain"]
    a.run("clear", "--name", "report")
    shown = old.run("output", "x", "--chain", chain)
    assert shown.stdout.endswith("\n9000\n") and shown.stderr == ""
    assert a.json("export", "--chain", chain)["steps"][0]["share_output"] == "full"


def test_a_signed_chain_whose_output_a_config_has_shared_goes_on_under_each_release(release, fleet, a, b):
    old, trust = release.on(b), {"allowed_signers": str(sign_with_new_key(fleet, a))}
    a.configure(share_output="full", labels=["new"])
    old.configure(trust=trust, labels=["old"])
    first = shell("first", "seq 9000; [ $KARR_ATTEMPT = 2 ]", retries=1, runs_on="new")
    store(a, "run", "--sign", steps=[first, fleet.traced("second", needs="first", runs_on="old")], code=None)
    assert old.tick().stderr == "" and fleet.ran() == ["second"]
    assert old.run("output", "first", "--name", "report").stdout.endswith("\n9000\n")


def test_its_running_step_outlasts_an_amendment_to_format_3(fleet, a, old, held):
    store(a, "plan", steps=[held.step("x")])
    process = held.start(old)
    store(a, "plan", "--amend", steps=[held.step("x"), fleet.traced("y", needs="x", grace=5)])
    held.release()
    finish(process)
    assert fleet.ran() == ["x"]
    a.tick()
    assert fleet.ran() == ["x", "y"] and "gone back" not in old.tick().stderr


@pytest.mark.parametrize("needs_it", ["document", "chain"])
def test_it_records_no_skip_for_such_a_job_and_starts_it_once_it_is_plain(fleet, a, old, needs_it):
    schedule, plain, newer = daily_ten_minutes_ago(), [fleet.traced("x")], [fleet.traced("x", grace=5)]
    store(a, "job", "add", schedule=schedule, steps=newer if needs_it == "document" else plain)
    a.run("job", "start", "report") if needs_it == "document" else store(a, "plan", steps=newer)
    a.tick()
    on_day(1, a, old)
    before = fleet.remote.refs(HUB + "jobs/")
    assert "upgrade git karr-chain to use this job" in old.tick().stderr
    assert fleet.remote.refs(HUB + "jobs/") == before
    store(a, "job", "add", schedule=schedule, steps=plain)
    a.tick()
    on_day(2, a, old)
    assert old.tick().stderr == "" and fleet.ran() == ["x"] * 3
    assert [row["state"] for row in old.json("history", "--name", "report")] == ["done"] * 3


def test_its_job_add_loses_no_handled_time_and_its_false_skip_is_undone(fleet, a, old):
    schedule = daily_ten_minutes_ago()
    store(a, "job", "add", schedule=schedule, steps=[fleet.traced("new", grace=5)])
    on_day(1, a)
    a.tick()
    # By this machine's slow clock, the time that has just run is still to come.
    store(old, "job", "add", schedule=schedule, steps=[fleet.traced("old")])
    # A tick for one name leaves the job in 0.2's form, so that 0.2 gets to record its skip.
    assert a.run("chain", "--name", "report").stderr == "" and fleet.ran() == ["new"]
    on_day(2, a, old)
    assert "skipped" in old.tick().stdout
    assert a.tick().stderr == "" and fleet.ran() == ["new", "old"]
    assert [row["state"] for row in a.json("history", "--name", "report")] == ["done", "done"]
    assert old.tick().stderr == "" and fleet.ran() == ["new", "old"] and not fleet.remote.refs(HUB + "job-copies/")


def test_its_job_add_loses_no_pause(fleet, a, old):
    job = {"schedule": daily_ten_minutes_ago(), "steps": [fleet.traced("x")]}
    store(a, "job", "add", cancel_after="1h", **job)
    a.run("pause", "--name", "report")
    store(old, "job", "add", **job)
    on_day(1, a)
    a.tick()
    assert not fleet.ran() and a.json("job", "show", "report")["paused"]


def test_a_tick_takes_the_job_from_it_again_and_drops_the_copy_of_one_that_it_has_removed(fleet, a, old):
    store(a, "plan", steps=[shell("x", grace=5)])
    store(old, "job", "add", schedule=daily_ten_minutes_ago(), steps=[shell("x")])
    a.tick()
    refs = fleet.remote.refs()
    a.tick()
    on_day(1, old)
    assert "upgrade git karr-chain to use this job" in old.tick().stderr and fleet.remote.refs() == refs
    old.run("job", "remove", "report")
    assert fleet.remote.refs(HUB + "job-copies/")
    a.tick()
    assert not fleet.remote.refs(HUB + "job-copies/")


def test_trust_accepts_what_either_release_has_expanded_from_one_signed_document(fleet, a, b, old, trust):
    a.configure(trust=trust, labels=["new"])
    b.configure(trust=trust, labels=["old"])
    then = time.gmtime(time.time() - 600 + 9 * 3600)
    job = {"schedule": f"{then.tm_min} {then.tm_hour} * * *", "timezone": "Asia/Tokyo"}
    named = shell("x", f'echo "$KARR_SCHEDULED" >>{fleet.trace}', runs_on="new")
    store(old, "job", "add", "--sign", steps=[named], **job)
    on_day(1, a, old)
    old.tick()
    assert a.tick().stderr == ""
    on_day(2, a, old)
    assert a.tick().stderr == ""
    assert [moment[-6:] for moment in fleet.ran()] == ["+00:00", "+09:00"]
    a.run("clear", "--name", "report")
    assert "upgrade git karr-chain to use this job" in old.tick().stderr
    # A chain that names no new variable carries its zone too, and that does not trouble 0.2.
    store(a, "job", "add", "--sign", steps=[fleet.traced("plain", runs_on="old")], **job)
    a.run("job", "start", "report")
    assert old.tick().stderr == "" and fleet.ran()[2:] == ["plain"]
