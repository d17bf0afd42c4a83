"""A race, a refusal, an outage and a long log on Gitea and on gitolite, and the hooks of a recent git."""

import json
import os
import re

import pytest

from tests.support import hosts
from tests.support.command_line import call
from tests.support.fleet import HUB, finish, script, shell, until_exists, wait_for
from tests.support.shared_output import OUTPUT, full, noise, printed, reachable, stored_in

REFUSALS = {hosts.Gitea: "403", hosts.Gitolite: "DENIED"}


@pytest.fixture(scope="session")
def gitea():
    with hosts.gitea() as host:
        yield host


@pytest.fixture(scope="session")
def gitolite(tmp_path_factory):
    with hosts.gitolite(tmp_path_factory.mktemp("gitolite")) as host:
        yield host


@pytest.fixture(params=["gitea", "gitolite"])
def host(request):
    """A running host with an empty repository."""
    host = request.getfixturevalue(request.param)
    host.start()  # A test that failed may have left it stopped.
    host.new_repository()
    return host


def on_the_host(fleet, host):
    """A copy of what the host holds now, fetched with plain git."""
    witness = host.clone(fleet, f"witness-{len(list(fleet.root.glob('witness-*')))}")
    witness.git("fetch", "--quiet", "origin", f"{HUB}*:{HUB}*")
    witness.git("remote", "remove", "origin")
    return witness


def test_three_machines_push_a_claim_on_the_same_step_and_each_step_runs_once(fleet, host):
    machines = [host.clone(fleet, name) for name in "abc"]
    ids = ["1", "2"]
    machines[0].plan(*map(fleet.traced, ids), fleet.traced("last", needs=ids))
    # Each push has passed its lease check before any may land, so the host itself must decide.
    arrivals, go = host.folder / "arrivals", host.folder / "go"
    host.before_receiving(f"grep /step/ >>{arrivals}; {until_exists(go)}")
    ticks = [machine.start("chain") for machine in machines]
    wait_for(lambda: arrivals.exists() and arrivals.read_text().count("/step/1\n") == 3)
    go.touch()
    assert [finish(tick).stderr for tick in ticks] == ["", "", ""]
    assert (sorted(fleet.ran()[:2]), fleet.ran()[2:]) == (ids, ["last"])
    assert set(on_the_host(fleet, host).states().values()) == {"done"}


def share_a_long_log(fleet, runner, reader):
    """Check that 15 MiB arrive byte for byte, and that a secret which two uploads would split is in neither."""
    (secret := fleet.root / "secret").write_text("Zebra-Crossing-77")
    runner.configure(machine="runner", share_every=0.2, secrets={"db": {"file": str(secret)}})
    (first, print_first), (second, print_second) = (noise(fleet, seed, 15 * 2**19) for seed in (1, 2))
    gates = [until_exists(fleet.root / name) for name in ("half", "end")]
    command = f'{print_first}; printf "<%.6s" "$PW"; {gates[0]}; printf "%s>" "${{PW#*-}}"; {print_second}; {gates[1]}'
    runner.plan(full("x", command, env={"PW": {"secret": "db"}}))
    ticking, whole = runner.start("chain"), first + b"<***>" + second
    wait_for(lambda: printed(reader, "x", code=None) == first + b"<")
    (fleet.root / "half").touch()
    wait_for(lambda: printed(reader, "x") == whole)
    (fleet.root / "end").touch()
    assert finish(ticking).stderr == ""
    assert b"Zebra-" not in stored_in(reader) + stored_in(runner)
    call(reader, "prune")  # This drops what it has downloaded.
    assert printed(reader, "x") == whole and reader.steps()["x"]["result"]["log"]["size"] == len(whole)


def test_a_long_log_arrives_whole_and_masked_and_can_be_forgotten(fleet, host):
    runner, reader = host.clone(fleet, "a"), host.clone(fleet, "b")
    share_a_long_log(fleet, runner, reader)
    runner.plan(full("x", "seq 9000"), name="spared")
    runner.tick()
    reader.run("clear", "--forget")
    assert runner.tick().stderr == ""
    reader.git("fetch", "--quiet", "origin", f"{OUTPUT}*:{OUTPUT}*")
    assert 43893 < len(reachable(reader)) < 50_000


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_long_log_arrives_whole_and_masked_over_a_bare_remote(fleet, a, b, protocol):
    for machine in (a, b):
        machine.git("config", "protocol.version", protocol)
    share_a_long_log(fleet, a, b)


def test_gitea_sends_one_log_by_its_id_even_under_protocol_0(fleet, gitea):
    gitea.start()
    gitea.new_repository()
    runner, reader, logs = gitea.clone(fleet, "a"), gitea.clone(fleet, "b"), [noise(fleet, n, 50_000) for n in (0, 1)]
    reader.git("config", "protocol.version", 0)
    runner.plan(*(full(str(number), command) for number, (_, command) in enumerate(logs)))
    runner.tick()
    assert printed(reader, "0") == logs[0][0] and logs[1][0] not in stored_in(reader)
    assert "allowAnySHA1InWant" not in reader.run("doctor").stdout


def test_an_account_with_too_few_rights_is_told_the_cause_and_runs_nothing(fleet, host):
    writer, limited = host.clone(fleet, "a"), host.clone(fleet, "b", "limited")
    writer.plan(fleet.traced("x"))
    before = on_the_host(fleet, host).refs(HUB + "chain/")
    cause = REFUSALS[type(host)]
    assert cause in limited.tick(code=None).stderr
    assert cause in limited.run("plan", stdin=json.dumps({"steps": [fleet.traced("x", "true")]}), code=1).stderr
    assert fleet.ran() == []
    assert on_the_host(fleet, host).refs(HUB + "chain/") == before


def test_doctor_tells_enough_rights_from_too_few(fleet, host):
    host.clone(fleet, "a").run("doctor")
    assert on_the_host(fleet, host).refs(HUB + "probe/") == {}
    checks = host.clone(fleet, "b", "limited").json("doctor", code=1)["checks"]
    failed = [check for check in checks if check["status"] == "fail"]
    assert {check["check"] for check in failed} == {"remote"}
    assert REFUSALS[type(host)] in str(failed)


def test_run_outlasts_a_host_that_stops_in_mid_chain(fleet, host, held):
    a = host.clone(fleet, "a")
    steps = [fleet.traced("1"), held.step("2", needs=["1"]), fleet.traced("3", needs=["2"])]
    (a.path / "chain.json").write_text(json.dumps({"steps": steps}))
    trace = fleet.root / "git-trace"
    run = a.start("run", "chain.json", env={"GIT_TRACE2": str(trace)})
    held.pid()
    host.stop()
    trace.write_text("")
    held.release()

    def failed_connections():
        return len(re.findall("error (?:unable to access|Could not read from remote)", trace.read_text()))

    wait_for(lambda: failed_connections() >= 3 or run.poll() is not None)
    assert fleet.ran() == ["1", "2"]
    host.start()
    finish(run)
    assert fleet.ran() == ["1", "2", "3"]
    assert on_the_host(fleet, host).states() == dict.fromkeys("123", "done")


def test_hooks_that_are_set_in_the_config_of_git_do_not_run(fleet, a, monkeypatch):
    folder = fleet.root / "recent-git"
    folder.mkdir()
    (folder / "git").symlink_to(hosts.recent_git((2, 56)))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    calls = fleet.root / "calls"
    for event in ("reference-transaction", "pre-push"):
        a.git("config", f"hook.on-{event}.event", event)
        a.git("config", f"hook.on-{event}.command", script(fleet.root / event, f"echo {event} >>{calls}"))
    a.write("refs/heads/main", "by plain git")
    a.git("push", "--quiet", "origin", "main")
    assert set(calls.read_text().split()) == {"reference-transaction", "pre-push"}
    calls.write_text("")
    a.run("plan", stdin=json.dumps({"steps": [shell("x"), shell("y", needs=["x"])]}))
    a.tick()
    assert calls.read_text() == ""
    assert fleet.remote.states() == {"x": "done", "y": "done"}


def test_a_host_takes_a_sync_with_its_audit_and_a_new_machine_runs_its_script(fleet, host, team):
    laptop, machine = host.clone(fleet, "a"), host.clone(fleet, "b")
    team.jobs(night="bin/work")
    team.program("bin/work", "synced")
    team.commit()
    assert team.sync(laptop).stderr == ""
    laptop.run("job", "start", "night")
    machine.tick()
    assert fleet.ran() == ["synced"]
    assert [entry["action"] for entry in machine.json("audit")] == ["job start", "job sync"]
