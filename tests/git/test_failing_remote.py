"""A remote that is overloaded, down, or set up so that it cannot work."""

import itertools
import json

import pytest

from tests.support.clocks import shift_clocks
from tests.support.fleet import HUB, finish, shell, wait_for
from tests.support.servers import Failure, HttpServer, Rejection, at_random, once
from tests.support.shared_output import OUTPUT, full, noise, printed


@pytest.fixture
def server(fleet):
    with HttpServer(fleet.remote.path) as server:
        yield server
        fleet.close()


@pytest.fixture
def a(fleet, server):
    """A clone that reaches `fleet.remote` through `server`."""
    return fleet.clone("a", server.url)


def line(fleet, length):
    """Traced steps, each of which needs the last."""
    return [fleet.traced(str(n), needs=[str(n - 1)] if n else []) for n in range(length)]


def test_run_finishes_though_one_request_in_five_fails(fleet, server, a):
    steps = line(fleet, 10)
    server.rule = at_random(1 / 5, seed=1)
    a.run("run", "-", stdin=json.dumps({"steps": steps}))
    ids = [step["id"] for step in steps]
    assert fleet.ran() == ids
    assert fleet.remote.states() == dict.fromkeys(ids, "done")
    assert {fault.status for fault in server.faults} == {429, 502, 503}
    assert any(fault.applied for fault in server.faults)


@pytest.mark.parametrize(
    "fault",
    [Failure(502), Failure(502, applied=True), Rejection("failure"), Rejection("Internal Server Error")],
    ids=["502", "502 once applied", "failure", "Internal Server Error"],
)
def test_one_failed_claim_does_not_stop_a_tick(fleet, server, a, fault):
    a.plan(*line(fleet, 2))
    server.rule = once(fault, lambda request: HUB + "chain/step/0" in request.updates)
    a.tick()
    assert server.faults == [fault]
    assert fleet.ran() == ["0", "1"]
    assert fleet.remote.states() == {"0": "done", "1": "done"}


def test_one_failed_poll_does_not_stop_a_tick(fleet, server, a, held):
    a.plan(held.step("x"), fleet.traced("y", needs=["x"]))
    tick = held.start(a)
    server.rule = once(Failure(502), lambda request: request.fetches)
    wait_for(lambda: server.faults)
    held.release()
    finish(tick)
    assert fleet.ran() == ["x", "y"]
    assert fleet.remote.states() == {"x": "done", "y": "done"}


def test_wait_backs_off_from_a_remote_that_limits_its_rate(server, a):
    a.plan(shell("x"))
    server.rule = lambda request: Failure(429)
    waited = a.run("wait", "--timeout", 10, code=None)
    assert waited.returncode != 0
    assert "429" in waited.stderr
    assert 2 <= len(server.faults) <= 6  # A seventh try would come after nearly 12 seconds, at the earliest.


def test_a_tick_whose_first_pull_keeps_failing_tries_again_and_then_exits_1(fleet, server, a):
    a.plan(fleet.traced("x"))
    server.rule = lambda request: Failure(503)
    assert "503" in a.tick(code=1).stderr
    assert len(server.faults) > 1
    assert fleet.ran() == []


def test_quiet_ticks_tell_of_an_outage_as_it_begins_then_hourly_and_as_it_ends(fleet, server, a):
    def said(code):
        ticked = a.tick("--quiet", code=code)
        return ticked.stdout + ticked.stderr

    a.plan(fleet.traced("x"))
    server.stop()
    assert "cannot fetch" in said(1)
    assert said(1) == ""
    shift_clocks(a, wall=3000)
    assert said(1) == ""
    shift_clocks(a, wall=3700)
    assert "cannot fetch" in said(1)
    assert said(1) == ""
    assert fleet.ran() == []
    server.start()
    assert "can be pulled again" in said(0)
    assert said(0) == ""
    assert fleet.ran() == ["x"]
    server.stop()
    assert "cannot fetch" in said(1)


def faults_that_doctor_finds(machine):
    failed = [check for check in machine.json("doctor", code=1)["checks"] if check["status"] == "fail"]
    assert {check["check"] for check in failed} == {"remote"}
    return "\n".join(check["detail"] for check in failed)


def test_doctor_meets_a_hook_that_refuses(fleet, a):
    fleet.remote.hook("pre-receive", "echo only branches are welcome >&2; exit 1")
    assert "only branches are welcome" in faults_that_doctor_finds(a)


@pytest.mark.parametrize("setting", ["uploadpack.hideRefs", "receive.hideRefs"])
def test_doctor_notices_hidden_refs(fleet, a, setting):
    fleet.remote.git("config", setting, HUB.rstrip("/"))
    assert "hid" in faults_that_doctor_finds(a)
    assert fleet.remote.refs() == {}


def test_doctor_creates_replaces_and_deletes_a_ref_and_leaves_nothing_behind(fleet, a):
    pushes = fleet.root / "pushes"
    fleet.remote.hook("post-receive", f"cat >>{pushes}")
    a.run("doctor")
    assert pushes.exists()
    (absent, first, ref), replaced, deleted, *further = (push.split() for push in pushes.read_text().splitlines())
    assert [push[2].rpartition("/")[0] for push in further] == ["refs/karr-extra/probe"] * 3
    second = replaced[1]
    assert set(absent) == {"0"} and ref.startswith(HUB + "probe/")
    assert (replaced, deleted) == ([first, second, ref], [second, absent, ref])
    assert first not in fleet.remote.git("rev-list", second)  # Only a forced update shows the right to force.
    assert fleet.remote.refs("refs/") == a.refs(HUB + "probe/") == {}


@pytest.mark.parametrize("fault", [Failure(429), Failure(502, applied=True)], ids=["429", "502 once applied"])
def test_a_tick_uploads_its_log_though_the_remote_is_busy_once(fleet, server, a, b, fault):
    content, command = noise(fleet, 1, 20_000)
    a.plan(full("x", command))
    server.rule = once(fault, lambda request: any(ref.startswith(OUTPUT) for ref in request.updates))
    assert "warning" not in a.tick().stderr
    assert server.faults == [fault]
    assert printed(b, "x") == content


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_log_is_read_whichever_request_finds_the_remote_busy(fleet, server, b, protocol):
    content, command = noise(fleet, 1, 20_000)
    b.plan(full("x", command))
    b.tick()
    for failing in itertools.count(1):
        reader, numbers = fleet.clone(f"reader-{failing}", server.url), itertools.count(1)
        reader.git("config", "protocol.version", str(protocol))
        server.rule = once(Failure(503), lambda _, numbers=numbers, failing=failing: next(numbers) == failing)
        assert printed(reader, "x") == content
        server.rule = lambda request: None
        if len(server.faults) < failing:
            break
    assert failing > 4, "the hub and the log take two requests each, at the least"
