"""Shell completion. The scripts only pass the typed words back to us, and we answer from the table of commands."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..documents.schema import NAMES
from ..errors import KarrError
from . import arguments, usage
from .arguments import UsageError
from .terminal import Terminal

if TYPE_CHECKING:
    from ..hub.hub import Hub
    from .context import Context

_PLAIN = re.compile(r"[\w.@+-]+")  # Only such names are offered, so that the shell never has to quote one.
_BASH = """\
_karr_chain_offer() {
    local IFS=$'\\n'
    COMPREPLY=($(git-karr-chain --complete "$@" 2>/dev/null))
}
# Bash cuts words at = and :, so they are joined again.
_karr_chain() {
    local typed=() word last= i
    for ((i = 1; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        [[ $i == "$COMP_CWORD" && $word != [=:] ]] && word=$2
        if [[ $i -gt 1 && ($word == [=:] || $last == [=:]) ]]; then
            typed[${#typed[@]}-1]+=$word
        else
            typed+=("$word")
        fi
        last=$word
    done
    _karr_chain_offer "${typed[@]}"
}
# Git's own completion calls this for `git karr-chain`. It has read the line, and adds no space by itself.
_git_karr_chain() {
    local first=$((${__git_cmd_idx:-1} + 1))
    _karr_chain_offer "${__git_C_args[@]}" "${words[@]:first:cword-first}" "$cur"
    COMPREPLY=("${COMPREPLY[@]/%/ }")
}
complete -o default -F _karr_chain git-karr-chain karr-foundation
"""
_ZSH = """\
# Zsh's completion of git calls a function of this name for `git karr-chain`.
_git-karr-chain() {
    local -a offers place
    [[ -n ${opt_args[-C]-} ]] && place=(-C "${opt_args[-C]//\\\\\\\\/\\\\}")
    offers=(${(f)"$(git-karr-chain --complete $place "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    compset -P 1 '--*='
    if (( $#offers )); then compadd -a offers; else _files; fi
}
compdef _git-karr-chain git-karr-chain karr-foundation
() {
    local -a known
    zstyle -g known ':completion:*:*:git:*' user-commands
    zstyle ':completion:*:*:git:*' user-commands ${known:#karr-chain:*} 'karr-chain:run a graph of jobs across machines'
}
"""
_SCRIPTS = {"bash": _BASH, "zsh": _ZSH}
_CHOICES = {
    "--format": ("text", "dot", "mermaid"),
    "--policy": ("block", "use_default", "escalate_to_ai"),
    "schema": NAMES,
    "completion": tuple(_SCRIPTS),
}
_FROM_THE_HUB = ("STEP", "NAME", "ID", "ANSWER", "--step", "--name", "--chain", "--on")


def completion(context: "Context") -> int:
    if context["SHELL"] not in _SCRIPTS:
        raise UsageError(f"the shells are: {', '.join(_SCRIPTS)}", context.command)
    script = _SCRIPTS[context["SHELL"]]
    if context.json:
        return context.result({"script": script})
    context.terminal.block(script)
    return 0


def offer(words: Sequence[str], terminal: Terminal) -> int:
    """Print the completions of the last word, one on each line. Nothing is fetched, and no failure is shown.

    The words are as they were typed, with their quotes. Git's `-C DIR` may come first. For `--flag=`, only values are
    printed.
    """
    *before, typed = [_as_meant(part) for word in words or [""] for part in _flag_and_value(word)]
    with contextlib.suppress(KarrError, OSError):
        while len(before) > 1 and before[0] == "-C":
            os.chdir(before[1] or ".")
            del before[:2]
        for word in dict.fromkeys(_candidates(before, typed)):
            if word.startswith(typed) and _PLAIN.fullmatch(word):
                terminal.line(word)
    return 0


def _flag_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _as_meant(word: str) -> str:
    """Take off a word's quotes, and expand its ~ and variables. No command in it is run."""
    with contextlib.suppress(ValueError):
        word = " ".join(shlex.split(word))
    return os.path.expandvars(os.path.expanduser(word))


class _Line(NamedTuple):
    """The parsed words before the word that is being completed."""

    command: str
    values: dict[str, str]
    positionals: list[str]
    open_flag: str | None
    """The flag whose value comes next."""

    @classmethod
    def of(cls, command: str, rest: Sequence[str], flags: dict[str, bool]) -> "_Line":
        values: dict[str, str] = {}
        positionals: list[str] = []
        open_flag = None
        for word in rest:
            if open_flag:
                values[open_flag], open_flag = word, None
            elif flags.get(word):
                open_flag = word
            elif not word.startswith("-"):
                positionals.append(word)
        return cls(command, values, positionals, open_flag)

    @property
    def wanted(self) -> str:
        """The flag, or the argument as the usage text names it, that the next word is for."""
        names = usage.COMMANDS[self.command].arguments.split()
        if self.open_flag:
            return self.open_flag
        if names and names[-1].endswith("..."):
            return names[-1].removesuffix("...")
        return names[len(self.positionals)].strip("[]") if len(self.positionals) < len(names) else ""


def _candidates(before: Sequence[str], typed: str) -> Iterable[str]:
    command, rest = arguments.find_command(before)
    if command == "help":
        command = arguments.find_command(rest)[0]
        return _next_words(command)
    if command not in usage.COMMANDS:
        return () if rest and rest[-1] in ("--hub", "--config") else _next_words(command)
    flags = usage.flags(command)
    line = _Line.of(command, rest, flags)
    if "--" in rest or (command == "exec" and line.positionals):
        return ()
    if typed.startswith("-") and not line.open_flag:
        return (flag for flag in flags if flag.startswith("--"))
    if choices := _CHOICES.get(line.wanted) or (line.wanted and not line.open_flag and _CHOICES.get(command)):
        return choices
    family = command.split()[0]
    if family == "board" or line.wanted not in _FROM_THE_HUB:
        return ()
    with contextlib.closing(_open_hub(line.values)) as hub:
        return [name for name in _names(hub, line, family) if line.wanted != "STEP" or name not in line.positionals]


def _next_words(start: str) -> list[str]:
    """Return the words that may follow the start of a command's name."""
    prefix = f"{start} ".lstrip()
    return [name.removeprefix(prefix).split()[0] for name in usage.COMMANDS if name.startswith(prefix)]


def _names(hub: "Hub", line: _Line, family: str) -> Iterable[str]:
    """Return the names in this clone that fit a flag's value, or a command's argument."""
    from ..views import history

    name = line.values.get("--name", "")
    match line.wanted, family:
        case "STEP" | "--step", _:
            past = line.values.get("--chain")
            chain = history.find(hub, past, line.values.get("--name")) if past else hub.chain(name)
            return sorted(chain.steps)
        case "--name", _:
            return sorted({*hub.names(), *hub.history.tips(), *(job.name for job in hub.jobs.all())})
        case "--chain", _:
            return [str(row.header.id) for row in history.of_name(hub, name)]
        case "--on", "exec":
            return sorted({label for record in hub.machines.all() for label in record.labels})
        case "--on", _:
            return [record.name for record in hub.machines.all() if record.own_jobs]
        case "ID", "job":
            return [str(start.number) for start in hub.jobs.existing(line.positionals[0]).queue.waiting]
        case "ID", _:
            return [str(q.id) for q in hub.mailbox.waiting()]
        case "ANSWER", _:
            return [option for q in hub.mailbox.all() if str(q.id) == line.positionals[0] for option in q.ask.options]
        case _, "pool":
            return hub.pools.all()
        case _, "job":
            return [job.name for job in hub.jobs.all()]
        case _:
            return [record.name for record in hub.machines.all()]


def _open_hub(given: dict[str, str]) -> "Hub":
    from ..execution.context import find_hub  # Commands and flags need not wait for these imports.
    from ..hub.hub import Hub
    from ..machine import config

    hub = Hub(find_hub(given.get("--hub"), config.load(given.get("--config"))), lambda warning: None)
    hub.reload()
    return hub
