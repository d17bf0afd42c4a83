"""A step's `grace` is the time between TERM and KILL, however its command comes to be stopped."""

import subprocess
import time

import pytest

from karr_foundation.machine import groups
from karr_foundation.machine.watchdog import Watchdog
from tests.support.command_line import call
from tests.support.fleet import PATIENCE, finish, wait_for

GUARDED = {"grace": "1m", "rerun_if_lost": True}


def slow_to_stop(fleet, held, seconds=3, **keys):
    """A step that needs longer than the default grace to shut down, and then notes that it has."""
    trap = f"trap 'trap \"\" TERM; sleep {seconds}; echo saved >>{fleet.trace}; exit 1' TERM"
    return held.step("x", trap, **keys)


@pytest.mark.parametrize(("keys", "ran"), [({"grace": "1m"}, ["x", "saved"]), ({}, ["x"]), ({"grace": 0}, ["x"])])
def test_after_a_timeout(fleet, solo, held, keys, ran):
    solo.plan(slow_to_stop(fleet, held, 3 if keys.get("grace") else 60, timeout=2, **keys))
    solo.tick()
    assert fleet.ran() == ran and "timed out" in solo.steps()["x"]["result"]["detail"]


@pytest.mark.parametrize(("how", "seconds"), [("cancel", 3), ("signal", 12)])
def test_after_a_cancel_or_a_signal_to_the_tick(fleet, a, held, how, seconds):
    """A signal leaves the remote ten seconds, and those must not pass while the command is still stopping."""
    a.plan(slow_to_stop(fleet, held, seconds, grace="1m"))
    process = held.start(a)
    call(a, "cancel", "x") if how == "cancel" else process.terminate()
    finish(process, code=None)
    assert fleet.ran() == ["x", "saved"] and fleet.remote.states() == {"x": "failed"}


def test_the_watchdog_of_a_killed_tick_gives_it_too(fleet, a, held):
    a.plan(held.step("x", f"trap 'sleep 3; echo saved >>{fleet.trace}; exit 1' TERM; exec >/dev/null 2>&1", **GUARDED))
    process = held.start(a)
    process.kill()
    finish(process, code=None)
    wait_for(lambda: fleet.ran() == ["x", "saved"])


@pytest.fixture
def deaf(tmp_path):
    """A process group that ignores TERM."""
    process = subprocess.Popen(["sh", "-c", "trap '' TERM; touch deaf; sleep 600"], start_new_session=True)
    wait_for((tmp_path / "deaf").exists)
    yield process
    groups.kill(process.pid)
    process.wait()


def test_a_hurry_cuts_a_long_grace_short(deaf):
    groups.end(deaf.pid, deaf.poll, grace=3600, must_hurry=lambda: True)
    assert deaf.wait(PATIENCE) == -9


def test_the_watchdogs_deadline_holds_whatever_the_grace(deaf):
    watchdog = Watchdog(2, time.monotonic())
    watchdog.guard(deaf.pid, grace=3600)
    assert deaf.wait(PATIENCE) == -9 and watchdog.dismiss()
    watchdog.close()
