"""Builds the crontab lines and the systemd unit that start ticks on this machine."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import sys
from typing import NamedTuple

from ..execution.context import MachineContext
from ..local.files import user_name
from ..machine import child
from ..machine.agents import Agent

_CRON_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
_BEFORE_A_COMMAND = frozenset("if then else elif while until do exec time ! {".split())
_BUILT_IN = frozenset(
    "fi done for cd export set unset exit return umask ulimit read trap shift wait break continue local readonly "
    "alias getopts hash echo printf test true false pwd kill".split()
)
# After any of these, only a shell can tell which words are programs, or where it would look for them.
_TOO_CLEVER = re.compile(r"case|eval|source|command|type|which|\.|PATH=.*|<<.*|\(\).*", re.DOTALL)
_UNIT = """\
[Unit]
Description=git karr-chain worker
Wants=network-online.target
After=network-online.target

[Service]
User={user}
Environment={path}
ExecStart={command}
Restart=always
RestartSec=10
# The worker ends its own steps and records that, before systemd kills what is left.
KillMode=mixed
# If the kernel kills one step for memory, the worker and its other steps go on.
OOMPolicy=continue
SuccessExitStatus=143

[Install]
WantedBy=multi-user.target
"""


class Launchers(NamedTuple):
    """Each launcher sets PATH and uses absolute paths, since cron and systemd lack our PATH and working directory."""

    tick_crontab: str
    worker_crontab: str
    systemd_unit: str

    @classmethod
    def of(cls, machine: MachineContext) -> "Launchers":
        path = _search_path(machine)
        program = [str(child.program())] if child.program() else [sys.executable, "-m", "karr_foundation"]
        config = ["--config", str(machine.config.path)] if machine.config.exists else []
        options = ["--hub", str(machine.hub.directory), *config]
        tick, worker = (
            f"* * * * * PATH={shlex.quote(path)} {shlex.join([*program, command, '--quiet', *options])}"
            for command in ("chain", "work")
        )
        words = [
            _for_systemd(program[0]),
            *(_for_systemd(w).replace("$", "$$") for w in [*program[1:], "work", *options]),
        ]
        unit = _UNIT.format(user=user_name(os.geteuid()), path=_for_systemd(f"PATH={path}"), command=" ".join(words))
        return cls(tick.replace("%", r"\%"), worker.replace("%", r"\%"), unit)


def programs_of(agent: Agent) -> list[str]:
    """Return the programs that an agent's command starts, as far as that is plain to see."""
    script = re.sub(r"(?m)^\s*#.*$", "", agent.command.replace("\\\n", " "))
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    programs: list[str] = []
    starts_command = True
    with contextlib.suppress(ValueError):
        for word in lexer:
            if _TOO_CLEVER.fullmatch(word) and (starts_command or not word.isalpha() and word != "."):
                programs = programs[:-1] if word.startswith("()") else programs
                break
            if word and not word.strip(";&|()<>\n"):
                starts_command = word[-1] in ";|(\n" or word in ("&", "&&")
            elif starts_command and not (word in _BEFORE_A_COMMAND or "=" in word):
                path, starts_command = os.path.expanduser(word), False
                programs += [path] if re.fullmatch(r"/[\w./ -]+|[^\W\d][\w.-]*", path) and path not in _BUILT_IN else []
    return list(dict.fromkeys(programs))


def _search_path(machine: MachineContext) -> str:
    path = os.pathsep.join(part for part in os.get_exec_path() if part != os.environ.get("GIT_EXEC_PATH"))
    programs = ["git", "ssh", "bash", "claude", *itertools.chain(*map(programs_of, machine.agents.agents.values()))]
    found = (shutil.which(program, path=path) for program in programs if "/" not in program)
    return os.pathsep.join(dict.fromkeys([*(os.path.dirname(file) for file in found if file), *_CRON_PATH]))


def _for_systemd(word: str) -> str:
    """Quote one word of a unit file, in which % starts a specifier."""
    if re.fullmatch(r"[\w/.:=-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("\n", "\\n").replace("%", "%%") + '"'
