"""Which command works a card, and what is made of its output."""

import json
import shlex

import pytest

from karr_foundation.errors import KarrError
from karr_foundation.machine import agent_output, agents, availability, workdir
from karr_foundation.machine import config as configs
from tests.support.boards import make_board, ticket
from tests.support.fleet import script
from tests.support.library import tick

ROSTER = """
agents:
  a: {command: run-a}
  b: {command: run-b}
  down: {command: run-down}
  bad: {command: run-bad, kind: robot}
"""
STREAM = "--output-format stream-json --verbose --include-partial-messages"


def load(folder, text):
    (folder / "config.yml").write_text(text)
    return configs.load(folder / "config.yml")


def chosen(folder, override=None, config="", karr="", assigned=None, warn=pytest.fail):
    loaded = load(folder, ROSTER + config)
    (folder / ".karr").write_text(karr)
    if assigned is not None:
        (folder / "assignment.yml").write_text(f"repos: {{'{folder}/.': {assigned}}}")
    try:
        return agents.choose(
            override,
            loaded,
            workdir.settings(folder),
            agents.roster(loaded),
            lambda: agents.assignment(loaded, folder.resolve(), warn),
            lambda name: "down is failing" if name == "down" else None,
        ).command
    except KarrError as error:
        return f"none: {error}"


def test_each_source_of_a_command_outranks_those_after_it(tmp_path):
    sources = [
        ("override", "flag", "flag"),
        ("config", "default_command: fleet\n", "fleet"),
        ("karr", "command: local\n", "local"),
        ("karr", "agent: a\n", "run-a"),
        ("assigned", "b", "run-b"),
        ("config", "default_agent: a\n", "run-a"),
        ("config", "claude: true\n", 'claude -p --permission-mode bypassPermissions --max-turns 30 -- "$PROMPT"'),
    ]
    for first, (_, _, command) in enumerate(sources):
        given = {place: "".join(text for p, text, _ in sources[first:] if p == place) for place, _, _ in sources}
        assert chosen(tmp_path, **given) == command


@pytest.mark.parametrize(
    ("given", "result"),
    [
        ({"assigned": "[unknown, down, bad, b]"}, "run-b"),
        ({"assigned": "[down, wait, b]"}, "none: down is failing; assignment.yml says to wait"),
        ({"assigned": "[down]", "config": "default_agent: a"}, "none: down is failing"),
        ({"assigned": "[unknown]", "config": "default_agent: a"}, "run-a"),
        ({"karr": "agent: down", "assigned": "b"}, "none: down is failing"),
        ({"karr": "command: ''", "config": "default_agent: a"}, "run-a"),
        (
            {"karr": "claude: false", "config": "claude: true"},
            "none: no agent is configured for this board here (default_agent in the config, or --command)",
        ),
        (
            {"karr": "claude_max_turns: 5", "config": "claude: 1\nclaude_bin: npx cc\nclaude_permission_mode: plan"},
            'npx cc -p --permission-mode plan --max-turns 5 -- "$PROMPT"',
        ),
    ],
)
def test_fallback_and_waiting(tmp_path, given, result):
    assert chosen(tmp_path, **given) == result


def test_a_broken_assignment_is_named_and_passed_over(tmp_path):
    warnings = []
    assert chosen(tmp_path, config="default_agent: a", assigned="{x: y}", warn=warnings.append) == "run-a"
    assert "assignment.yml:1" in warnings[0]


def test_the_files_of_a_perl_karr_operator_load_without_complaint(tmp_path):
    drain = "mode: drain\non_drained: ''\non_drained_max_runtime: 0\non_drained_max_rounds: 3\n"
    config = load(tmp_path, drain + "probe_every: 5 M\nagents: {a: {command: x}, b: {command: y, probe_every: 90}}")
    roster = agents.roster(config)
    assert (config.warnings, roster.warnings, roster.broken) == ((), (), {})
    assert [agent.probe_every for agent in roster.agents.values()] == [300, 90]
    assert (
        chosen(tmp_path, karr=drain + "drain: 0\non_idle: skip\nmax_iterations: 9\nmax_runtime: '0'\nagent: a")
        == "run-a"
    )


@pytest.mark.parametrize(
    ("definitions", "cause"),
    [
        ("x: {role: coordinator}", "config.yml:1: 'command' is missing"),
        ("x: {command: c, role: coordinater}", "'role' is 'coordinater'"),
        ("x: {command: c, role: coordinator}, y: {command: c, role: coordinator}", "not x and y"),
    ],
)
def test_a_broken_coordinator_is_named(tmp_path, definitions, cause):
    roster = agents.roster(load(tmp_path, f"agents: {{{definitions}, empty: , good: {{command: c}}}}"))
    with pytest.raises(KarrError, match=cause):
        roster.coordinator()
    assert roster.named("good").command == "c"


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({}, "--permission-mode bypassPermissions --max-turns 30"),
        (
            {"permission_mode": "plan", "max_turns": None, "allowed_tools": ["Edit", "Bash(git *)"]},
            "--permission-mode plan --allowed-tools 'Edit,Bash(git *)'",
        ),
    ],
)
def test_the_command_built_for_claude_code(solo, fp, keys, flags):
    fp.allow_unregistered(True)
    solo.configure(default_agent="cc", agents={"cc": {"kind": "claude-code", "command": "claude --model m\n", **keys}})
    make_board(solo, title="Secret title").plan(ticket())
    command = f'claude --model m -p {STREAM} {flags} -- "$PROMPT"'
    report = {"type": "result", "is_error": True, "subtype": "error_max_turns", "num_turns": 30}
    agent = fp.register(["/bin/sh", "-c", fp.any(min=1, max=1)], [json.dumps(report)], returncode=1)
    assert "stall: the agent left card 1 unchanged (it reported: max turns)" in tick(solo).text
    [call] = agent.calls
    assert call.args[2].endswith(f"; {command}")
    environment = call.kwargs["env"]
    assert (call.kwargs["cwd"], environment["KARR_REPO"]) == (solo.path, str(solo.path))
    assert (environment["KARR_ROLE"], environment["KARR_TASK"], environment["KARR_CLAIM"][:-3]) == (
        "agent",
        "1",
        "solo-",
    )
    assert "#1" in environment["PROMPT"]
    assert environment.pop("KARR_CARD_TITLE") == "Secret title"
    assert "Secret title" not in repr((call.args, environment))
    assert json.loads((solo.path / ".karr.state").read_text())["last_result"] == {"ended": "max turns", "turns": 30}


def test_claude_code_gets_the_prompt_as_one_argument_and_its_stream_is_kept_as_text(solo, tmp_path):
    lines = [{"type": "system"}, *({"type": "stream_event", "event": {"delta": {"text": t}}} for t in ("Hel", "lo"))]
    stream = shlex.join([*map(json.dumps, lines), '{"type": "result"}'])
    claude = script(
        tmp_path / "claude", f'shift $(($# - 2)); [ "$1 $2" = "-- $PROMPT" ] && echo plain && printf "%s\\n" {stream}'
    )
    solo.configure(default_agent="cc", agents={"cc": {"kind": "claude-code", "command": str(claude)}})
    make_board(solo).plan(ticket())
    tick(solo)
    assert solo.run("output", "work").stdout == "plain\nHello\n[success]\n"


@pytest.mark.parametrize(
    ("report", "code", "error"),
    [
        ({}, 0, None),
        ({"is_error": False}, 2, "exit=2"),
        ({"is_error": True, "api_error_status": 429, "subtype": "error_max_turns"}, 0, "api 429"),
        ({"is_error": True, "terminal_reason": "max_turns"}, 1, None),
        ({"is_error": True, "subtype": "error_during_execution"}, 1, "error_during_execution"),
        ({"is_error": True, "subtype": "success"}, 0, "error"),
        ({"is_error": True, "result": "No login", "errors": ["one\ntwo", 3]}, 0, "error: No login; one two"),
    ],
)
def test_what_a_report_says_about_common_errors(report, code, error):
    output = f"chatter\n{json.dumps({'type': 'result', **report})}\n\n".encode()
    assert agent_output.common_error(agent_output.report(output), code) == error
    earlier, later = b'{"type": "result", "num_turns": 1}\n', b'{"type": "system", "about": "result"}\nbye\n'
    assert agent_output.report(earlier + output + later) == {"type": "result", **report}


def test_a_bare_keyword_is_no_provider_trouble():
    for text in ("Fix the network quota page", "3 files changed, 403 insertions(+)", "Add a rate limit", "a | 503 ++"):
        assert agent_output.trouble(text.encode(), [""]) is None
    for text in ("API Error: 529", "Invalid API key", "Could not resolve host: x", "Claude usage limit reached"):
        assert agent_output.trouble(b"\xff" + text.encode(), [])


def test_an_outage_keeps_its_start_and_the_newest_twenty_are_remembered(tmp_path):
    config, agent = load(tmp_path, ""), agents.Agent("x", "x", probe_every=60)
    path = tmp_path / "agents.state"
    path.write_text("corrupt")
    assert availability.outage(config, "x", 0) is None
    for start in range(1000, 23000, 1000):
        for offset, error in ((0, "first"), (100, "second")):
            availability.record(config, agent, error, start + offset, pytest.fail)
        assert [bool(availability.outage(config, "x", start + offset)) for offset in (159, 160)] == [True, False]
        availability.record(config, agent, None, start + 200, pytest.fail)
    outages = json.loads(path.read_text())["x"]["recovered"]
    assert len(outages) == 20
    assert outages[0] == {"failing_since": 3000, "recovered_at": 3200, "seconds": 200, "error": "second"}
