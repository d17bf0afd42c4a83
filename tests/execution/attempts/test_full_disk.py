"""With a full disk or a hub that cannot be written, the cause is named and no step starts without its claim."""

import resource
import shutil

import pytest

from tests.support.fleet import finish


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """Under a limit on files' sizes, Python would store cut-off bytecode, on which every later test would fail."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def file_limit(size):
    """A full disk for root and others alike: no file may grow beyond `size`."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))}


@pytest.mark.parametrize("size", [0, 400])
@pytest.mark.parametrize("where", ["solo", "a"])
def test_nothing_starts_on_a_full_disk_and_all_is_well_once_there_is_room(request, fleet, where, size):
    machine = request.getfixturevalue(where)
    machine.plan(fleet.traced("x"))
    ticked = machine.tick(code=None, **file_limit(size))
    assert ticked.returncode in (0, 1)
    assert any(cause in ticked.stderr for cause in ("File too large", "temporary")), ticked.stderr
    assert (fleet.ran(), machine.states()) == ([], {"x": "pending"})
    machine.tick()
    assert (fleet.ran(), machine.steps()["x"]["attempts"]) == (["x"], 1)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_a_disk_that_fills_while_a_step_runs_does_not_cost_its_result(fleet, solo, held):
    step = held.step("x")
    step["command"] += "; head -c 100000 /dev/zero"
    solo.plan(step, fleet.traced("y", needs=["x"]))
    tick = held.start(solo)
    (journal,) = (solo.path / ".git/karr-chain/journal").iterdir()
    resource.prlimit(tick.pid, resource.RLIMIT_FSIZE, (journal.stat().st_size,) * 2)
    objects = solo.path / ".git/objects"
    blocked = [objects / f"{number:02x}" for number in range(256) if not (objects / f"{number:02x}").exists()]
    for path in blocked:
        path.touch()  # A file where git needs a folder.
    held.release()
    assert "takes them from its journal" in finish(tick).stderr
    assert fleet.ran() == ["x"]
    for path in (path for path in blocked if path.is_file()):  # The tick may have made a folder just before we could.
        path.unlink()
    solo.tick()
    assert (fleet.ran(), solo.states()) == (["x", "y"], {"x": "done", "y": "done"})


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_a_tick_that_ends_with_a_result_that_it_could_write_nowhere_prints_it(fleet, solo, held):
    solo.plan(held.step("x"))
    tick = held.start(solo)
    resource.prlimit(tick.pid, resource.RLIMIT_FSIZE, (0, 0))
    held.release()
    assert "step x ended (exit=0), but that cannot be written to this clone" in finish(tick).stderr
    solo.tick()
    assert (fleet.ran(), solo.states()) == (["x"], {"x": "failed"})


def test_a_step_whose_output_has_no_place_is_not_started(fleet, solo):
    solo.plan(fleet.traced("x"))
    (solo.path / ".git/karr-chain/output").touch()
    assert "karr-chain/output" in solo.tick().stdout
    step = solo.steps()["x"]
    assert (fleet.ran(), step["state"], step.get("attempts", 0)) == ([], "pending", 0)


def test_a_hub_that_cannot_be_written_is_named(fleet, a):
    a.plan(fleet.traced("x"))
    state = a.path / ".git/karr-chain"
    shutil.rmtree(state)
    state.touch()  # Unlike a file mode, this stops root too.
    assert str(a.path / ".git") in a.tick(code=1).stderr
    assert (fleet.ran(), fleet.remote.states()) == ([], {"x": "pending"})


def test_a_remote_that_cannot_store_the_claim_is_quoted(fleet, a):
    a.plan(fleet.traced("x"), fleet.traced("y"))
    before = fleet.remote.refs()
    a.git("config", "remote.origin.receivepack", "trap '' XFSZ; ulimit -f 0; git receive-pack")
    ticked = a.tick()
    assert "File too large" in ticked.stderr
    assert "its claim could not be stored" in ticked.stdout
    assert (fleet.ran(), fleet.remote.refs(), a.refs()) == ([], before, before)
