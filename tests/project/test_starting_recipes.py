"""The recipes of the guide "Start a job from outside" work as they are written."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.project.test_manual import blocks
from tests.support.command_line import call, call_json
from tests.support.fleet import Machine, finish, script, wait_for
from tests.support.jobs import MINUTE, Clock
from tests.support.library import tick
from tests.support.queues import waiting

PAGE = "docs/starting.md"
DEPLOY, FILES, ONE_AFTER_ANOTHER, LOOP = blocks(PAGE, "yaml")
HOOK, CI = blocks(PAGE, "sh")


@pytest.fixture
def programs(fleet, monkeypatch):
    """Install the programs that the recipes call. Each notes its call, and fails while `broken` has that line."""
    (fleet.root / "broken").touch()
    for name in ("deploy-site", "load-rows", "make-backup", "upgrade-packages", "renew-certificate"):
        noted = f'echo "{name}:$*" >> {fleet.trace}; ! grep -qxF "{name}:$*" {fleet.root / "broken"}'
        script(fleet.root / "bin" / name, noted)
    script(fleet.root / "bin/expiring-sites", f"cat {fleet.root / 'sites'}")
    monkeypatch.setenv("PATH", f"{fleet.root / 'bin'}:{os.environ['PATH']}")
    return fleet.root / "broken"


def add(machine, text):
    (path := machine.fleet.root / "jobs.yml").write_text(text)
    assert call(machine, "job", "add", path).stderr == ""


def commit(repository, message):
    repository.git("commit", "--quiet", "--allow-empty", "-m", message)
    return repository.git("rev-parse", "HEAD").strip()


@pytest.mark.parametrize("site_is_the_hub", [False, True])
def test_pushes_during_a_deploy_lead_to_one_more(fleet, a, programs, site_is_the_hub):
    add(a, DEPLOY)
    a.git("clone", "--quiet", fleet.remote.path, Path.home() / "fleet")
    site = fleet.remote if site_is_the_hub else fleet.bare("site.git")
    site.hook("post-receive", HOOK.removeprefix("#!/bin/sh\n"))
    author, commits = fleet.clone("author", site.path), []
    for number in range(4):
        commits.append(commit(author, str(number)))
        author.git("push", "--quiet", "origin", "HEAD:refs/heads/main", "HEAD:refs/heads/other")
    tick(a)
    assert fleet.ran() == [f"deploy-site:{commits[0]}", f"deploy-site:{commits[-1]}"]
    assert call_json(Machine(fleet, Path.home() / "fleet"), "job", "show", "deploy")["queue"] == []


@pytest.mark.parametrize("code", [0, 3])
def test_ci_ends_as_its_own_deploy_does(fleet, a, b, programs, code):
    add(a, DEPLOY)
    earlier, own = "0" * 40, commit(b, "a change")
    programs.write_text(f"deploy-site:{own if code else earlier}\n")
    call(a, "job", "start", "deploy", "-p", f"COMMIT={earlier}")
    process = subprocess.Popen(["sh", "-ec", f"exec {CI}"], cwd=b.path, stdout=subprocess.PIPE, text=True)
    fleet.processes.append(process)
    wait_for(lambda: waiting(fleet.remote))
    tick(a)
    finish(process, code)
    assert fleet.ran() == [f"deploy-site:{earlier}", f"deploy-site:{own}"]


def test_each_file_that_arrives_is_loaded_once(fleet, a, programs, monkeypatch):
    clock, inbox = Clock(monkeypatch), Path.home() / "inbox"
    inbox.mkdir()
    a.configure(labels=["files1"])
    add(a, FILES)
    names = ["-n.csv", "$(x).csv", "b c.csv"]
    for name in (*names, "half.csv.part"):
        (inbox / name).write_text(f"{name}\n")
    script(fleet.root / "bin/load-rows", f'cat "$1" >> {fleet.trace}; ! grep -qF "(x)" "$1"')
    for _ in range(2):
        clock.shift += MINUTE
        tick(a)
    assert sorted(fleet.trace.read_text().splitlines()) == sorted(names)
    assert sorted(row["state"] for row in call_json(a, "history", "--name", "load")) == ["done", "done", "failed"]
    call(a, "job", "remove", "load")
    (inbox / "late.csv").touch()
    clock.shift += MINUTE
    tick(a)
    assert (inbox / "late.csv").exists() and a.states("watch") == {"run": "failed"}


def test_a_file_does_not_overwrite_one_of_its_name_that_waits(fleet, a, programs, monkeypatch):
    clock, inbox = Clock(monkeypatch), Path.home() / "inbox"
    inbox.mkdir()
    a.configure(labels=["files1"])
    add(a, FILES)
    script(fleet.root / "bin/load-rows", f'cat "$1" >> {fleet.trace}')
    call(a, "pause", "--name", "load")
    for rows in ("first", "second"):
        (inbox / "orders.csv").write_text(f"{rows}\n")
        clock.shift += MINUTE
        tick(a)
    call(a, "resume", "--name", "load")
    tick(a)
    assert fleet.ran() == ["first", "second"]


@pytest.mark.parametrize("backup_works", [True, False])
def test_the_upgrade_follows_only_a_backup_that_worked(fleet, a, programs, backup_works):
    add(a, ONE_AFTER_ANOTHER)
    programs.write_text("" if backup_works else "make-backup:\n")
    call(a, "job", "start", "sunday")
    tick(a)
    assert fleet.ran() == ["make-backup:", *["upgrade-packages:"] * backup_works]


def test_the_loop_takes_the_computed_list_and_is_mended_without_repeating_a_site(fleet, a, programs):
    add(a, LOOP)
    for sites in ("", "a.example\nb.example\n"):
        (fleet.root / "sites").write_text(sites)
        programs.write_text("renew-certificate:b.example\n")
        call(a, "job", "start", "certificates")
        tick(a)
        assert a.states("certificates")["loop"] == ("failed" if sites else "done")
    programs.write_text("")
    call(a, "retry", "site", "--name", "renew")
    call(a, "retry", "loop", "--name", "certificates")
    tick(a)
    assert fleet.ran() == [f"renew-certificate:{site}.example" for site in "abb"]
    assert a.states("certificates") == {"list": "done", "loop": "done"}
