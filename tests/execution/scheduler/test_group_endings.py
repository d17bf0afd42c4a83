"""What a group counts and releases when its items fail, are excused or are cancelled."""

import signal

import pytest

from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import finish
from tests.support.library import tick


def group(fleet, id, then="true", items="abc", **keys):
    """A group whose items note their steps' ids, and `then` run more."""
    return {"id": id, "for_each": list(items), "command": f'echo "$KARR_STEP" >>{fleet.trace}; {then}', **keys}


def held_at(held, item):
    """Shell text that blocks in that item alone."""
    return f'[ "$KARR_ITEM" != {item} ] || {{ {held.step("held")["command"]}; }}'


@pytest.mark.parametrize(("then", "failed"), [("false", 3), ('[ "$KARR_ITEM" != b ]', 1)])
def test_items_that_may_fail_are_counted_as_failed_and_handled(fleet, solo, then, failed):
    solo.plan(
        group(fleet, "copy", then, may_fail=True),
        fleet.traced("purge", needs=["copy"], **{"if": "KARR_IN_COPY_FAILED == 0"}),
        fleet.traced("page", needs=["copy"], when="failed"),
    )
    tick(solo)
    assert solo.steps()["copy"]["result"]["outputs"] == {"done": str(3 - failed), "failed": str(failed)}
    assert fleet.ran() == ["copy-a", "copy-b", "copy-c", "page"]
    assert f"{3 - failed} of 3 items done" in call(solo, "status").stdout
    assert call_json(solo, "status")["state"] == "done"


def test_retry_of_a_done_group_repeats_only_its_excused_items_and_judges_it_again(fleet, solo):
    solo.plan(
        group(fleet, "copy", '[ "$KARR_ITEM$KARR_ATTEMPT" != b1 ]', may_fail=True),
        fleet.traced("purge", needs=["copy"], **{"if": "KARR_IN_COPY_FAILED == 0"}),
    )
    tick(solo)
    call(solo, "retry", "copy")
    tick(solo)
    assert fleet.ran()[3:] == ["copy-b", "purge"]


@pytest.mark.parametrize(("named", "state", "after"), [("patch", "failed", []), ("patch-b", "done", ["next"])])
def test_a_cancelled_group_releases_nothing_but_a_cancelled_item_is_one_failure(fleet, solo, held, named, state, after):
    solo.configure(lease=2)
    solo.plan(
        group(fleet, "patch", held_at(held, "b"), items="ab", max_parallel=1, max_failures=1),
        fleet.traced("next", needs=["patch"]),
    )
    ticking = held.start(solo)
    call(solo, "cancel", named)
    finish(ticking)
    tick(solo)
    assert (solo.states()["patch"], fleet.ran()) == (state, ["patch-a", "patch-b", "held", *after])


def test_a_cancelled_group_goes_on_once_it_is_retried(fleet, solo):
    solo.plan(group(fleet, "patch", items="ab", max_failures=2), fleet.traced("next", needs=["patch"]))
    call(solo, "cancel", "patch")
    call(solo, "retry", "patch-a")
    tick(solo)
    assert fleet.ran() == ["patch-a"]
    assert "cancelled by" in status_by_step(solo)["patch"]["reason"]
    call(solo, "retry", "patch")
    tick(solo)
    assert fleet.ran() == ["patch-a", "patch-b", "next"]


def test_status_offers_a_cancelled_group_as_a_whole(fleet, solo):
    steps = [fleet.traced("drain"), fleet.traced("up", needs=["drain"])]
    solo.plan({"id": "patch", "for_each": ["x", "y"], "steps": steps})
    call(solo, "cancel", "patch")
    tick(solo)
    assert {step["fix"] for step in status_by_step(solo, "--all").values()} == {"git karr-chain retry patch"}


def test_an_items_clean_up_waits_until_its_cancelled_command_has_stopped(fleet, a, b, held):
    steps = [
        {"id": "drain", "command": "true"},
        held.step("upgrade", needs=["drain"]),
        {"id": "check", "needs": "upgrade", "command": "true"},
        fleet.traced("undrain", needs=["drain", "check"], when="always"),
    ]
    a.plan({"id": "patch", "for_each": ["x"], "steps": steps})
    ticking = held.start(a)
    ticking.send_signal(signal.SIGSTOP)
    try:
        call(b, "cancel", "patch")
        tick(b)
        assert fleet.ran() == ["upgrade"]
        assert status_by_step(b, "--all")["patch-x-undrain"]["reason"].startswith("waits for patch-x-upgrade")
    finally:
        ticking.send_signal(signal.SIGCONT)
    held.release()
    finish(ticking)
    assert fleet.ran() == ["upgrade", "undrain"]


@pytest.mark.parametrize("when", ["always", "failed"])
def test_each_item_of_a_clean_up_runs_although_an_earlier_one_has_failed(fleet, solo, when):
    undrain = group(fleet, "undrain", '[ "$KARR_ITEM" != a ]', needs=["upgrade"], when=when, max_parallel=1)
    solo.plan(fleet.traced("upgrade", "false"), undrain)
    tick(solo)
    assert fleet.ran() == ["upgrade", "undrain-a", "undrain-b", "undrain-c"]
    assert solo.states()["undrain"] == "failed"


def test_clean_ups_that_max_failures_has_stopped_are_reported_by_clear(fleet, solo):
    undrain = group(fleet, "undrain", "false", needs=["upgrade"], when="always", max_parallel=1, max_failures=0)
    solo.plan(fleet.traced("upgrade"), undrain)
    tick(solo)
    assert fleet.ran() == ["upgrade", "undrain-a"]
    assert "undrain-b" in call(solo, "clear").stderr


def test_a_clean_up_after_a_group_is_owed_once_an_item_has_begun(fleet, solo):
    solo.plan(group(fleet, "drain"), fleet.traced("undrain", needs=["drain"], when="always", runs_on="elsewhere"))
    tick(solo)
    assert "undrain" in call(solo, "clear").stderr


def test_a_handler_behind_a_spent_clean_up_waits_for_the_retried_work(fleet, a, b):
    a.configure(labels=["db"])
    a.plan(
        fleet.traced("work", "false", runs_on="db"),
        fleet.traced("tidy", needs=["work"], when="always"),
        fleet.traced("page", needs=["tidy"], when="failed"),
    )
    tick(a)
    call(a, "retry", "work")
    tick(b)
    tick(a)
    assert fleet.ran() == ["work", "tidy", "page", "work", "page"]
