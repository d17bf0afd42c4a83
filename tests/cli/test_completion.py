"""What completion offers, and its wiring into real shells."""

import fcntl
import os
import pty
import re
import select
import shutil
import subprocess
import termios
from pathlib import Path

import pytest

from karr_foundation.cli import main, usage
from karr_foundation.cli.terminal import Terminal
from tests.support.command_line import call, call_json
from tests.support.fleet import PATIENCE, shell

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")


def fill(machine):
    machine.plan(shell("build"), shell("bundle"), shell("ship"))
    document = machine.fleet.root / "document.yml"
    document.write_text("{name: nightly, steps: [{id: dump, command: 'true'}]}")
    call(machine, "job", "add", document)
    call(machine, "job", "start", "nightly")
    call(machine, "job", "start", "nightly", "--queue")
    call(machine, "ask", "Ship it?", "--options", "yes,no")
    return machine


def offers(machine, line):
    return call(machine, "--complete", *line.split(" ")).stdout.split()


def test_commands_flags_and_choices_come_from_the_usage_table(solo):
    assert offers(solo, "") == list(dict.fromkeys(name.split()[0] for name in usage.COMMANDS))
    expected = {
        "re": ["report", "reject", "retry", "resume"],
        "job s": ["sync", "show", "start"],
        "help job s": ["sync", "show", "start"],
        "--hub somewhere stat": ["status"],
        "retry --d": ["--downstream"],
        "tick --dr": ["--dry-run"],
        "graph --format ": ["text", "dot", "mermaid"],
        "graph --format=m": ["mermaid"],
        "completion ": ["bash", "zsh"],
        "schema cha": ["chain"],
    }
    assert {line: offers(solo, line) for line in expected} == expected


def test_names_come_from_the_clone(solo):
    fill(solo)
    expected = {
        "show b": ["build", "bundle"],
        "retry build ": ["bundle", "ship"],
        "ask --step s": ["ship"],
        "status --name ": ["nightly"],
        "status --name=n": ["nightly"],
        "show --name nightly ": ["dump"],
        "--name='nightly' show ": ["dump"],
        "job start -p A=b ": ["nightly"],
        "job unqueue nightly ": ["1"],
        "answer ": ["1"],
        "answer 1 ": ["yes", "no"],
        "machine pause ": [],
        "pool free ": [],
    }
    assert {line: offers(solo, line) for line in expected} == expected


def test_a_past_chain_offers_its_own_steps(solo):
    old = solo.plan(shell("old"))
    call(solo, "skip", "old")
    solo.plan(shell("new"))
    assert old in offers(solo, "show --chain ")
    assert offers(solo, f"show --chain {old} ") == ["old"]


def test_nothing_is_offered_where_no_name_fits(solo):
    fill(solo)
    lines = ["plan ", "--hub ", "show --config ", "show build ", "exec -- -", "exec ls --", "board show ", "what "]
    assert {line: offers(solo, line) for line in lines} == {line: [] for line in lines}


def test_it_never_fetches(a, b):
    a.plan(shell("build"))
    assert offers(b, "show ") == []
    assert b.refs("refs/") == {}
    call(b, "sync")
    assert offers(b, "show ") == ["build"]


@pytest.mark.parametrize("words", [["show", ""], ["show", "--hub", "nowhere", ""], ["-C", "nowhere", "show", "'"]])
def test_it_prints_nothing_outside_a_hub(words, capfd):
    assert main.run(["--complete", *words], Terminal()) == 0
    assert capfd.readouterr() == ("", "")


def test_the_script_is_printed_for_known_shells_only(solo):
    assert call_json(solo, "completion", "zsh")["script"].strip() == call(solo, "completion", "zsh").stdout.strip()
    assert "bash, zsh" in call(solo, "completion", "fish", code=2).stderr


SHELLS = {
    "bash": (
        ["--norc", "--noprofile"],
        f'source {BASH_COMPLETION}; eval "$(git karr-chain completion bash)"\n'
        """bind -x '"\\C-t": echo "<<$READLINE_LINE>>"; READLINE_LINE='\n""",
    ),
    "zsh": (
        ["-f"],
        "autoload -U compinit; compinit -u -D; zstyle ':completion:*:*:git:*' user-commands mine:mine\n"
        'eval "$(git karr-chain completion zsh)"\n'
        """tell() { print -r -- "<<$BUFFER>>"; BUFFER= }; zle -N tell; bindkey -e; bindkey ^T tell\n""",
    ),
}
# Each is what is typed, with a | where the tab key is pressed, and then what the shell adds.
TYPED = [
    "git karr-c|hain ",
    "git karr-chain stat|us ",
    "git karr-chain job sta|rt ",
    "git karr-chain retry --down|stream ",
    "git karr-chain job start |nightly ",
    "git karr-chain status --name |nightly ",
    "git karr-chain status --name=|nightly ",
    "git karr-chain show --name=nightly |dump ",
    "git karr-chain plan --input=fol|der/",
    "git karr-chain plan fol|der/",
    "git -C '../other hub' karr-chain show |far ",
    "git -C ../other\\ hub karr-chain show |far ",
    "git-karr-chain stat|us ",
    "git-karr-chain status --name=|nightly ",
    "git-karr-chain status --name=ni|ghtly ",
    "git-karr-chain show --name=nightly |dump ",
    "git-karr-chain show --hub ~/../other\\ hub |far ",
    "git-karr-chain plan --input=rel|ease.yml ",
    "karr-foundation show sh|ip ",
]


@pytest.mark.parametrize("name", SHELLS)
def test_the_tab_key_in_a_real_shell(name, fleet, solo):
    if not shutil.which(name) or (name == "bash" and not BASH_COMPLETION.exists()):
        pytest.skip(f"{name} or its completion system is not installed")
    fill(solo)
    fleet.solo("other hub").plan(shell("far"))
    (solo.path / "release.yml").touch()
    (solo.path / "folder").mkdir()
    options, setup = SHELLS[name]
    (fleet.root / "setup").write_text(setup + "PS1='ready: '\n")
    master, slave = pty.openpty()
    process = subprocess.Popen(
        [name, *options, "-i"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        cwd=solo.path,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(slave)

    def press(keys, until):
        os.write(master, keys.encode())
        seen = b""
        while not (found := re.search(until, seen, re.DOTALL)):
            assert select.select([master], [], [], PATIENCE)[0], seen
            seen += os.read(master, 65536)
        return found[1].decode()

    try:
        press("source ../setup\n", rb"(ready: )")
        for line in TYPED + (["git min|e "] if name == "zsh" else []):  # The user's own commands are kept.
            assert press(line.partition("|")[0] + "\t\x14", rb"<<(.*?)>>") == line.replace("|", "")
    finally:
        process.kill()
        process.wait()
        os.close(master)
