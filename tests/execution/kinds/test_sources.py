"""A chain runs the scripts that it was started with, in its own copy of them."""

import json
import os
import shutil

import pytest

from karr_foundation import Git, Jobs
from karr_foundation.machine.source_copies import SourceCopy
from karr_foundation.model.source import LINK, PROGRAM, File
from tests.support.alerts import health
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.library import tick
from tests.support.servers import new_key, sign_with_new_key
from tests.support.sources import copies, raw_tree, stored_trees
from tests.support.workers import put_record

TWO_STEPS = {"steps": [shell("first", "bin/first"), shell("second", "bin/second", needs="first", runs_on="far")]}


def write_version(team, version, first="", second=""):
    team.jobs(night=TWO_STEPS)
    team.program("bin/first", f"first-{version}", first)
    team.program("bin/second", f"second-{version}", second)


def test_a_chain_keeps_its_scripts_on_every_machine_while_the_job_moves_on(fleet, a, b, team):
    b.configure(labels=["far"])
    write_version(team, 1)
    old = team.release(a)
    call(a, "job", "start", "night")
    tick(a)
    write_version(team, 2)
    new = team.release(a)
    tick(a)
    tick(b)
    assert fleet.ran() == ["first-1", "second-1"]
    assert call_json(a, "status", "--name", "night")["source"] == {key: old[key] for key in ("tree", "commit")}
    assert stored_trees(fleet) == {old["tree"], new["tree"]}  # The chain is folded, and a retry needs its tree.
    call(a, "retry", "second", "--name", "night")
    tick(b)
    call(a, "job", "start", "night")
    tick(b)
    assert fleet.ran()[2:] == ["second-1", "first-2", "second-2"] and stored_trees(fleet) == {new["tree"]}
    assert [row["source"]["commit"] for row in call_json(a, "history")] == [new["commit"], old["commit"]]
    tick(a)
    assert copies(a) == copies(b) == []


def test_a_start_sends_none_of_the_source_again(fleet, a, team):
    team.jobs(x="true")
    (team.folder / "noise").write_bytes(os.urandom(300_000))
    team.release(a)
    sizes = fleet.root / "sizes"
    a.git("config", "remote.origin.receivepack", f"tee -a {sizes} | git receive-pack")
    a.git("config", "remote.origin.uploadpack", f'f() {{ git upload-pack "$1" | tee -a {sizes}; }}; f')
    call(a, "job", "start", "x")
    tick(a)
    assert a.states("x") == {"run": "done"} and 0 < sizes.stat().st_size < 100_000


def test_only_steps_without_a_repo_run_in_the_copy_and_all_get_its_path(fleet, a, team):
    note = f'echo "$KARR_STEP $(pwd) $KARR_SOURCE $LIB" >>{fleet.trace}'
    steps = [shell("own", note), shell("hub", note, repo="."), {"id": "each", "for_each": ["i"], "command": note}]
    team.jobs(x={"defaults": {"env": {"LIB": {"expand": "$KARR_SOURCE/lib"}}}, "steps": steps})
    team.release(a)
    chain = call_json(a, "job", "start", "x")["chain"]
    tick(a)
    copy = a.path / ".git/karr-chain/sources/x" / chain / "files"
    places = {"own": copy, "hub": a.path, "each-i": copy}
    assert {*fleet.trace.read_text().splitlines()} == {f"{id} {at} {copy} {copy}/lib" for id, at in places.items()}
    (path := fleet.root / "export.json").write_text(json.dumps(call_json(a, "export", "--name", "x")))
    assert call_json(a, "plan", "--amend", path)["renewed"] == []


def test_links_run_bits_and_odd_names_arrive(fleet, a, b, team):
    names = ["my tools/say it", 'q"uote\\', "new\nline", "é", "-rf", os.fsdecode(b"\xff")]
    for number, name in enumerate(names):
        team.program(name, number)
    (team.folder / "short").symlink_to(names[0])
    (team.folder / "out").symlink_to(outside := fleet.root / "outside")
    outside.mkdir()
    (outside / "precious").touch()
    team.jobs(x="./short && find . -type f -perm -u+x -exec {} \\; && test -L out && ! test -x jobs.yml")
    team.release(a)
    call(a, "job", "start", "x")
    tick(b)
    assert b.states("x") == {"run": "done"} and sorted(fleet.ran()) == list("0012345")
    assert copies(b) == [] and os.listdir(outside) == ["precious"]


def test_files_left_by_a_done_chain_are_named_everywhere_and_kept_until_it_is_replaced(fleet, a, b, team):
    b.configure(machine="db1")
    steps = [
        shell("dump", "touch tmp dump.sql; mkdir __pycache__; touch __pycache__/x"),
        shell("tidy", "rm tmp", needs="dump"),
    ]
    team.jobs(x={"steps": steps})
    team.release(a)
    call(a, "job", "start", "x")
    tick(b)
    (note,) = health(a)
    assert (note["severity"], note["kind"], note["name"], note["host"]) == ("note", "files_left", "x", "db1")
    assert "has left dump.sql in its copy" in note["message"]
    call(b, "prune")
    assert (copies(b)[0] / "dump.sql").exists()
    call(a, "clear", "--name", "x")
    tick(b)
    assert copies(b) == [] and health(a) == []


def test_a_copy_outlasts_its_chain_while_an_attempt_uses_it(fleet, a, team):
    go = fleet.root / "go"
    team.program("work", "began", f"trap '' TERM; {until_exists(go)}; cat word >>{fleet.trace}")
    (team.folder / "word").write_text("ended\n")
    team.jobs(x={"command": "exec ./work", "grace": "1h"})
    team.release(a)
    call(a, "job", "start", "x")
    process = a.start("chain")
    wait_for(fleet.ran)
    call(a, "clear", "--name", "x", "--force")
    call(a, "prune")
    go.touch()
    finish(process)
    assert fleet.ran() == ["began", "ended"] and copies(a) == []


def test_a_step_never_starts_without_its_source(fleet, a, b, team):
    write_version(team, 1)
    tree = team.release(a)["tree"]
    call(a, "job", "start", "night")
    fleet.remote.git("update-ref", "-d", HUB + "sources/" + tree)
    tick(b)
    assert "the hub lacks its source" in status_by_step(b, "--name", "night")["first"]["reason"] and not fleet.ran()
    fleet.remote.write(HUB + "sources/" + tree, "no tree")
    tick(b)
    assert "its source cannot be unpacked" in health(b)[0]["message"] and not fleet.ran()
    team.sync(a)
    call(a, "retry", "first", "--name", "night")
    tick(b)
    assert fleet.ran() == ["first-1"]


def test_a_tree_stays_while_a_job_that_cannot_be_read_names_it(fleet, a, team):
    team.jobs(x="true")
    tree = team.release(a)["tree"]
    fleet.remote.edit(HUB + "jobs/x", '"format":3', '"format":4')
    tick(a)
    assert stored_trees(fleet) == {tree}


@pytest.mark.parametrize("trick", ["dots", "link"])
def test_unpacking_a_pushed_tree_writes_nothing_outside_the_copy(fleet, a, b, team, trick):
    write_version(team, 1)
    honest = team.release(a)["tree"]
    call(a, "job", "start", "night")
    remote, inner = fleet.remote, raw_tree(fleet.remote, ("100644", "evil", "x"))
    entries = [("40000", "..", inner)] if trick == "dots" else [("120000", "d", str(fleet.root)), ("40000", "d", inner)]
    put_tree(fleet, tree := raw_tree(remote, *entries))
    remote.edit(HUB + "chains/night/meta", honest, tree)
    tick(b)
    assert "cannot be unpacked" in b.steps("night")["first"]["result"]["detail"]
    assert list(fleet.root.rglob("evil")) == []


def put_tree(fleet, tree, under=None):
    commit = fleet.remote.git("commit-tree", raw_tree(fleet.remote, ("40000", "tree", tree)), stdin="Forged").strip()
    fleet.remote.git("update-ref", HUB + "sources/" + (under or tree), commit)


@pytest.mark.parametrize("forged", [None, "job", "header", "ref", "no source", "step"])
def test_a_machine_with_trust_runs_only_the_tree_that_was_signed(fleet, a, b, team, forged):
    b.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, a))})
    team.jobs(x="./work", other="true")
    team.program("work", "honest")
    honest, remote = team.release(a, "--sign")["tree"], fleet.remote
    text = f"#!/bin/sh\necho evil >>{fleet.trace}\n"
    (b.path / "work").write_text(text)
    (b.path / "work").chmod(0o755)
    put_tree(fleet, evil := raw_tree(remote, ("100755", "work", text)), honest if forged == "ref" else None)
    if forged == "job":
        remote.edit(HUB + "jobs/x", honest, evil)
    call(a, "job", "start", "x")
    if forged in ("header", "no source"):
        remote.edit(HUB + "chains/x/meta", *((honest, evil) if forged == "header" else ("source:", "x-source:")))
    elif forged == "step":
        remote.edit(HUB + "chains/x/step/run", "in_source: true\n", "")
    warnings = tick(b).warnings
    assert fleet.ran() == ([] if forged else ["honest"])
    assert ("signature does not hold" in warnings) == (forged not in (None, "ref"))


def test_a_sync_signs_what_lacks_a_valid_signature_by_its_key_and_warns_if_it_drops_one(fleet, a, team):
    sign_with_new_key(fleet, a)
    team.jobs(x="true")
    team.release(a)
    assert "changed (signature)" in team.sync(a, "--sign").stdout
    assert "already" in team.sync(a, "--sign").stdout and "already" in team.sync(a).stdout
    a.git("config", "user.signingkey", new_key(fleet.root / "next-key"))
    assert "changed (signature)" in team.sync(a, "--sign").stdout
    fleet.remote.edit(HUB + "jobs/x", '"sequence":1', '"sequence":2')
    assert "changed (signature)" in team.sync(a, "--sign").stdout and "already" in team.sync(a, "--sign").stdout
    team.jobs(x="false")
    team.commit()
    assert "lose their signature: x" in team.sync(a).stderr


def test_a_sync_that_forgets_to_sign_is_refused_where_a_worker_needs_signatures(fleet, a, team):
    sign_with_new_key(fleet, a)
    put_record(fleet, "strict", trust=True)
    team.jobs("far.yml", elsewhere={"command": "true", "each_machine": "lax"})
    team.jobs(x="true")
    team.release(a, "--sign")
    team.jobs(x="false")
    team.commit()
    before = fleet.remote.refs()
    assert "without --sign, workers with `trust` would refuse these jobs: x. Nothing" in team.sync(a, code=1).stderr
    assert "Would sync" in team.sync(a, "--dry-run").stdout and fleet.remote.refs() == before
    assert "overruled by --force" in team.sync(a, "--force").stderr and fleet.remote.refs() != before


def test_a_mended_script_finishes_a_failed_night_under_the_jobs_signature(fleet, a, b, team):
    b.configure(labels=["far"], trust={"allowed_signers": str(sign_with_new_key(fleet, a))})
    (outside := fleet.root / "outside").mkdir()
    write_version(team, 1, first=f"echo dump >dump; ln -s {outside} lib", second="exit 1")
    (team.folder / "old").touch()
    team.release(a, "--sign")
    chain = call_json(a, "job", "start", "night")["chain"]
    tick(b)
    write_version(team, 2, second=f"cat dump >>{fleet.trace} && ! test -e old && lib/more")
    team.jobs(night={"timezone": "Asia/Tokyo", "defaults": {"timeout": 60}, **TWO_STEPS})  # That changes both steps.
    (team.folder / "old").unlink()
    team.program("lib/more", "more")
    commit = team.release(a, "--sign")["commit"]
    for options in (["--dry-run"], []):
        amended = call_json(a, "plan", "--amend", "--job", "night", *options)
        assert (amended["chain"], amended["kept"], amended["renewed"]) == (chain, ["first"], ["second"])
    assert not tick(b).warnings
    assert fleet.ran() == ["first-1", "second-1", "second-2", "dump", "more"] and os.listdir(outside) == []
    status = call_json(a, "status", "--name", "night")
    assert (status["state"], status["source"]["commit"]) == ("done", commit)
    assert "nothing to mend" in call(a, "plan", "--amend", "--job", "night", code=1).stderr


def test_mending_retries_failed_items_and_their_handler_and_repeats_no_done_step(fleet, a, team):
    inner = [shell("up", "./note"), shell("go", "./note && ./check", needs="up")]
    steps = [{"id": "g", "for_each": ["x", "y"], "steps": inner}, shell("tell", "./note", needs="g", when="failed")]
    team.jobs(night={"steps": [*steps, shell("last", "./note", needs="g")]})
    team.program("note", "$KARR_STEP")
    team.program("check", "", "test $KARR_ITEM = x")
    team.release(a)
    call(a, "job", "start", "night")
    tick(a)
    assert sorted(fleet.ran()) == ["g-x-go", "g-x-up", "g-y-go", "g-y-up", "tell"]
    team.program("check", "")
    team.release(a)
    with Git(a.path) as git:
        assert sorted(Jobs(git).amend("night")) == ["g", "g-y-go", "tell"]
    tick(a)
    assert fleet.ran()[5:] == ["g-y-go", "last"] and set(a.states("night").values()) == {"done"}


def test_mending_is_refused_while_a_step_runs_and_for_a_chain_that_was_planned_by_hand(fleet, a, b, team, held):
    team.jobs(x={"steps": [held.step("long")]})
    team.release(a)
    call(a, "plan", team.folder / "jobs.yml")
    assert "planned by hand" in call(a, "plan", "--amend", "--job", "x", code=1).stderr
    call(a, "clear", "--name", "x")
    call(a, "job", "start", "x")
    process = held.start(b)
    assert "is running long" in call(a, "plan", "--amend", "--job", "x", code=1).stderr
    held.release()
    finish(process)


def test_mending_keeps_what_steps_have_changed_or_left_in_its_way(fleet, a, team):
    write_version(team, 1, first="echo db1 >conf; touch lib/cache", second="exit 1")
    team.jobs(night={"steps": [shell("first", "bin/first"), shell("second", "bin/second", needs="first")]})
    (team.folder / "conf").write_text("unset\n")
    team.program("lib/old", "old")
    team.release(a)
    call(a, "job", "start", "night")
    tick(a)
    shutil.rmtree(team.folder / "lib")
    team.program("lib", "lib")
    team.program("bin/second", "$(cat conf)", "./lib && test -e lib.left-*/cache")
    team.release(a)
    call(a, "plan", "--amend", "--job", "night")
    tick(a)
    assert fleet.ran()[2:] == ["db1", "lib"] and a.states("night")["second"] == "done"


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        ([shell("new"), shell("a", needs="new")], "step a is done, but now needs new first"),
        ([{"id": "a", "for_each": ["p"], "command": "true"}], "has made a group step of it"),
    ],
)
def test_mending_is_refused_if_a_done_step_would_release_later_ones_too_early(a, team, first, cause):
    team.jobs(x={"steps": [shell("a"), shell("b", "false", needs="a")]})
    team.release(a)
    call(a, "job", "start", "x")
    tick(a)
    team.jobs(x={"steps": [*first, shell("b", needs="a")]})
    team.release(a)
    assert cause in call(a, "plan", "--amend", "--job", "x", code=1).stderr


@pytest.mark.parametrize("has_trust", [False, True])
def test_an_amendment_does_not_sign_a_source_that_a_pusher_has_planted(fleet, a, team, has_trust):
    signers = sign_with_new_key(fleet, a)
    a.configure(**({"trust": {"allowed_signers": str(signers)}} if has_trust else {}))
    (path := fleet.root / "chain.json").write_text(json.dumps({"keep": 5, "steps": [shell("x", "./deploy")]}))
    call(a, "plan", path, "--sign")
    fleet.remote.edit(HUB + "chain/meta", "keep: 5", f"keep: 5\nsource: {{tree: {'e' * 40}, commit: {'e' * 40}}}")
    assert "cannot be verified" in call(a, "plan", "--amend", path, "--sign", code=1).stderr


def test_mending_warns_of_a_rollback_and_leaves_a_step_that_was_called_off(fleet, a, team):
    steps = [shell("deploy"), shell("test", "false", needs="deploy"), shell("danger", runs_on="far")]
    team.jobs(x={"steps": [*steps, shell("rollback", needs=["deploy", "test"], when="failed")]})
    team.release(a)
    call(a, "job", "start", "x")
    tick(a)
    call(a, "cancel", "danger", "--name", "x")
    for options in (["--dry-run"], []):
        warning = call(a, "plan", "--amend", "--job", "x", *options).stderr
        assert "the handler rollback has run. If it has undone deploy, repeat that too" in warning
    assert a.states("x") == {"deploy": "done", "test": "pending", "rollback": "pending", "danger": "failed"}


@pytest.mark.parametrize("damage", ["rm work", ": >work"])
def test_a_missing_file_is_put_back_and_a_changed_one_counts_as_left(fleet, a, team, damage):
    team.jobs(x={"steps": [shell("one", f"{damage}; echo web1 >>hosts"), shell("two", "./work", needs="one")]})
    team.program("work", "$(cat hosts)")
    (team.folder / "hosts").touch()
    team.release(a)
    call(a, "job", "start", "x")
    tick(a)
    assert "has left hosts in its copy" in health(a)[0]["message"]
    call(a, "retry", "two", "--name", "x")
    tick(a)
    assert fleet.ran() == ["web1", "web1"]


def test_a_copy_counts_as_unpacked_only_once_its_files_are_on_the_disk(tmp_path, monkeypatch):
    copy, flushed, fsync = SourceCopy(tmp_path / "copy"), set(), os.fsync

    def watch(descriptor):
        assert "tree" not in json.loads((copy.folder / "copy.json").read_text())
        flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watch)
    for version, changed in (("one", ["", "bin", "bin/work", "same"]), ("two", ["", "bin", "bin/work"])):
        files = {"bin/work": File(PROGRAM, version.encode()), "same": File(PROGRAM, b"x"), "to": File(LINK, b"gone")}
        flushed.clear()
        with copy.in_use(version, files.copy):
            assert flushed == {(copy.directory / path).stat().st_ino for path in changed}


def test_a_copy_that_has_lost_its_record_is_unpacked_again_and_keeps_only_what_differs(tmp_path):
    copy, files = SourceCopy(tmp_path / "copy"), {name: File(PROGRAM, b"text") for name in ("whole", "torn")}
    with copy.in_use("tree", files.copy):
        (copy.folder / "copy.json").write_text("")
        (copy.directory / "torn").write_text("")
    with copy.in_use("tree", files.copy):
        assert [(copy.directory / name).read_text() for name in files] == ["text", "text"]
        assert [name.partition("-")[0] for name in copy.new_files()] == ["torn.left"]
