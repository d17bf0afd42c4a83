"""Any repository can be a hub, and nothing else in it is touched."""

import json
import os
import subprocess

import pytest

from karr_foundation import Git, KarrError
from tests.support.fleet import BARE_PATH, HUB, PROGRAM, Machine, Repository, shell
from tests.support.hubs import META, STEP
from tests.support.library import tick

HOOKS = "pre-push reference-transaction pre-auto-gc post-checkout post-merge post-index-change".split()


def runs_a_chain(fleet, machine, remote):
    machine.plan(shell(1, f"pwd -P > {fleet.root}/where"), *(shell(n, state="done") for n in range(2, 50)))
    assert tick(machine).warnings == ""
    assert remote.document(STEP + "1")["state"] == "done"
    assert (fleet.root / "where").read_text() == f"{machine.path}\n"
    assert machine.refs() == remote.refs()
    remote.git("fsck", "--strict")


def test_a_bare_hub(fleet):
    machine = Machine(fleet, fleet.bare("hub.git").path)
    machine.git("remote", "add", "--mirror=push", "origin", fleet.remote.path)
    runs_a_chain(fleet, machine, fleet.remote)
    everything = fleet.remote.refs("refs/")
    del everything["refs/karr-extra/audit/new"]
    assert everything == fleet.remote.refs()


def test_a_linked_worktree_of_a_shallow_clone_is_the_same_machine(fleet):
    project = fleet.solo("project")
    for _ in range(2):
        project.git("commit", "--quiet", "--allow-empty", "-m", "work")
    project.git("push", "--quiet", fleet.remote.path, "main")
    project.git("clone", "--quiet", "--depth=1", fleet.remote.path.as_uri(), "../main")
    Repository(fleet.root / "main").git("worktree", "add", "--quiet", "../linked")
    runs_a_chain(fleet, Machine(fleet, fleet.root / "linked"), fleet.remote)
    assert Git(fleet.root / "linked").state_directory == Git(fleet.root / "main").state_directory


def test_a_sha256_hub(fleet):
    remote, machine = fleet.bare("long.git", "--object-format=sha256"), fleet.solo("m", "--object-format=sha256")
    machine.git("remote", "add", "origin", "../long.git")
    runs_a_chain(fleet, machine, remote)
    assert len(remote.refs()[META]) == 64
    short = fleet.solo("short", "--object-format=sha1")
    short.git("remote", "add", "origin", remote.path)
    with pytest.raises(KarrError, match="cannot fetch from"):
        short.plan(shell(1))


def test_a_remote_that_is_itself_a_machine(fleet, solo):
    other = fleet.clone("other", solo.path)
    solo.plan(fleet.traced(1, f"{PROGRAM} chain --hub {other.path}"), fleet.traced(2))
    assert tick(solo).warnings == ""
    assert (fleet.ran(), solo.states()) == (["1", "2"], {"1": "done", "2": "done"})


def test_a_project_clone_keeps_its_hooks_tags_push_urls_and_files_out_of_it(fleet, a):
    decoy, git = fleet.bare("decoy.git"), a.path / ".git"
    (a.path / "file").write_text("committed")
    a.git("add", "file")
    a.git("commit", "--quiet", "-m", "work")
    a.git("push", "--quiet", "origin", "main:theirs", "main:refs/tags/theirs")
    a.git("tag", "-a", "ours", "-m", "not for publication")
    a.git("update-ref", "-d", "refs/remotes/origin/theirs")
    (a.path / "file").write_text("edited")
    (git / "FETCH_HEAD").write_text("from the user's own fetch\n")
    for key, value in {
        "remote.origin.pushurl": decoy.path,
        "remote.origin.push": "+refs/*:refs/*",
        "remote.origin.tagOpt": "--tags",
        "push.followTags": "true",
        "push.gpgSign": "true",
        "push.pushOption": "ci.skip",
        "push.recurseSubmodules": "only",
        "commit.gpgSign": "true",
        "fetch.prune": "true",
        "fetch.pruneTags": "true",
        "core.logAllRefUpdates": "always",
        "color.ui": "always",
    }.items():
        a.git("config", key, value)
    a.git("config", "--add", "remote.origin.url", decoy.path)
    for name in HOOKS:
        a.hook(name, f"echo {name} >> {fleet.root}/hooked; exit 1")

    def rest():
        files = [git / "index", git / "FETCH_HEAD", git / "HEAD", git / "config", *a.path.glob("[!.]*")]
        refs = [{r: oid for r, oid in side.refs("refs/").items() if "/karr-" not in r} for side in (a, fleet.remote)]
        return {path: path.read_bytes() for path in files}, refs, sorted(git.glob("logs/**/*"))

    before = rest()
    runs_a_chain(fleet, a, fleet.remote)
    assert rest() == before
    assert decoy.refs("refs/") == {}
    assert not (fleet.root / "hooked").exists()


def test_gits_variables_misdirect_neither_us_nor_a_step(fleet, a):
    other = fleet.solo("other")
    a.plan(shell(1, f"git rev-parse --absolute-git-dir > {fleet.root}/seen"))
    git = other.path / ".git"
    variables = {"DIR": git, "WORK_TREE": other.path, "OBJECT_DIRECTORY": git / "objects", "NAMESPACE": "n"}
    a.tick(env={f"GIT_{name}": str(value) for name, value in variables.items()})
    assert (fleet.root / "seen").read_text() == f"{a.path}/.git\n"
    assert fleet.remote.states() == {"1": "done"}
    assert (other.refs("refs/"), other.git("count-objects")[0]) == ({}, "0")


def test_a_tick_from_a_receiving_hook_runs_steps_in_the_work_tree(fleet, solo):
    solo.hook("post-receive", f"{PROGRAM} chain")
    pusher = fleet.clone("pusher", solo.path)
    pusher.plan(shell(1, "git rev-parse --show-toplevel > seen"))
    assert (solo.path / "seen").read_text() == f"{solo.path}\n"


def test_no_identity_a_foreign_locale_and_a_bare_path(fleet):
    machine = fleet.clone("grün mit Leerzeichen")
    environment = {"PATH": BARE_PATH, "HOME": str(fleet.root), "LANG": "de_DE.UTF-8", "LANGUAGE": "de"}
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "LATIN": os.fsdecode(b"\xe9")}
    chain = json.dumps([shell(1, "git karr-chain ask 'Schön?'")]).encode()
    (fleet.root / "chain.json").write_bytes(chain)
    subprocess.run([PROGRAM, "run", fleet.root / "chain.json"], cwd=machine.path, env=environment, check=True)
    ask = fleet.remote.document(HUB + "questions/1/ask")
    assert (ask["question"], "asked_by" in ask) == ("Schön?", False)
    assert fleet.remote.git("log", "--format=%an <%ae>", META) == "karr <karr@localhost>\n"
