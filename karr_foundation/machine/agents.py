"""Reads the agents that the config defines, and chooses the one that works on a board."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..documents import checking, durations, reader
from ..errors import InvalidDocument, KarrError, Warn
from .config import Config, unknown_keys

_BYPASS = "bypassPermissions"
_AGENT_SCHEMA = "config#/$defs/agent"


class Agent(NamedTuple):
    """A command that works on cards or replans chains, with its limits on this machine."""

    command: str
    name: str | None = None
    """The name in the config, or None for a literal command, whose failures and runs are not counted."""
    kind: str = "shell"
    probe_every: int = 600
    """The seconds for which the agent rests after a failure."""
    concurrent: int | None = None
    """How many runs of the agent this machine allows at once, or None for no limit."""
    description: str = ""
    bypasses: bool = False
    """Whether it is Claude Code with its permission checks off, which refuses to start as root."""

    @property
    def streams_json(self) -> bool:
        """Whether its output is Claude Code's stream of JSON lines."""
        return self.kind == "claude-code"


class Roster(NamedTuple):
    """All agents in the config. Ticket steps, the coordinator and `doctor` look them up here."""

    agents: Mapping[str, Agent]
    broken: Mapping[str, str]
    """What is wrong with each agent whose definition is invalid, by name."""
    coordinators: tuple[str, ...]
    """The names of the agents that ask to be the coordinator. More than one is an error."""
    warnings: tuple[str, ...]

    def named(self, name: str) -> Agent:
        """Return the agent with this name, or raise KarrError if it is undefined or broken."""
        if name in self.broken:
            raise KarrError(f"the agent {name} is broken: {self.broken[name]}")
        if name not in self.agents:
            raise KarrError(f"no agent {checking.shown(name)} is defined here{checking.suggestion(name, self.agents)}")
        return self.agents[name]

    def coordinator(self) -> Agent | None:
        """Return the agent that replans chains, or None if no agent has that role."""
        if len(self.coordinators) > 1:
            raise KarrError(f"only one agent may be the coordinator, not {' and '.join(self.coordinators)}")
        return self.named(self.coordinators[0]) if self.coordinators else None


class Unavailable(KarrError):
    """No agent may run now, although nothing is misconfigured."""


def roster(config: Config) -> Roster:
    """Read the config's agents. An invalid definition is listed as broken, and leaves the others usable."""
    agents, broken, warnings = {}, {}, []
    given = (config.document.value or {}).get("agents") or {}
    for name, raw in given.items():
        try:
            fields = checking.checked(config.document, _AGENT_SCHEMA, ("agents", name))
        except InvalidDocument as error:
            broken[name] = "; ".join(error.problems)
            continue
        warnings += unknown_keys(config.document, ("agents", name), _AGENT_SCHEMA)
        if "max_turns" in raw:  # Checking drops a null, but here it means no cap rather than the default.
            fields.setdefault("max_turns", 0)
        agents[name] = Agent(
            command=_claude_code_command(fields) if fields.get("kind") == "claude-code" else fields["command"],
            name=name,
            kind=fields.get("kind", "shell"),
            probe_every=_seconds(fields.get("probe_every") or config.probe_every),
            concurrent=fields.get("concurrent"),
            description=fields.get("description", ""),
            bypasses=fields.get("kind") == "claude-code" and fields.get("permission_mode", _BYPASS) == _BYPASS,
        )
    roles = {name: raw["role"] for name, raw in given.items() if isinstance(raw, dict) and raw.get("role")}
    # If no role is `coordinator`, take an agent with a misspelled role, so that it is reported as broken.
    coordinators = [name for name, role in roles.items() if role == "coordinator"] or list(roles)[:1]
    return Roster(agents, broken, tuple(coordinators), tuple(warnings))


def assignment_path(config: Config) -> Path:
    """Return the path of assignment.yml, which lists the agents for each repository."""
    return config.path.with_name("assignment.yml")


def assignment(config: Config, directory: Path, warn: Warn) -> list[str]:
    """Return the names of the agents that assignment.yml lists for a repository, best first."""
    path = assignment_path(config)
    if not path.exists():
        return []
    try:
        repos = checking.checked(reader.read_file(path), "assignment")["repos"]
    except InvalidDocument as error:
        warn(f"ignoring the assignment: {'; '.join(error.problems)}")
        return []
    for repo, names in repos.items():
        if os.path.realpath(config.resolve(repo)) == str(directory):
            return list(names)
    return []


def choose(
    override: str | None,
    config: Config,
    settings: Mapping[str, Any],
    agents: Roster,
    assigned: Callable[[], Sequence[str]],
    outage: Callable[[str], str | None],
) -> Agent:
    """Choose the agent for a board, or raise Unavailable if none may run now.

    The first of these that is set decides: `override`, the config's `default_command`, `command` or `agent` in
    `settings` (the repository's .karr file), the `assigned` agents, the config's `default_agent`, and `claude: true`.
    `outage` says why a named agent must rest, if it must.
    """

    def available(name: str) -> Agent:
        agent = agents.named(name)
        if why := outage(name):
            raise Unavailable(why)
        return agent

    if literal := override or config.default_command or settings.get("command"):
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
    if config.default_agent:
        return available(config.default_agent)
    merged = {**config.values, **settings}
    if not merged.get("claude"):
        raise Unavailable("no agent is configured for this board here (default_agent in the config, or --command)")
    program = merged.get("claude_bin", "claude")
    mode = merged.get("claude_permission_mode", _BYPASS)
    turns = merged.get("claude_max_turns", 30)
    return Agent(f'{program} -p --permission-mode {mode} --max-turns {turns} -- "$PROMPT"', bypasses=mode == _BYPASS)


def _claude_code_command(fields: Mapping[str, Any]) -> str:
    """Return the command of a `claude-code` agent, with the prompt and Claude Code's flags appended."""
    flags = ["--output-format", "stream-json", "--verbose", "--include-partial-messages"]
    flags += ["--permission-mode", fields.get("permission_mode", _BYPASS)]
    if turns := fields.get("max_turns", 30):
        flags += ["--max-turns", str(turns)]
    if tools := ",".join(fields.get("allowed_tools", ())):
        flags += ["--allowed-tools", tools]
    return f'{fields["command"].rstrip()} -p {shlex.join(flags)} -- "$PROMPT"'


def _seconds(duration: str) -> int:
    """Convert a duration that has passed the schema to seconds. As in Perl karr, it may have spaces and capitals."""
    return int(durations.seconds("".join(duration.lower().split())) or 0)
