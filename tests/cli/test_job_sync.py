"""`job sync`, and `job add` of several jobs."""

import json
import shutil

import pytest

from karr_foundation import Git, Jobs, KarrError
from tests.support.alerts import inbox
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, Repository, finish, until_exists, wait_for
from tests.support.library import tick
from tests.support.sources import JobsRepository, raw_tree, stored_trees


def commits_of_the_jobs(machine):
    return {job["name"]: job["source"] and job["source"]["commit"] for job in call_json(machine, "job", "list")}


def changes(result):
    return {job["name"]: job["change"] for job in result["jobs"]}


def count_pushes(fleet):
    log = fleet.root / "pushes"
    log.touch()
    fleet.remote.hook("post-receive", f"tr '\\n' ' ' >>{log}; echo >>{log}")
    return lambda: log.read_text().splitlines()


def test_job_add_stores_all_jobs_of_a_file_or_none(fleet, a, team):
    team.jobs(one="true", two="true")
    call(a, "job", "add", path := team.folder / "jobs.yml")
    team.jobs(one="true", two="false", three={"command": "true", "timeout": "soon"})
    before = fleet.remote.refs("refs/")
    assert "jobs.yml:11: step run: 'timeout'" in call(a, "job", "add", path, code=1).stderr
    assert fleet.remote.refs("refs/") == before
    team.jobs(one="true", two="false", three="true")
    pushes = count_pushes(fleet)
    stored = {job["name"]: job["change"] for job in call_json(a, "job", "add", path)}
    assert stored == {"one": "same", "two": "changed", "three": "added"} and len(pushes()) == 1


def test_run_picks_one_job_of_a_file(fleet, solo, team):
    team.jobs(one=f"echo one >>{fleet.trace}", two=f"echo two >>{fleet.trace}")
    solo.run("run", team.folder / "jobs.yml", "--name", "two")
    assert fleet.ran() == ["two"]


def test_a_sync_is_one_push_with_its_audit_and_the_same_commit_writes_nothing(fleet, a, b, team):
    team.jobs(**{f"job{number}": "bin/work" for number in range(200)})
    team.program("bin/work", "v1")
    pushes = count_pushes(fleet)
    assert set(changes(team.release(a)).values()) == {"added"}
    assert "already" in team.sync(a).stdout and "already" in team.sync(b).stdout
    (push,) = pushes()
    assert push.count(HUB + "jobs/") == 200 and "refs/karr-extra/audit/new" in push and HUB + "sources/" in push
    assert len(call_json(b, "audit")) == 200


def test_it_prints_what_changes_and_a_dry_run_stores_nothing(fleet, a, team):
    team.jobs(edited={"command": "bin/work", "timeout": "1h"}, gone="true", other="true")
    team.program("bin/work", "v1")
    team.release(a)
    team.jobs(edited={"command": "bin/work", "timeout": "2h"}, new="true", other="true")
    team.program("bin/work", "v2")
    team.commit()
    before, said = fleet.remote.refs("refs/"), team.sync(a, "--dry-run", "--prune").stdout
    assert fleet.remote.refs("refs/") == before
    rows = [" ".join(line.split()) for line in said.splitlines()]
    assert {"edited changed (document, source)", "gone removed", "new added", "other changed (source)"} < {*rows}
    assert "-  timeout: 1h\n+  timeout: 2h\n" in said and "-echo v1 " in said and "+echo v2 " in said
    assert team.sync(a, "--prune").stdout.splitlines()[:-1] == said.splitlines()[:-1]


def test_a_job_that_has_left_the_folder_is_named_until_it_is_pruned(fleet, a, team):
    team.jobs(stays="true", goes="true")
    first = team.release(a)
    team.jobs("by-hand.json", foreign="true")
    call(a, "job", "add", team.folder / "by-hand.json")
    team.jobs(stays="true")
    second = team.release(a)
    assert second["left"] == ["goes"] and "until --prune removes them: goes" in team.sync(a).stderr
    tick(a)
    assert stored_trees(fleet) == {first["tree"], second["tree"]}
    team.sync(a, "--prune")
    tick(a)
    assert commits_of_the_jobs(a) == {"foreign": None, "stays": second["commit"]}
    assert stored_trees(fleet) == {second["tree"]}


def test_only_the_commit_is_read_and_its_bytes_are_kept(fleet, a, team):
    (team.folder / ".gitattributes").write_text("*.txt text eol=crlf export-subst\nhidden export-ignore\n")
    (team.folder / "note.txt").write_text("$Format:%H$\n")
    (team.folder / "hidden").write_text("kept\n")
    team.jobs(show=f"cat note.txt hidden >{fleet.trace}")
    team.commit()
    (team.folder / "hidden").write_text("edited\n")
    assert "uncommitted changes to ops/hidden" in team.sync(a).stderr
    call(a, "job", "start", "show")
    tick(a)
    assert fleet.trace.read_bytes() == b"$Format:%H$\nkept\n"


def test_a_late_sync_is_refused_even_if_the_newer_commit_changed_no_job(fleet, a, b, team):
    team.jobs(x="echo 1")
    team.release(a)
    team.jobs(x="echo 2")
    late = team.commit()
    team.jobs(x="echo 1")
    newest = team.release(a)
    assert changes(newest) == {"x": "same"} and newest["written"]
    before = fleet.remote.refs("refs/")
    assert f"which is newer than {late[:12]}" in team.sync(b, "--from", late, code=1).stderr
    assert fleet.remote.refs("refs/") == before
    assert "overruled by --force" in team.sync(b, "--from", late, "--force").stderr
    assert commits_of_the_jobs(a) == {"x": late}


def test_a_shallow_checkout_goes_ahead_only_if_it_can_prove_the_order(fleet, a, team):
    team.jobs(x="echo 1")
    first = team.release(a)["commit"]
    team.jobs(x="echo 2")
    second = team.commit()
    Repository(fleet.root).git("clone", "--quiet", "--depth=1", f"file://{team.path}", "ci")
    assert "git fetch --unshallow" in call(a, "job", "sync", fleet.root / "ci/ops", code=1).stderr
    assert commits_of_the_jobs(a) == {"x": first}
    Repository(fleet.root / "ci").git("fetch", "--quiet", "--deepen=1")
    call(a, "job", "sync", fleet.root / "ci/ops")
    assert commits_of_the_jobs(a) == {"x": second}


@pytest.mark.parametrize("winner", ["older", "newer"])
def test_two_syncs_that_race_leave_the_newer_commit_whole(fleet, a, b, team, winner):
    commits = {}
    for version, names in (("base", "xy"), ("older", "xyz"), ("newer", "yw")):
        team.jobs(**dict.fromkeys(names, f"echo {version}"))
        commits[version] = team.commit()
    team.sync(a, "--from", commits["base"])
    arrived, go = fleet.root / "arrived", fleet.root / "go"
    fleet.remote.hook("pre-receive", f"if mkdir {arrived} 2>/dev/null; then {until_exists(go)}; fi")
    loser = next(version for version in ("older", "newer") if version != winner)
    slow = b.start("job", "sync", team.folder, "--prune", "--from", commits[loser])
    wait_for(arrived.exists)
    team.sync(a, "--prune", "--from", commits[winner])
    go.touch()
    finish(slow, 0 if loser == "newer" else 1)
    assert commits_of_the_jobs(a) == dict.fromkeys("wy", commits["newer"])
    told = {entry["detail"].split("commit ")[1][:12] for entry in call_json(a, "audit")}
    assert told == {commits[version][:12] for version in {"base", "newer", winner}}


def test_another_repository_takes_over_neither_a_set_nor_its_jobs(fleet, a, team):
    team.jobs(x="true")
    ours = team.release(a)["commit"]
    other = JobsRepository(fleet, "other")
    other.jobs(x="false", y="true")
    theirs = other.commit()
    assert "not in the history of" in other.sync(a, "--prune", code=1).stderr
    assert "another set than theirs: x (set ops)" in other.sync(a, "--set", "theirs", code=1).stderr
    assert commits_of_the_jobs(a) == {"x": ours}
    other.sync(a, "--set", "theirs", "--force")
    assert commits_of_the_jobs(a) == {"x": theirs, "y": theirs}


def test_a_sync_takes_over_a_job_that_was_added_by_hand_and_mends_what_has_drifted(fleet, a, team):
    team.jobs(x={"command": "true", "schedule": "@daily"}, y="true")
    call(a, "job", "add", team.folder / "jobs.yml")
    call(a, "pause", "--name", "x")
    synced = team.release(a)
    assert changes(synced) == {"x": "changed", "y": "changed"} and call_json(a, "job", "show", "x")["paused"]
    assert "adds the job again" in call(a, "job", "remove", "y").stderr
    fleet.remote.write(HUB + "sources/" + synced["tree"], "no tree")
    assert changes(call_json(a, "job", "sync", team.folder)) == {"x": "same", "y": "added"}
    assert fleet.remote.git("rev-parse", f"{HUB}sources/{synced['tree']}:tree").strip() == synced["tree"]
    assert "gives it no source" in call(a, "job", "add", team.folder / "jobs.yml").stderr


def add_submodule(team):
    (team.folder / "lib").mkdir()
    team.git("update-index", "--add", "--cacheinfo", f"160000,{team.git('rev-parse', 'HEAD').strip()},ops/lib")


def add_many_files(team):
    for number in range(5000):
        (team.folder / str(number)).touch()


def writing(name, content):
    return lambda team: (team.folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (writing("more.yaml", b"jobs:\n  z: {command: x, timeout: soon}\n"), "ops/more.yaml:2: step run: 'timeout'"),
        (writing("more.yml", b"jobs:\n\tz: 1\n"), "ops/more.yml:2: not valid YAML"),
        (writing("more.yml", b"name: x\ncommand: y\n"), "ops/more.yml:1: the name x is taken by the job at "),
        (writing("compose.yml", b"services: {}\n"), "ops/compose.yml:1: it has neither 'jobs' nor a 'name'"),
        (lambda team: (team.folder / "l.yml").symlink_to("jobs.yml"), "ops/l.yml: a file of jobs cannot be a link"),
        (writing("big", b"0" * 10 * 2**20), "the limit is 10 MiB; the largest file is big"),
        (add_many_files, "it has 5,001 files, but the limit is 5,000"),
        (add_submodule, "ops/lib: it is a submodule"),
        (writing("m", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "ops/m: it is a Git LFS pointer"),
        (lambda team: shutil.rmtree(team.folder), "has no such folder"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause_and_no_job_changes(fleet, a, team, spoil, cause):
    team.jobs(x="echo 1")
    team.release(a)
    team.jobs(x="echo 2")
    spoil(team)
    team.commit()
    before = fleet.remote.refs("refs/")
    assert cause in team.sync(a, "--prune", code=1).stderr
    assert fleet.remote.refs("refs/") == before


@pytest.mark.parametrize("name", ["..", ".git", ".GIT"])
def test_a_path_that_leaves_the_folder_is_refused(fleet, a, team, name):
    inner = raw_tree(team, ("100644", "evil", "x"))
    folder = raw_tree(team, ("40000", name, inner), ("100644", "jobs.yml", "{name: x, command: y}"))
    commit = team.git("commit-tree", raw_tree(team, ("40000", "ops", folder)), stdin="Odd").strip()
    assert f"ops/{name}/evil: a path with" in team.sync(a, "--from", commit, code=1).stderr
    assert fleet.remote.refs("refs/") == {}


def test_it_warns_of_scripts_that_will_not_start(a, team):
    team.jobs(plain="bin/plain now", missing="./bin/missing", windows="bin/windows", system="/bin/true")
    team.program("bin/windows", "x")
    (team.folder / "bin/windows").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (team.folder / "bin/plain").write_text("true\n")
    (team.folder / "lib").symlink_to("../lib")
    team.commit()
    warned = sorted(line.split(": ")[1].partition("/ops/")[2] for line in team.sync(a).stderr.splitlines())
    assert warned == ["bin/missing", "bin/plain", "bin/windows", "lib"]


def test_the_folder_may_be_the_top_of_a_bare_repository_with_another_hash(fleet, a):
    team = JobsRepository(fleet, "new", "--object-format=sha256")
    (team.path / "job.yml").write_text(json.dumps({"name": "x", "command": f"ls >{fleet.trace}"}))
    commit = team.commit()
    Repository(fleet.root).git("clone", "--quiet", "--bare", team.path, "bare.git")
    synced = call_json(a, "job", "sync", fleet.root / "bare.git", "--from", "main")
    call(a, "job", "start", "x")
    tick(a)
    assert (synced["set"], synced["commit"], fleet.ran()) == (".", commit, ["job.yml"])


def test_changed_and_removed_jobs_are_events_and_many_share_one(fleet, a, b, team):
    box = inbox(b)
    team.jobs(x="echo 1", y="true")
    team.release(a)
    assert not tick(b).warnings and box.events() == []
    team.jobs(x="echo 2")
    commit = team.release(a, "--prune")["commit"]
    assert b.tick("--quiet").stdout == "" and call_json(b, "health") == []
    told = {event["name"]: event["message"] for event in box.events("job_changed")}
    assert told["x"] == f"job x was changed (document, source) by Tester <tester@example.org>, at commit {commit[:12]}"
    assert told.keys() == {"x", "y"} and told["y"].startswith("job y was removed by Tester")
    for command in ("echo 1", "echo 2"):
        team.jobs("many.yml", **{f"m{number}": command for number in range(11)})
        team.release(a)
    tick(b)
    assert sorted(len(event["jobs"]) for event in box.events("job_changed")) == [1, 1, 1, 12]
    assert "; changed (source): x; changed (document, source): m0, m1" in box.events("job_changed")[-1]["message"]


def test_the_library_syncs_and_adds_several_jobs(a, team):
    team.jobs(x="true")
    commit = team.commit()
    with Git(a.path) as git:
        jobs = Jobs(git)
        assert not jobs.sync(team.folder, dry_run=True)["written"] and jobs.jobs() == []
        assert jobs.sync(team.folder, set="mine")["commit"] == commit == jobs.job("x")["source"]["commit"]
        several = {"jobs": {"y": {"command": "true"}, "z": {"command": "true"}}}
        assert [job["change"] for job in jobs.add_all(several)] == ["added", "added"]
        assert [entry["action"] for entry in jobs.audit()] == ["job add", "job add", "job sync"]
        with pytest.raises(KarrError, match="add_all"):
            jobs.add(several)


def test_a_damaged_record_of_the_sets_lets_no_older_commit_in(fleet, a, team):
    team.jobs(x="echo 1")
    older = team.commit()
    team.jobs(x="echo 2")
    team.release(a)
    fleet.remote.write(HUB + "meta/sets", "[")
    assert "which is newer than" in team.sync(a, "--from", older, code=1).stderr
    assert "Synced" in team.sync(a).stdout and team.sync(a).stderr == ""


@pytest.mark.parametrize(
    ("key", "words"), [("DIR", [""]), ("--from", [".", "--from", ""]), ("--set", [".", "--set", ""])]
)
def test_an_empty_argument_is_not_taken_for_the_default(solo, key, words):
    assert f"{key} is empty" in call(solo, "job", "sync", *words, code=2).stderr


def test_a_sync_that_replaces_a_damaged_job_says_so_and_keeps_its_pause(fleet, a, team):
    team.jobs(held={"schedule": "@daily", "command": "true"})
    team.release(a)
    call(a, "pause", "--name", "held")
    fleet.remote.write(HUB + "jobs/held", "[")
    assert "the stored job held was unreadable" in team.sync(a).stderr
    assert call_json(a, "job", "show", "held")["paused"]


@pytest.mark.parametrize("text", ["", "jobs:", "jobs: {}"])
def test_a_file_without_a_job_is_named(a, team, text):
    team.jobs(x="true")
    (team.folder / "more.yml").write_text(text)
    team.commit()
    assert "more.yml: the file holds no job" in team.sync(a).stderr
