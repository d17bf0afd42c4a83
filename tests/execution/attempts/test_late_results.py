"""A result that comes after its step was called lost lands, but revives nothing that the chain has gone on without."""

import json

import pytest

from tests.support.command_line import call, call_json, run_in_shell, status_by_step
from tests.support.fleet import finish, script
from tests.support.held_steps import tick_until
from tests.support.library import tick
from tests.support.wire import Wire


@pytest.fixture
def outage(fleet, a, b, held):
    """`outage(**states)` cuts `a` off during the held step until `b` has reached those states. Then `a` returns."""

    def play(meanwhile=lambda: None, **states):
        holder = held.start(a)
        wire.cut()
        tick_until(b, pause=0.3, **states)
        meanwhile()
        held.release()
        finish(holder)
        wire.mend()
        for machine in (a, b):
            tick(machine)

    wire = Wire(a)
    a.configure(lease=2, concurrent=1)
    b.configure(notify=str(script(fleet.root / "notify", f"cat >>{fleet.root}/events; echo >>{fleet.root}/events")))
    return play


def alerts(fleet):
    events = map(json.loads, filter(None, (fleet.root / "events").read_text().splitlines()))
    return [(event["event"], event.get("step")) for event in events]


def test_a_line_does_not_go_on_after_its_clean_up_until_a_person_retries_it(fleet, a, b, held, outage):
    a.plan(
        fleet.traced("drain"),
        held.step("backup", needs=["drain"]),
        fleet.traced("migrate", needs=["backup"]),
        fleet.traced("undrain", needs=["drain", "migrate"], when="always"),
        fleet.traced("archive", needs=["backup"]),
    )
    outage(undrain="done")
    assert fleet.ran() == ["drain", "backup", "undrain", "archive"]
    assert fleet.remote.states().items() >= {"backup": "done", "migrate": "stale"}.items()
    assert ("step_stale", "migrate") in alerts(fleet)
    assert "chain_done" not in dict(alerts(fleet))
    call(b, "status", "--check", code=3)

    shown = status_by_step(b)["migrate"]
    assert "undrain went on without it" in shown["reason"]
    run_in_shell(b, shown["fix"])
    tick(b)
    assert fleet.ran()[4:] == ["drain", "backup", "migrate", "undrain"]
    assert call_json(b, "status")["state"] == "done"


def test_a_rollout_does_not_go_on_after_its_rollback(fleet, a, b, held, outage):
    first = held.step("web")["command"]
    command = f'if [ "$KARR_ITEM" = 1 ]; then {first}; else echo "web-$KARR_ITEM" >>{fleet.trace}; fi'
    a.plan(
        {"id": "web", "for_each": ["1", "2", "3"], "max_parallel": 1, "command": command},
        fleet.traced("rollback", needs=["web"], when="failed"),
        fleet.traced("announce", needs=["web"]),
    )
    outage(rollback="done")
    assert fleet.ran() == ["web", "rollback"]
    assert call_json(b, "status")["state"] == "failed"

    shown = status_by_step(b, "--all")
    assert {step["fix"] for step in shown.values()} == {None, "git karr-chain retry web-1 web"}
    assert shown["web-3"]["reason"] == "not begun: an item ahead is held: 2"
    run_in_shell(b, shown["web"]["fix"])
    tick(b)
    assert fleet.ran()[2:] == ["web", "web-2", "web-3", "announce"]


def test_nothing_builds_unwarned_on_work_that_a_handler_may_have_undone(fleet, a, b, held, outage):
    a.plan(
        held.step("deploy"),
        fleet.traced("announce", needs=["deploy"]),
        fleet.traced("rollback", needs=["deploy"], when="failed"),
    )
    outage(rollback="done")
    assert fleet.remote.states() == {"deploy": "done", "announce": "stale", "rollback": "done"}
    assert status_by_step(b)["announce"]["fix"] == "git karr-chain retry deploy announce"
    exported = call(b, "export", "--keep-done")
    assert "state: done" not in exported.stdout
    for warning in (exported.stderr, call(b, "retry", "announce").stderr):
        assert "the handler rollback was started after the loss of deploy" in warning


def test_a_held_group_is_mended_by_one_command_that_sets_it_up_again(fleet, a, b, held, outage):
    a.plan(
        fleet.traced("drain"),
        held.step("backup", needs=["drain"]),
        fleet.traced("patch", needs=["backup"], for_each=["x", "y"], max_parallel=1),
        fleet.traced("undrain", needs=["drain", "patch"], when="always"),
    )
    outage(undrain="done")
    (fix,) = {step["fix"] for step in status_by_step(b, "--all").values()} - {None}
    run_in_shell(b, fix)
    tick(b)
    assert fleet.ran()[3:] == ["drain", "backup", "patch", "patch", "undrain"]


def test_a_hold_is_explained_while_a_pause_keeps_it_from_going_stale(fleet, a, b, held, outage, stores):
    a.plan(
        held.step("backup"),
        fleet.traced("migrate", needs=["backup"]),
        fleet.traced("undrain", needs=["migrate"], when="always"),
        fleet.traced("after", needs=["undrain"]),
    )
    outage(undrain="done", meanwhile=lambda: call(b, "pause"))
    shown = status_by_step(b)
    assert shown["migrate"]["state"] == "pending" and "undrain went on without it" in shown["migrate"]["reason"]
    assert shown["after"]["reason"].startswith("waits for")
    assert stores(b).ready_steps() == []


def test_work_that_a_handler_may_have_undone_does_not_count_as_done(fleet, a, b, held, outage):
    a.plan(held.step("deploy"), fleet.traced("rollback", needs=["deploy"], when="failed"))
    outage(rollback="done")
    deploy = fleet.remote.steps()["deploy"]
    assert (deploy["state"], deploy["result"]["exit"]) == ("stale", 0)
    assert call_json(b, "status")["state"] == "failed"
    call(b, "skip", "deploy")
    assert (fleet.ran(), call_json(b, "status")["state"]) == (["deploy", "rollback"], "done")


def test_a_clean_up_that_has_passed_over_nothing_holds_nothing(fleet, a, b, held, outage):
    a.plan(
        held.step("copy"),
        fleet.traced("unmount", needs=["copy"], when="always"),
        fleet.traced("report", needs=["unmount"]),
    )
    outage(unmount="done")
    assert (fleet.ran(), call_json(b, "status")["state"]) == (["copy", "unmount", "report"], "done")
