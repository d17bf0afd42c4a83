"""Arguments, exit codes and --json."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest

from karr_foundation.cli import arguments, usage
from tests.support.command_line import call, call_json
from tests.support.fleet import PROGRAM, shell
from tests.support.library import tick


def parsed(line):
    name, rest = arguments.find_command(line.split())
    return name, {key: value for key, value in arguments.parse(name, rest).items() if value}


@pytest.mark.parametrize(
    ("line", "name", "values"),
    [
        ("--config status --dry-run tick", "chain", {"--config": "status", "--dry-run": True}),
        ("chain --for=5 --force -q", "chain", {"--for": "5", "--force": True, "--quiet": True}),
        ("chain -qv", "chain", {"--quiet": True, "--verbose": True}),
        ("answer 1 x --note --", "answer", {"ID": "1", "ANSWER": "x", "--note": "--"}),
        ("--wait run f", "run", {"--wait": True, "FILE": "f"}),
        ("--wait 5 ask Go?", "ask", {"--wait": "5", "QUESTION": "Go?"}),
        ("retry a --force b", "retry", {"STEP": ["a", "b"], "--force": True}),
        ("answer 1 -5 --note --help", "answer", {"ID": "1", "ANSWER": "-5", "--note": "--help"}),
        ("answer 1 -- --force", "answer", {"ID": "1", "ANSWER": "--force"}),
        ("board --json move 1 done", "board move", {"--json": True, "ID": "1", "STATUS": "done"}),
    ],
)
def test_options_stand_anywhere(line, name, values):
    assert parsed(line) == (name, values)


def test_usage_errors_exit_2_and_say_what_is_wrong(solo):
    for line, message in {
        "": "Usage:",
        "stauts": "did you mean 'status'",
        "status --force": "status has no option --force",
        "plan --dry": "did you mean '--dry-run'",
        "status -qx": "status has no option -qx",
        "retry a --for": "retry has no option --for",
        "status --name": "--name needs a value",
        "show": "show STEP",
        "pause now": "left over",
        "plan a --input b": "not both",
        "chain --jobs 0": "from 1 up",
        "wait --timeout soon": "number of seconds",
        "graph --format png": "text, dot or mermaid",
        "schema nothing": "the schemas are: chain, config",
    }.items():
        refused = call(solo, *line.split(), code=2)
        assert message in refused.stderr and refused.stdout == ""


def test_every_command_has_help_and_takes_json(solo):
    for name, command in usage.COMMANDS.items():
        assert command.summary in call(solo, *name.split(), "-h").stdout
        words = [word.rstrip(".") for word in command.arguments.split() if not word.startswith("[")]
        assert arguments.parse(name, ["--json", *words] if name == "exec" else [*words, "--json"])["--json"]


def test_the_help_leads_with_ten_commands_and_names_all(solo):
    first, _, rest = call(solo, "-h").stdout.partition("All commands")
    assert [name for name, command in usage.COMMANDS.items() if command.summary in first + rest] == [
        name for name in usage.COMMANDS if name in usage.FIRST_WEEK
    ]
    assert len(usage.FIRST_WEEK) == 10 and all(f"\n  {name} " in first for name in usage.FIRST_WEEK)
    assert set(usage.COMMANDS) <= set(re.split(r",\s+|\s{2,}", rest))
    for words in (["-h", "-v"], ["help", "--verbose"]):
        in_full = call(solo, *words).stdout
        assert all(command.summary in in_full for command in usage.COMMANDS.values())
    assert usage.COMMANDS["job remove"].summary in call(solo, "job", "-h").stdout


def test_both_names_are_one_program(solo):
    planned = solo.plan(shell("a"))
    for program in (["git", "karr-chain"], [Path(PROGRAM).with_name("karr-foundation")]):
        assert json.loads(subprocess.check_output([*program, "--json", "status"], cwd=solo.path))["chain"] == planned


def test_without_a_chain_commands_say_so(solo):
    assert (
        call_json(solo, "status", "--check", code=4).items() >= {"chain": None, "state": "empty", "steps": []}.items()
    )
    assert call_json(solo, "wait", code=4)["state"] == "empty"
    assert [call_json(solo, name) for name in ("list", "runs", "log")] == [[], [], []]
    assert solo.tick().stdout.startswith("No chain in ")
    for line in ("show a", "graph", "output a", "retry a", "skip a", "cancel a", "pause", "resume"):
        assert "has no chain" in call(solo, *line.split(), code=1).stderr


def test_json_is_one_document_with_the_commands_result(solo):
    planned = solo.plan(shell("a", "echo hello"), shell("b", runs_on="moon", needs="a"))
    assert [event["event"] for event in solo.json("chain", "--dry-run")["events"]] == ["summary", "would run"]
    ticked = solo.json("chain")
    assert ticked["chains"][0]["counts"] == {"pending": 1, "running": 0, "done": 1, "failed": 0, "stale": 0}
    assert call_json(solo, "show", "a") == call_json(solo, "status")["steps"][0]
    assert call_json(solo, "output", "a")["output"] == "hello\n"
    assert call_json(solo, "graph")["steps"][1] == {"id": "b", "kind": "shell", "state": "pending", "needs": ["a"]}
    assert [chain["chain"] for chain in call_json(solo, "list")] == [planned]
    for line, state in (("pause", "paused"), ("resume", "waiting"), ("cancel b", "failed"), ("retry b", "waiting")):
        assert call_json(solo, *line.split())["state"] == state
    assert call_json(solo, "skip", "b")["state"] == "done"
    assert call_json(solo, "sync") == {"remote": None, "published": 0}
    assert call_json(solo, "prune") == {"runs": [], "questions": [], "folded": []}
    assert call_json(solo, "clear") == {"name": None, "removed": 3}


def test_the_printed_schema_stands_alone(solo):
    validator = jsonschema.Draft202012Validator(call_json(solo, "schema", "chain"))
    assert validator.is_valid({"steps": [shell(1, needs=2)]}) and validator.is_valid([shell("a")])
    assert not validator.is_valid([shell("a.b")])


def test_a_step_for_another_machine_is_not_called_skipped(solo):
    planned = solo.plan(shell("a", runs_on="moon"))
    tick(solo)
    step, summary = solo.tick().stdout.splitlines()
    assert step.startswith("step a (shell): left for another machine -- ") and "moon" in step
    assert summary == f"chain {planned}: 1 left for another machine"
