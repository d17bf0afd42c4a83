"""`notify`, `--quiet` and `doctor`: each thing that needs a person is told once."""

import json
import os
import re
import subprocess

from karr_foundation.local import state
from karr_foundation.machine import notify
from karr_foundation.model.reporting.alerts import Alert
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, PATIENCE, shell, wait_for
from tests.support.library import tick


def listening(machine, gate="true"):
    """Give the machine a notify command, and return what it has accepted so far."""
    path = machine.path.with_suffix(".events")
    path.touch()
    machine.configure(notify=f"{gate} && cat >> {path}")
    return lambda: [json.loads(line) for line in path.read_text().splitlines()]


def test_each_machine_reports_each_of_the_five_events_once(a, b):
    heard = [listening(a), listening(b)]
    a.plan(shell("bad", "exit 7"), shell("old", precheck="board_actionable == yes"))
    a.plan(shell("fine"), name="nightly")
    late = a.plan(shell("far", runs_on="moon"), name="late", deadline=1)
    call(a, "ask", "Go?")
    wait_for(lambda: call_json(a, "status", "--name", "late", "--no-sync")["overdue"])
    for machine in (a, b, a, b):
        tick(machine)
    for events in heard:
        found = {event["event"]: event for event in events()}
        assert sorted(found) == ["chain_done", "chain_overdue", "question_waiting", "step_failed", "step_stale"]
        assert len(events()) == 5
        assert (found["step_failed"]["step"], found["step_failed"]["reason"]) == ("bad", "exit=7")
        assert (found["step_stale"]["step"], found["question_waiting"]["question"]) == ("old", "Go?")
        assert (found["chain_overdue"]["chain"], found["chain_done"]["name"]) == (late, "nightly")
    call(b, "retry", "bad")
    tick(a)
    assert [event["event"] for event in heard[0]()[5:]] == ["step_failed"]


def test_an_event_is_offered_until_it_is_accepted_even_after_a_new_plan(fleet, solo):
    events = listening(solo, f"test -e {fleet.root}/up")
    failed = solo.plan(shell("bad", "false"))
    assert "notify command failed" in solo.tick().stderr
    assert "1 event not yet accepted" in call(solo, "doctor").stdout
    solo.plan(shell("far", runs_on="moon"))
    (fleet.root / "up").touch()
    tick(solo)
    tick(solo)
    assert [(event["event"], event["chain"]) for event in events()] == [("step_failed", failed)]


def test_events_beyond_the_queues_room_come_later(tmp_path):
    alerts = {str(number): Alert(event="step_failed", message=str(number)) for number in range(notify.MAX_WAITING + 2)}
    notify.enqueue(tmp_path, alerts)
    first = notify.waiting(tmp_path)
    with state.editing(tmp_path / "notify.json") as content:
        content["waiting"] = []
    notify.enqueue(tmp_path, alerts)
    assert len(first) == notify.MAX_WAITING and first + notify.waiting(tmp_path) == [
        alert.fields for alert in alerts.values()
    ]


def test_quiet_prints_only_what_newly_needs_a_person(solo):
    solo.configure(notfy="x")
    solo.plan(shell("fine"), shell("bad", "echo noise; false"), {"id": "think", "kind": "plan"})
    solo.plan(shell("fine"), name="nightly")
    first = solo.tick("--quiet")
    failure, its_output, fix, plan = first.stdout.splitlines()
    assert (its_output, fix) == ("    | noise", "    git karr-chain retry bad")
    assert "step bad failed" in failure and "step think" in plan and "notfy" in first.stderr
    again = solo.tick("--quiet")
    assert again.stdout + again.stderr == ""
    assert call(solo, "ask", "Go?", "--quiet").stdout == ""
    assert solo.tick("--quiet").stdout == "question #1 waits for an answer: Go?\n    git karr-chain answer 1 ANSWER\n"


def test_the_crontab_line_works_in_crons_environment(fleet):
    machine = fleet.clone("100% of it's")
    machine.configure(labels="web")
    machine.plan(shell("a", "git karr-chain status", runs_on="web"))
    before = fleet.remote.refs("refs/")
    report = machine.json("doctor")
    assert {check["status"] for check in report["checks"]} == {"ok"} and fleet.remote.refs("refs/") == before
    command = report["crontab"].removeprefix("* * * * * ")
    assert not re.search(r"(?<!\\)%", command)
    bare = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}
    ran = subprocess.run(
        command.replace(r"\%", "%"), shell=True, cwd="/", env=bare, capture_output=True, timeout=PATIENCE
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"", b"")
    assert fleet.remote.states() == {"a": "done"}


def test_doctor_names_each_fault(fleet, a):
    def found(code):
        return [f"{c['status']} {c['check']} {c['detail']}" for c in call_json(a, "doctor", code=code)["checks"]]

    def has(lines, pattern):
        return any(re.match(pattern, line) for line in lines)

    a.plan(shell("bad", "false"), shell("far", runs_on="moon"), shell("torn", state="done"))
    tick(a)
    fleet.remote.write(HUB + "chain/step/torn", "{")
    lines = found(0)
    for pattern in ("step bad is failed", "step far is pending.*moon", "chain/step/torn"):
        assert has(lines, f"warn chains .*{pattern}")
    a.configure(dirs="absent", agents={"gone": {"command": "no-such-agent -p"}, "odd": {"kind": "shell"}})
    fleet.remote.git("config", "receive.advertiseAtomic", "false")
    lines = found(1)
    for pattern in ("warn config .*absent", "fail remote .*atomic", "fail agents gone", "fail agents odd"):
        assert has(lines, pattern)
    a.configure(lease="soon")
    assert has(found(1), "fail config .*config.yml:1: 'lease'")
