"""Where a shell step runs, under which lock, and with what around it."""

import json
import os
import re

import pytest

from tests.support.boards import make_board
from tests.support.fleet import shell
from tests.support.library import events_about, flocked, tick


def test_repo_is_a_path_or_a_name_from_the_config(fleet, solo):
    root = fleet.root
    for folder in ("abs", "home/in home", "srv/listed", "code/scanned", "solo/sub", "code/twice", "srv/twice"):
        (root / folder).mkdir(parents=True)
    solo.configure(dirs=["../srv/listed/", "../srv/twice"], scan=[str(root / "code")])
    places = {
        str(root / "abs"): "abs",
        "~/in home": "home/in home",
        "listed": "srv/listed",
        "scanned": "code/scanned",
        "sub": "solo/sub",
        "../abs": "abs",
        ".": "solo",
    }
    command = 'printf "cwd=%s\\nrepo=%s\\n" "$(pwd -P)" "$KARR_REPO" > "$KARR_OUTPUT"'
    solo.plan(*(shell(n, command, repo=repo) for n, repo in enumerate(places)), shell("unclear", repo="twice"))
    events = tick(solo).events
    steps = solo.steps()
    for n, folder in enumerate(places.values()):
        assert steps[str(n)]["result"]["outputs"] == dict.fromkeys(("cwd", "repo"), str(root / folder))
    assert events_about(events, "unclear") == [
        ("skipped", f"the name twice fits {root}/srv/twice and {root}/code/twice")
    ]
    assert os.listdir(root / "abs") == []


def test_the_command_gets_our_variables_its_own_and_none_of_an_outer_step(solo, monkeypatch):
    for name, value in {"KEPT": "yes", "MODE": "outer", "KARR_IN_X_Y": "outer", "KARR_TASK": "9"}.items():
        monkeypatch.setenv(name, value)
    config = solo.configure(labels=[])
    env = {"MODE": "$(echo no) ü", "N": 10, "ON": True}
    chain = solo.plan(shell("job", "env > ../seen", env=env, ticket=3, runs_on=os.uname().nodename), name="nightly")
    tick(solo)
    seen = dict(line.partition("=")[::2] for line in (solo.path.parent / "seen").read_text().splitlines())
    assert re.fullmatch("solo-[0-9a-z]{3}", seen.pop("KARR_CLAIM"))
    assert os.path.isabs(seen.pop("KARR_OUTPUT")) and os.path.isabs(seen.pop("KARR_INPUTS"))
    assert {name[5:]: value for name, value in seen.items() if name.startswith("KARR_")} == {
        **{"HUB": str(solo.path), "REPO": str(solo.path), "CONFIG": str(config), "ROLE": "chain", "TASK": ""},
        **{"CHAIN": chain, "CHAIN_NAME": "nightly", "STEP": "job", "ATTEMPT": "1", "SCHEDULED": ""},
    }
    assert [seen[name] for name in ("KEPT", "PROMPT", *env)] == ["yes", "", "$(echo no) ü", "10", "true"]


def test_the_timeout_defaults_to_the_directorys_max_runtime(fleet, solo, caplog):
    for name, settings in (("short", "max_runtime: 1"), ("garbled", "max_runtime: [")):
        (fleet.root / name).mkdir()
        (fleet.root / name / ".karr").write_text(settings)
    solo.plan(
        shell("default", "sleep 100", repo="../short", lock="shared"),
        shell("unlimited", "sleep 1.5", repo="../short", lock="shared", timeout=0),
        shell("garbled", repo="../garbled"),
    )
    tick(solo, jobs=3)
    assert solo.states() == {"default": "failed", "unlimited": "done", "garbled": "done"}
    assert solo.steps()["default"]["result"]["exit"] == 143
    assert "garbled/.karr" in caplog.text


@pytest.mark.parametrize("marker", ["board", ".karr"])
def test_perls_lock_is_honoured_held_and_kept_out_of_git_status(fleet, solo, marker):
    app = fleet.solo("app")
    make_board(app, cards=[]) if marker == "board" else (app.path / ".karr").touch()
    status = app.git("status", "--porcelain")
    probe = "import fcntl; fcntl.flock(open('.karr.lock'), fcntl.LOCK_SH | fcntl.LOCK_NB)"
    solo.plan(shell("job", f'python -c "{probe}" 2>&1 | grep -q BlockingIOError', repo="../app"))
    before = solo.refs()
    with flocked(app.path / ".karr.lock"):
        assert events_about(tick(solo).events, "job") == [("requeued", f"{app.path} is locked by another run")]
    assert solo.refs() == before
    tick(solo)
    assert solo.states() == {"job": "done"}
    assert json.loads((app.path / ".karr.lock").read_text())["pid"] == os.getpid()
    assert (app.git("status", "--porcelain"), solo.git("status", "--porcelain")) == (status, "")


def test_no_lock_file_is_put_into_a_plain_repository_or_a_subfolder_of_a_board(fleet, solo):
    (make_board(fleet.solo("app"), cards=[]).path / "site").mkdir()
    solo.plan(shell("plain", "test ! -e .karr.lock"), shell("sub", 'test -z "$(ls -A)"', repo="../app/site"))
    tick(solo)
    assert solo.states() == {"plain": "done", "sub": "done"}


def test_a_board_that_was_disabled_elsewhere_leaves_the_step_pending(fleet, solo):
    upstream = make_board(fleet.bare("app.git"), cards=[])
    fleet.clone("app", upstream.path).git("fetch", "--quiet", "origin", "refs/karr/*:refs/karr/*")
    solo.plan(shell("first", repo="../app"))
    tick(solo)
    make_board(upstream, "foundation: {enabled: 0, reason: audit}", cards=[])
    solo.plan(fleet.traced("job", repo="../app"))
    before = solo.refs()
    assert events_about(tick(solo).events, "job") == [("requeued", "the board is disabled: audit")]
    assert solo.refs() == before
    make_board(upstream, cards=[])
    tick(solo)
    assert fleet.ran() == ["job"]
