"""Every front end acts through the same operations, and so recovers, refuses and records in the same way."""

import json

import pytest

from karr_foundation import ChainStore, Git, Jobs
from tests.support.command_line import call, call_json
from tests.support.fleet import alive, finish, shell, wait_for
from tests.support.jobs import add_job


def kill_the_tick(machine, held):
    process = held.start(machine)
    process.kill()
    process.wait()


@pytest.mark.parametrize(
    "change",
    [lambda git: Jobs(git).start("report"), lambda git: ChainStore(git, name="report").write_chain([shell("new")])],
    ids=["Jobs.start", "write_chain"],
)
def test_the_library_recovers_a_killed_tick_as_the_command_line_does(a, held, change):
    add_job(a, held.step("work"))
    call(a, "job", "start", "report")
    kill_the_tick(a, held)
    with Git(a.path) as git:
        chain = change(git)
        present, past = ChainStore(git, name="report").history()
    assert (present["chain"], past["counts"]["failed"]) == (chain, 1)
    wait_for(lambda: not alive(held.pid()))


def test_a_dry_run_recovers_nothing(fleet, a, held):
    a.plan(held.step("work"))
    kill_the_tick(a, held)
    before = fleet.remote.refs()
    a.run("plan", "--dry-run", "--force", stdin=json.dumps([shell("new")]))
    with Git(a.path) as git:
        ChainStore(git).validate_chain([shell("new")], force=True)
    assert fleet.remote.refs() == before and a.states() == {"work": "running"}


@pytest.mark.parametrize(
    "command",
    ["job start report", "job remove report", "machine pause web1", "machine resume web1", "machine forget web1"]
    + ["pool free db", "withdraw 1", "clear", "pause", "sync --restore", "exec --on web -- true", "drain .", "sweep"],
)
def test_the_coordinator_is_refused_by_the_name_of_its_command(fleet, a, command):
    add_job(a)
    before, words = fleet.remote.refs(), command.split()
    a.env["KARR_ROLE"] = "coordinator"
    name = " ".join(words[:2]) if words[0] in ("job", "machine", "pool") else words[0]
    assert f"the coordinator may not {name};" in call(a, *words, code=1).stderr
    assert fleet.remote.refs() == before


def test_a_bad_document_is_named_without_any_hub(fleet, a):
    said = finish(a.start("plan", cwd=fleet.root), 1, "[{id: a, comand: x}]").stderr
    assert "did you mean 'command'" in said and "no hub" not in said


def test_a_step_that_has_outlived_its_tick_can_still_resume_a_machine(fleet, a, held):
    call(a, "machine", "pause", "web1")
    step = held.step("work")
    a.plan(
        step | {"command": f"{step['command']}; git karr-chain machine resume web1 -q; echo resumed >>{fleet.trace}"}
    )
    kill_the_tick(a, held)
    held.release()
    wait_for(lambda: "resumed" in fleet.ran())
    assert call_json(a, "machine", "list") == []
