"""The guide to a night runs as it is written, with scripts in place of `claude` and `gh`."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.project.test_manual import blocks
from tests.support.fleet import PATIENCE, Machine, Repository, script
from tests.support.night import GOOD

CONFIG, SETTINGS, NIGHTLY, PULLS, REVIEWED, STRONGER = blocks("docs/night.md", "yaml")


@pytest.fixture
def webapp(fleet, monkeypatch):
    """The guide's project, hub and config, with the stand-ins first on PATH."""
    home = Path.home()
    (home / "src").mkdir()
    Repository(home).git("init", "-q", "fleet")
    Repository(home / "src").git("clone", "-q", fleet.remote.path, "webapp")
    webapp = Machine(fleet, home / "src/webapp")
    (home / ".config/karr-foundation").mkdir(parents=True)
    (home / ".config/karr-foundation/config.yml").write_text(CONFIG)
    (webapp.path / ".karr").write_text(SETTINGS)
    webapp.git("add", ".karr")
    webapp.git("commit", "-qm", "Start")
    webapp.git("push", "-q", "origin", "main")
    (webapp.path / ".env").write_text("secret")
    (webapp.path / "todo.md").write_text(blocks("docs/night.md", "markdown")[0])
    monkeypatch.setenv("PATH", str(fleet.root / "bin"), prepend=os.pathsep)
    script(fleet.root / "bin/make", "grep -q secret .env")
    script(fleet.root / "bin/claude", GOOD)
    return webapp


def with_one_card(webapp):
    webapp.run("board", "init")
    webapp.run("board", "add", "Fix $(it)", "--status", "todo")
    return webapp


def test_from_a_list_to_merged_work(fleet, webapp):
    subprocess.run(
        ["sh", "-ec", "".join(blocks("docs/night.md", "sh"))], cwd=webapp.path, check=True, timeout=3 * PATIENCE
    )
    assert fleet.remote.git("ls-tree", "--name-only", "main").split() == [".karr", "card1", "card2"]
    assert [card["status"] for card in webapp.json("board", "list", "--all")] == ["done", "done", "todo", "backlog"]
    webapp.run("job", "add", "-", stdin=NIGHTLY)
    webapp.run("job", "start", "night")
    webapp.tick()
    assert fleet.remote.git("show", "karr/card-3:card3") == "3\n3\n"


def test_a_pull_request_is_opened_once(fleet, webapp):
    opened = fleet.root / "opened"
    script(fleet.root / "bin/gh", f'if [ "$2" = list ]; then cat {opened} || :; else echo "$*" >> {opened}; fi')
    with_one_card(webapp).run("run", "-", stdin=PULLS)
    webapp.run("send-back", 1, "More")
    webapp.run("run", "-", stdin=PULLS)
    assert opened.read_text() == "pr create --head karr/card-1 --title Fix $(it) --body Card 1\n"


def test_a_second_agent_is_the_check(fleet, webapp):
    reviewer = '[ "$(grep -c "^+1")" = 2 ] && echo APPROVED || echo "Say it twice"'
    coder = f'printf %s "$PROMPT" > {fleet.root}/prompt; {GOOD}'
    script(fleet.root / "bin/claude", f'if [ "$KARR_ROLE" = agent ]; then {coder}; else {reviewer}; fi')
    with_one_card(webapp).run("run", "-", stdin=REVIEWED)
    assert "| Say it twice" in (fleet.root / "prompt").read_text()


def test_the_second_run_gets_a_stronger_model(fleet, webapp):
    webapp.configure(**yaml.safe_load(CONFIG) | yaml.safe_load(STRONGER))
    script(fleet.root / "bin/claude", f'echo "$2" >> {fleet.trace}; {GOOD}')
    with_one_card(webapp).run("drain", "webapp", "--worktree", "--verify", "[ $(wc -l < card1) = 2 ]")
    assert fleet.ran() == ["sonnet", "opus"]
