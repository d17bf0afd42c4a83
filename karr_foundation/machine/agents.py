"""Named agents, and which command works a board on this machine."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..documents import checking, reader
from ..errors import InvalidDocument, KarrError, Warn
from .config import Config, unknown_keys

_DEFINITION = "config#/$defs/agent"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Agent(NamedTuple):
    command: str
    name: str | None = None
    """None for a literal command, which has no availability and no limit of its own."""
    kind: str = "shell"
    probe_every: int = 600
    concurrent: int | None = None
    description: str = ""


class Roster(NamedTuple):
    agents: Mapping[str, Agent]
    broken: Mapping[str, str]
    coordinators: tuple[str, ...]
    warnings: tuple[str, ...]

    def named(self, name: str) -> Agent:
        if name in self.broken:
            raise KarrError(f"the agent {name} is broken: {self.broken[name]}")
        if name not in self.agents:
            raise KarrError(f"no agent {checking.shown(name)} is defined here{checking.suggestion(name, self.agents)}")
        return self.agents[name]

    def coordinator(self) -> Agent | None:
        if len(self.coordinators) > 1:
            raise KarrError(f"only one agent may be the coordinator, not {' and '.join(self.coordinators)}")
        return self.named(self.coordinators[0]) if self.coordinators else None


class Unavailable(KarrError):
    """No agent may run now, although nothing is misconfigured."""


def roster(config: Config) -> Roster:
    agents, broken, warnings = {}, {}, []
    given = (config.document.value or {}).get("agents") or {}
    for name, raw in given.items():
        try:
            fields = checking.checked(config.document, _DEFINITION, ("agents", name))
        except InvalidDocument as error:
            broken[name] = "; ".join(error.problems)
            continue
        warnings += unknown_keys(config.document, ("agents", name), _DEFINITION)
        if "max_turns" in raw:
            fields.setdefault("max_turns", 0)
        agents[name] = Agent(
            _claude_code(fields) if fields.get("kind") == "claude-code" else fields["command"],
            name,
            fields.get("kind", "shell"),
            _seconds(fields.get("probe_every") or config.get("probe_every", "600")),
            fields.get("concurrent"),
            fields.get("description", ""),
        )
    roles = {name: raw["role"] for name, raw in given.items() if isinstance(raw, dict) and raw.get("role")}
    # A misspelled role must be named as broken, not pass for having no coordinator.
    coordinators = [name for name, role in roles.items() if role == "coordinator"] or list(roles)[:1]
    return Roster(agents, broken, tuple(coordinators), tuple(warnings))


def assignment_path(config: Config) -> Path:
    return config.path.with_name("assignment.yml")


def assignment(config: Config, directory: Path, warn: Warn) -> list[str]:
    """The agents that assignment.yml lists for a repository, best first."""
    path = assignment_path(config)
    if not path.exists():
        return []
    try:
        repos = checking.checked(reader.read_file(path), "assignment")["repos"]
    except InvalidDocument as error:
        warn(f"ignoring the assignment: {'; '.join(error.problems)}")
        return []
    return next(
        (names for repo, names in repos.items() if os.path.realpath(config.resolve(repo)) == str(directory)), []
    )


def choose(
    override: str | None,
    config: Config,
    settings: Mapping[str, Any],
    agents: Roster,
    assigned: Callable[[], Sequence[str]],
    outage: Callable[[str], str | None],
) -> Agent:
    """The first source that gives a command. `settings` is the repository's .karr file."""

    def available(name: str) -> Agent:
        agent = agents.named(name)
        if why := outage(name):
            raise Unavailable(why)
        return agent

    if literal := override or config.get("default_command") or settings.get("command"):
        return Agent(literal)
    if settings.get("agent"):
        return available(settings["agent"])
    passed_over: list[KarrError] = []
    for name in assigned():
        if name.upper() == "WAIT":
            raise Unavailable("; ".join([*map(str, passed_over), "assignment.yml says to wait"]))
        if name in agents.agents or name in agents.broken:
            try:
                return available(name)
            except KarrError as error:
                passed_over.append(error)
    if passed_over:
        raise passed_over[0]
    if config.get("default_agent"):
        return available(config.get("default_agent"))
    both = {**config.values, **settings}
    if not both.get("claude"):
        raise Unavailable("no agent is configured for this board here (default_agent in the config, or --command)")
    mode, turns = both.get("claude_permission_mode", "bypassPermissions"), both.get("claude_max_turns", 30)
    return Agent(f'{both.get("claude_bin", "claude")} -p "$PROMPT" --permission-mode {mode} --max-turns {turns}')


def _claude_code(fields: Mapping[str, Any]) -> str:
    flags = ["--output-format", "stream-json", "--verbose", "--include-partial-messages"]
    flags += ["--permission-mode", fields.get("permission_mode", "bypassPermissions")]
    if turns := fields.get("max_turns", 30):
        flags += ["--max-turns", str(turns)]
    if tools := ",".join(fields.get("allowed_tools", ())):
        flags += ["--allowed-tools", tools]
    return f'{fields["command"].rstrip()} -p "$PROMPT" {shlex.join(flags)}'


def _seconds(duration: str) -> int:
    number, unit = re.findall(r"([0-9]+)\s*(\w?)", duration)[0]
    return int(number) * _UNITS[unit.lower()]
