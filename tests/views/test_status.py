"""`status`, `show`, `list` and `wait` say why each step waits, and suggest commands that work."""

import shlex

import pytest

from karr_foundation.model.chain import Chain, Header
from karr_foundation.model.progress import Progress
from karr_foundation.model.question import Ask, Question
from karr_foundation.model.reporting.reasons import failure_effects, reason
from karr_foundation.model.step import Step
from tests.support.command_line import call, call_json, run_in_shell, status_by_step
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.library import tick


def chain_of(*fields, **header):
    steps = {step["id"]: Step.of(step) for step in fields}
    return Chain("", Header(id="c", **header), steps, {}, Progress.of(steps))


def why(chain, step, *asks):
    questions = [
        Question(number, Ask.of({"question": "Go?", "step": step, **ask})) for number, ask in enumerate(asks, 1)
    ]
    return reason(chain, chain.steps[step], questions, 0, failure_effects(chain))


def backdate(repository):
    header = repository.read(HUB + "chain/meta")
    created = repository.document(HUB + "chain/meta")["created"]
    repository.write(HUB + "chain/meta", header.replace(created, "2020-01-01T00:00:00Z"))


@pytest.mark.parametrize(
    ("states", "paused", "state"),
    [
        ("done done", True, "done"),
        ("stale running", True, "failed"),
        ("running pending", True, "paused"),
        ("running pending", False, "running"),
        ("done pending", False, "waiting"),
    ],
)
def test_a_chains_state_is_the_first_that_applies(states, paused, state):
    steps = [shell(str(number), state=state) for number, state in enumerate(states.split())]
    assert chain_of(*steps, **({"paused": "operator"} if paused else {})).state() == state


def test_a_blocked_step_names_the_failures_behind_it_however_far():
    line = [shell(f"s{n}", needs=[f"s{n - 1}"]) for n in range(1, 3000)]
    end = shell("end", needs=["s2999", "old"])
    found = why(chain_of(shell("s0", state="failed"), shell("old", state="stale"), *line, end), "end")
    assert (found.text, found.fix) == ("blocked by s0 (failed), old (stale)", ("retry", "s0"))


@pytest.mark.parametrize(
    ("expect", "options", "words"),
    [
        (["ok", "yes"], ["no", "yes"], ["yes"]),
        ([], ["red", "blue"], ["red"]),
        (["-y"], [], ["--", "-y"]),
        (["ok"], ["no", "yes"], ["--force", "ok"]),
    ],
)
def test_the_suggested_answer_is_one_that_is_taken_and_releases_the_step(expect, options, words):
    chain = chain_of({"id": "q", "kind": "question", **({"expect": expect} if expect else {})})
    assert why(chain, "q", {"options": options}).fix == ("answer", "1", *words)


def test_a_release_is_mended_from_the_other_machine_by_pasting_what_status_suggests(fleet, a, b):
    a.configure(labels="builder")
    question = "-Ship it's $(touch injected)?"
    ask = f"git karr-chain ask --step approve --options yes,no -- {shlex.quote(question)}"
    a.plan(
        fleet.traced("build", "test -e ../disk || { echo disk full; exit 3; }", runs_on="builder", share_output=True),
        fleet.traced("tidy", needs="build", when="always"),
        fleet.traced("stage", ask, needs="build"),
        {"id": "approve", "kind": "question", "needs": "stage", "expect": "yes"},
        fleet.traced("deploy", needs="approve"),
        name="release",
    )

    def follow(step, state):
        found = status_by_step(b, "--name", "release")[step]
        assert found["state"] == state
        run_in_shell(b, found["fix"])
        tick(a)

    tick(a)
    report = call(b, "status", "--name", "release", "--check", code=3).stdout
    assert "exit=3: disk full" in report and report.count("blocked by build (failed)") == 3
    assert report.endswith("To move on:\n  git karr-chain retry build tidy --name release\n")
    assert "| disk full" in call(b, "show", "build", "--name", "release").stdout
    (fleet.root / "disk").touch()
    follow("deploy", "pending")
    call(b, "answer", 1, "no")
    tick(a)
    follow("approve", "failed")
    assert [(asked["question"], asked["options"]) for asked in call_json(b, "questions")] == [(question, ["yes", "no"])]
    follow("approve", "pending")
    assert call_json(b, "status", "--name", "release", "--check")["state"] == "done"
    assert sorted(fleet.ran()) == ["build", "build", "deploy", "stage", "tidy", "tidy"]
    assert not (b.path / "injected").exists()


def test_each_waiting_step_has_its_reason(solo):
    solo.plan(
        shell("label", runs_on="moon"),
        shell("place", repo="/no/such/folder"),
        shell("later", needs=["label", "place"]),
        shell("flaky", "false", retries=1, retry_delay=3600),
        {"id": "think", "kind": "plan"},
        {"id": "unasked", "kind": "question"},
    )
    assert status_by_step(solo)["flaky"]["reason"] == "ready; waits for a tick"
    tick(solo)
    steps = status_by_step(solo)
    for step, text in {
        "label": "the label moon",
        "place": "/no/such/folder is not a directory",
        "later": "waits for label, place",
        "flaky": "retry 1 of 1",
        "think": "waits for a new plan",
        "unasked": "no unspent question",
    }.items():
        assert text in steps[step]["reason"]
    usual, last_resort = call(solo, "status").stdout.split("Only if no machine will take it:")
    assert "skip" not in usual and "git karr-chain skip label" in last_resort
    run_in_shell(solo, steps["unasked"]["fix"])
    assert "question #1 is open" in status_by_step(solo)["unasked"]["reason"]


def test_a_suggested_command_names_the_same_hub(fleet, solo):
    solo.plan(shell("a"))
    call(solo, "pause")
    fix = status_by_step(solo, "--hub", solo.path)["a"]["fix"]
    run_in_shell(fleet.solo("elsewhere"), fix)
    assert call_json(solo, "status")["state"] == "waiting"


def test_1000_steps_fold_to_a_screen_that_keeps_the_failure_and_the_other_chains(solo):
    solo.plan(shell("n"), name="nightly")
    solo.plan(*(shell(n, needs=[n - 1] if n else [], state="done" if n < 500 else "pending") for n in range(1000)))
    call(solo, "cancel", 700)
    lines = call(solo, "status").stdout.splitlines()
    assert len(lines) < 25 and "500 done, 1 failed, 499 pending" in lines[0]
    assert lines[2].split()[:2] == ["700", "failed"] and lines[-1].split()[:2] == ["nightly", "waiting"]
    assert len(call(solo, "status", "--all").stdout.splitlines()) > 1000
    assert len(status_by_step(solo)) == 1000


def test_an_unreadable_step_is_named_and_counts_as_failed(solo):
    solo.plan(shell("bad"), shell("after", needs="bad"))
    solo.write(HUB + "chain/step/bad", b"\xff{")
    found = call_json(solo, "status", "--check", code=3)
    assert found["counts"]["failed"] == 1 and "chain/step/bad" in found["steps"][-1]["reason"]
    assert "bad (unreadable)" in call(solo, "show", "after").stdout
    assert "did you mean 'after'" in call(solo, "show", "aftr", code=1).stderr


def test_check_and_max_age_catch_a_late_chain_and_one_that_was_never_planned_again(solo):
    solo.plan(shell("a"), deadline=3600)
    assert call(solo, "status", "--check", "--quiet", code=4).stdout == ""
    backdate(solo)
    assert "OVERDUE" in call(solo, "status", "--check", "--quiet", code=3).stdout
    call(solo, "wait", code=3)
    call(solo, "status")
    tick(solo)
    call(solo, "status", "--check")
    call(solo, "status", "--max-age", 10**9 * 9)
    assert "more than 1d ago" in call(solo, "status", "--max-age", 86400, code=3).stderr


def test_offline_the_local_view_is_shown_with_a_warning_and_never_passes_a_check(fleet, a, b):
    planned = a.plan(shell("a", state="done"))
    assert call_json(b, "status", "--no-sync")["chain"] is None
    fleet.remote.path.rename(fleet.root / "gone")
    offline = call(a, "status")
    assert planned in offline.stdout and "may be old" in offline.stderr
    call(a, "status", "--check", code=1)
    call(a, "wait", "--timeout", 0, code=1)
    assert call(a, "status", "--check", "--no-sync").stderr == ""


def test_wait_follows_a_step_on_another_machine(fleet, a, b):
    a.plan(fleet.traced("slow", until_exists(fleet.root / "go")))
    ticking, waiting = a.start("chain"), b.start("wait")
    wait_for(fleet.ran)
    running = call_json(b, "wait", "--timeout", 0.1, code=4)["steps"][0]
    assert running["reason"] == f"running on {running['host']}, pid {ticking.pid}"
    assert waiting.poll() is None
    (fleet.root / "go").touch()
    assert ": done" in finish(waiting).stdout
    finish(ticking)


def test_list_gives_each_chain_a_line(solo):
    assert call(solo, "list").stdout.startswith("No chain in ")
    default, nightly = solo.plan(shell("x")), solo.plan(shell("x", "false"), name="nightly")
    tick(solo)
    rows = [line.split()[:3] for line in call(solo, "list").stdout.splitlines()]
    assert rows == [["(default)", default, "done"], ["nightly", nightly, "failed"]]
