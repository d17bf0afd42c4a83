"""The configs in docs/agents.md for other agents work, with scripts standing in for those programs."""

import os

import pytest
import yaml

from karr_foundation.machine.agents import Agent
from karr_foundation.views.launchers import programs_of
from tests.project.test_manual import blocks
from tests.support.fleet import BARE_PATH


@pytest.fixture
def drain_with(solo, tmp_path):
    def drain(program, script):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / program).write_text(f"#!/bin/sh\nset -e\n{script}\n")
        (tmp_path / "bin" / program).chmod(0o755)
        solo.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
        configs = [yaml.safe_load(block) for block in blocks("docs/agents.md", "yaml")]
        solo.configure(**next(config for config in configs if config["default_agent"] == program))
        solo.git("-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-m", "Start")
        solo.run("board", "init")
        solo.run("board", "add", "Greet $(false)", "--status", "todo")
        return solo.run("drain", ".", "--worktree", code=None)

    return drain


def test_codex_need_not_write_to_the_git_directory(solo, drain_with):
    drained = drain_with("codex", '[ "$1 $2 $3 $4" = "exec --sandbox workspace-write --" ]; cat > card.txt')
    assert drained.returncode == 0, drained.stdout
    assert "Greet $(false)" in solo.git("show", "karr/card-1:card.txt")


@pytest.mark.parametrize(("code", "verdict"), [(53, "stall"), (41, "common error")])
def test_only_the_turn_limit_of_gemini_counts_against_the_card(drain_with, code, verdict):
    drained = drain_with("gemini", f'case "$*" in *"--prompt=You are"*) exit {code} ;; esac; exit 2')
    assert verdict in drained.stdout + drained.stderr


def test_doctor_looks_for_codex_and_puts_its_folder_on_the_path(solo, drain_with, tmp_path):
    drain_with("codex", "cat > card.txt")
    assert f"{tmp_path / 'bin'}:" in solo.run("doctor", code=None).stdout
    solo.env["PATH"] = BARE_PATH
    assert "codex: codex is not an executable" in solo.run("doctor", code=None).stdout


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("MODE=x one --flag two", ["one"]),
        ("set -e\n# two\ncd x && one 2>&1 > log | /bin/two 'three; four' || exit 1", ["one", "/bin/two"]),
        ("if one; then exec two; fi", ["one", "two"]),
        ("one <<END\nplain words\nEND", ["one"]),
        ("PATH=/opt/bin:$PATH\none", []),
        ("mine() { one; }\nmine", []),
        ('"$AGENT" one', []),
    ],
)
def test_the_programs_of_a_command_are_found_only_where_that_is_sure(command, programs):
    assert programs_of(Agent(name="one", command=command)) == programs
