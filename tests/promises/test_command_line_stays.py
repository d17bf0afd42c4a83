"""Scripts written for a release keep working: its command lines, exit codes and JSON are all still there."""

import json
import re
import shlex
import sys

import pytest

from tests.promises.schema_keys import allowed_keys
from tests.promises.sessions import commands_without_json, json_lines, play
from tests.support.compatibility import losses, run_program
from tests.support.fleet import Fleet, shell

USAGE_ERROR = 2
# Any other flag, or argument of a command, is given as "1".
SAMPLE_VALUES = {
    **{"--format": "dot", "--policy": "block", "--needs": "a#1", "--add": "a#1", "--param": "A=1", "-p": "A=1"},
    **{"--listen": "127.0.0.1", "--port": "0", "schema": "chain", "completion": "bash"},
}
USED_ALONE = {"--accept-remote"}  # It cannot go with --restore.

# Each line has the exit code that 0.1 gives. The lines build on each other.
SESSION = """
4 status --check --json
0 plan main.json --dry-run --json
1 plan invalid.json --json
0 plan --input=main.json --json
0 --json --dry-run tick
0 --jobs 1 --json chain --for=600 --force
0 log --json
0 runs --all --json
0 --json list --no-sync
3 status --check --all --json
3 wait --timeout 0 --json
0 show build --json
0 --json show -- broken
0 output build --attempt=1 -f --json
0 graph --json
0 --format mermaid graph
0 questions --json
1 answer 1 maybe --json
0 answer 1 yes --note --help --json
0 pause --json
0 status --json
0 resume --json
0 cancel elsewhere --json
0 retry broken --downstream elsewhere --json
0 skip broken elsewhere outdated --json
0 tick --json -q
0 status --max-age=3600 --json
0 wait --json
0 --wait 3600 ask '-1 or -2?' --options=-1,-2 --policy use_default --default -2 --context '--- a/file' --json
0 answer 2 -1 --note=--force --json
0 ask --json --context status -- --version
0 answer --json 3 -- --force
0 ask '- a list item' --context=a=b --json
0 --note answer answer 4 - --json
0 questions --all --json
0 withdraw '#4' --json
1 withdraw 4 --json
0 --name status --wait run small.json --json
0 --name status status --json
4 run waiting.json --name=waiting --json
0 plan late.json --json
3 wait --name late --json
0 chain --name late --json
0 list --json
0 board init --name Work --json
0 board add 'First card' --status todo --priority high --tags=a,b --body '- one' --json
0 board --json add -- --second
0 board needs 2 --add 'other#7' --json
0 --json board needs
0 board move k1 in-progress --claim me --json
1 board move 1 done --claim somebody-else --json
0 board note 1 '-> a remark' --claim me --json
0 board block 1 '-5 degrees' --claim=me --json
0 board show '#1' --json
0 --claim me board unblock 1 --json
0 board handoff 1 --claim me --note -x --release --json
0 board note 2 -t Later
0 board list --all --json
0 board disable --reason --audit --json
0 board enable --json
0 board add 'For an agent' --status todo --json
0 run ticket.json --name cards --command 'git karr-chain board move 3 done' --json
0 run connect.json --name connect
0 board sync --json
0 sync --json
0 doctor --json
0 prune --keep-runs 1 --keep-days=0 --json
0 clear --json
1 show build --json
0 --version
0 help board move
0 board -h
2 board
2 stauts
2 show
2 pause now
2 status --name
2 chain --jobs 0
2 status --hub ''
"""
CHAINS = {
    "main": [
        shell("build", 'echo hello; echo v=1 >>"$KARR_OUTPUT"; git karr-chain status --json >../running.json'),
        shell("ask", "git karr-chain ask Ship? --options yes,no --step approve", needs="build", share_output=True),
        {"id": "approve", "kind": "question", "needs": "ask", "expect": "yes"},
        shell("broken", "exit 7", env={"A": "b"}, timeout=60),
        shell("elsewhere", runs_on="moon"),
        shell("outdated", repo=".", precheck="board_actionable == yes"),
        shell("ship", needs=["approve", "broken"]),
    ],
    "invalid": [{"id": "x", "kind": "shell"}],
    # The remote comes late, because a fetch for every line would double the session's cost.
    "connect": [shell("connect", "git init -q --bare ../remote.git && git remote add origin ../remote.git")],
    "small": [shell("only")],
    "waiting": [shell("elsewhere", runs_on="moon")],
    "late": {"name": "late", "deadline": 1, "steps": [shell("elsewhere", runs_on="moon")]},
    "ticket": [{"id": "work", "kind": "ticket", "repo": ".", "ticket": 3}],
}


@pytest.fixture(scope="module")
def old_usage(release):
    return run_program(release.python, "list_commands.py")


def spellings(name, command):
    """Command lines that, between them, use every argument and flag of a command in every position."""

    def with_values(flags):
        return [[flag, SAMPLE_VALUES.get(flag, "1")] if command["flags"][flag] else [flag] for flag in flags]

    words = name.split()
    required = [SAMPLE_VALUES.get(name, "1") for word in command["arguments"] if not word.startswith("[")]
    optional = ["1" for word in command["arguments"] if word.startswith("[") or word.endswith("...")]
    if name == "board needs":  # Its --add needs the card.
        required, optional = optional, []
    if name == "exec":  # It must say where to run.
        words += ["--on", "1"]
    flags = [flag for flag in command["flags"] if flag not in ("--help", "-h", *USED_ALONE, *words)]
    long = with_values(flag for flag in flags if flag.startswith("--"))
    short = with_values(flag for flag in flags if not flag.startswith("--"))
    yield from ([*words, flag] for flag in USED_ALONE if flag in command["flags"])
    if name != "exec":  # All that follows its first argument belongs to the command that it runs.
        yield [*words, *required, *sum(long, [])]
    yield [*sum(long, []), *words, *required]
    yield [*words, *map("=".join, long), *required]
    yield [*words, *sum(short, []), "--", *required, *optional]


def test_every_command_alias_and_flag_is_still_accepted(old_usage):
    commands = old_usage["commands"]
    commands = commands | {alias: commands[name] for alias, name in old_usage["aliases"].items()}
    lines = [line for name, command in commands.items() for line in spellings(name, command)]
    helps = [[*name.split(), flag] for name in commands for flag in ("-h", "--help")]
    # There is no repository here, so a line that is understood soon ends with 1.
    control, *results = run_program(sys.executable, "run_lines.py", [["status", "--no-such-flag"], *lines, *helps])
    assert control["code"] == USAGE_ERROR
    refused = {
        shlex.join(line): result["stderr"]
        for line, result in zip(lines + helps, results, strict=True)
        if result["code"] not in ((0,) if line in helps else (0, 1)) or "Traceback" in result["stderr"]
    }
    assert refused == {}


def test_every_schema_still_describes_its_keys(release, old_usage):
    def schemas(python, names):
        results = run_program(python, "run_lines.py", [["schema", name, "--json"] for name in names])
        assert [result["code"] for result in results] == [0] * len(names)
        return {name: json.loads(result["stdout"]) for name, result in zip(names, results, strict=True)}

    old = allowed_keys(schemas(release.python, old_usage["schemas"]), every_definition=False)
    assert {"chain.steps[].when=always", "step.claim.token", "config.agents.*.max_turns"} <= old
    current = schemas(sys.executable, old_usage["schemas"])
    while unread := set(re.findall(r'"\$ref": "(\w+)\.json', json.dumps(current))) - current.keys():
        current |= schemas(sys.executable, sorted(unread))  # Keys may have moved into a newer schema.
    assert old - allowed_keys(current, every_definition=True) == set()


def json_of_the_session(root, release=None):
    """Play the session in a new repository, under a release or the current code. Returns all JSON that came of it."""
    root.mkdir()
    machine = Fleet(root).solo()
    machine.configure(notify="cat >>../notified")
    for name, chain in CHAINS.items():
        (machine.path / f"{name}.json").write_text(json.dumps(chain))
    documents = play(release.on(machine) if release else machine, SESSION)
    documents["status while a step runs"] = json.loads((root / "running.json").read_text())
    documents["notify"] = json_lines(root / "notified")
    return documents


def test_one_session_gives_the_same_exit_codes_and_all_of_the_same_json(released, released_0_2, tmp_path):
    """The session is that of 0.1. It is also played under 0.2, which added keys to the JSON of these commands."""
    old = {each.version: json_of_the_session(tmp_path / each.version, each) for each in (released, released_0_2)}

    # The session is worth only as much as it covers.
    assert commands_without_json(run_program(released.python, "list_commands.py")["commands"], SESSION) == ["schema"]
    events = {event["event"] for event in old["0.1"]["notify"]}
    assert events == {"step_failed", "step_stale", "question_waiting", "chain_overdue", "chain_done"}

    new = json_of_the_session(tmp_path / "new")
    assert [loss for version, documents in old.items() for loss in losses(documents, new, version)] == []


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"steps": [{"state": "new"}, {"state": "done", "seconds": 2.5, "more": 1}]}, []),
        ({"steps": [{"state": "done"}]}, [".steps[0].seconds is gone"]),
        ({"steps": [{"state": "done", "seconds": True}]}, [".steps[0].seconds: number became boolean"]),
        ({"steps": [{"state": "ok", "seconds": 1}]}, [".steps[0].state: 'done' became 'ok'"]),
        ({"steps": []}, [".steps[0] is gone"]),
        ({"steps": None}, [".steps: array became null"]),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(new, expected):
    assert losses({"steps": [{"state": "done", "seconds": 1}]}, new) == expected
