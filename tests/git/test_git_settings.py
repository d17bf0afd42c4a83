"""Settings in git's config that a plain `git push` honours, and that we must too."""

import json
import os
import subprocess

import pytest

from karr_foundation import Git
from karr_foundation.git.refless import without_refs
from karr_foundation.git.remote import BULK
from tests.support.fleet import Machine, script, shell
from tests.support.library import tick


def test_a_push_goes_where_push_instead_of_says(fleet, a):
    a.git("config", "protocol.ext.allow", "always")
    read_only = script(
        fleet.root / "read-only", f'[ "$1" = git-upload-pack ] && exec git upload-pack {fleet.remote.path}'
    )
    a.git("remote", "set-url", "origin", f"ext::{read_only} %S")
    a.git("config", f"url.{fleet.remote.path}.pushInsteadOf", f"ext::{read_only} %S")
    a.plan(shell("x"))
    tick(a)
    assert fleet.remote.states() == {"x": "done"}


def test_a_remote_that_is_not_called_origin_is_warned_of(a):
    a.git("remote", "rename", "origin", "upstream")
    for said in (a.run("plan", stdin=json.dumps([shell("x")])), a.tick()):
        assert "git remote rename upstream origin" in said.stderr


def test_a_bare_hub_works_under_explicit_bare_repositories_only_when_it_is_named(fleet, solo):
    hub = Machine(fleet, fleet.bare("hub.git").path)
    solo.git("config", "--global", "safe.bareRepository", "explicit")
    chain = json.dumps([fleet.traced("x", "git karr-chain status")])
    solo.run("run", "-", "--hub", hub.path, stdin=chain)
    solo.configure(hub=str(hub.path))
    assert (fleet.ran(), solo.json("status")["state"]) == (["x"], "done")
    assert "safe.bareRepository" in hub.run("status", code=1).stderr


@pytest.mark.parametrize("clone", ["plain", "conditional include", "shallow", "odd path", "linked state", "tidied"])
def test_a_push_among_many_refs_honours_the_clones_config(fleet, a, clone):
    for message in ("one", "two"):
        a.git("commit", "--allow-empty", "-m", message)
    a.git("push", "origin", "main")
    b = Machine(fleet, fleet.root / ('b "#;\\n é' if clone == "odd path" else "b"))
    a.git("clone", *["--depth=1"] * (clone == "shallow"), f"file://{fleet.remote.path}", b.path)
    b.git("remote", "set-url", "origin", "alias:hub")
    setting = f'[url "{fleet.remote.path}"]\ninsteadOf = alias:hub\n'
    (included := fleet.root / "included").write_text(setting)
    condition = f"includeIf.gitdir:{b.path}/.git.path" if clone == "conditional include" else "include.path"
    b.git("config", condition, included)
    a.plan(*(shell(number, state="done") for number in range(BULK)), shell("x"), shell("y", runs_on="nowhere"))
    tick(b)
    state = b.path / ".git/karr-chain"
    if clone == "linked state":
        state.symlink_to(state.rename(fleet.root / "state"))
    if clone == "tidied":
        subprocess.run(["find", state, "-type", "d", "-empty", "-delete"], check=True)
    assert [fleet.remote.states()[id] for id in "xy"] == ["done", "pending"]
    b.run("skip", "y", env={"GIT_TRACE_SETUP": str(trace := fleet.root / "trace")})
    assert fleet.remote.states()["y"] == "done"
    assert ("karr-push-" in trace.read_text()) == (clone != "conditional include")


@pytest.mark.parametrize("setting", [None, "core.sshCommand", "credential.https://example.org.helper"])
def test_a_push_lists_the_clones_refs_only_if_a_users_program_may_need_its_directory(a, setting):
    a.git("update-ref", "refs/mine", a.git("hash-object", "-w", "--stdin").strip())
    if setting:
        a.git("config", setting, "program")
    with Git(a.path) as git, without_refs(git) as variables:
        listed = git.launcher.run("for-each-ref", "refs/mine", variables=variables)
    assert (listed.code, bool(listed.out)) == (0, bool(setting))
    assert not any(os.path.exists(path) for name, path in variables.items() if name == "GIT_DIR")


@pytest.mark.parametrize(("redirected", "setting"), [(False, "true"), (True, "")])
def test_only_a_remote_that_is_surely_a_directory_is_told_to_skip_its_alternates(fleet, a, redirected, setting):
    seen = fleet.root / "seen"
    fleet.remote.hook("pre-receive", f"git config core.alternateRefsCommand >{seen}; exit 0")
    if redirected:
        a.git("remote", "set-url", "origin", "/elsewhere")
        a.git("config", f"url.{fleet.remote.path}.insteadOf", "/elsewhere")
    a.plan(shell("x"))
    assert seen.read_text().strip() == setting
