"""What every command is handed: its arguments, the terminal, and the hub and config on demand."""

import functools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..documents import durations
from ..errors import GitError, KarrError
from ..execution.context import MachineContext, find_hub
from ..hub.hub import Hub
from ..hub.layout import chain_prefix
from ..machine import config as configs
from ..machine.config import Config
from ..model.chain import Chain
from ..model.reporting import findings
from ..recent import Recent
from .arguments import UsageError
from .terminal import Part, Terminal

if TYPE_CHECKING:
    from ..operations.actor import Actor
    from ..views.reviews import Desk

# An unset shell variable must not send us to the default of one of these.
_NEVER_EMPTY = ("--hub", "--config", "--input", "--chain", "--on", "FILE", "DIR", "--from", "--set")


class Context:
    """The argument of every command function. Index it by docopt's name to get an argument or option."""

    def __init__(self, command: str, arguments: Mapping[str, Any], terminal: Terminal) -> None:
        self.command = command
        self.terminal = terminal
        self.json = bool(arguments["--json"])
        self.quiet = bool(arguments["--quiet"])
        self.is_talkative = not (self.quiet or self.json)
        """Whether confirmations and progress are shown."""
        self.warnings: Recent[str, None] = Recent(10_000)
        self.holds_warnings = command == "chain" and self.quiet and not arguments["--dry-run"]
        """Whether warnings wait for the end of the tick, which then prints only those that are new on this machine."""
        self.arguments = arguments
        self.derived: list[Context] = []
        """Contexts for other hubs, which are closed with this one."""
        for key in _NEVER_EMPTY:
            if self[key] == "" and (command, key) != ("exec", "--on"):  # `exec` has better words for that.
                raise UsageError(f"{key} is empty", command)

    def __getitem__(self, key: str) -> Any:
        return self.arguments.get(key)

    @functools.cached_property
    def config(self) -> Config:
        config = configs.load(self["--config"])
        for warning in config.warnings:
            self.warn(warning)
        return config

    @functools.cached_property
    def hub(self) -> Hub:
        is_sweep = self.command == "sweep"  # A sweep must not take cron's working directory for a hub.
        return Hub(find_hub(self["--hub"], self.config, or_private=is_sweep), self.warn)

    @functools.cached_property
    def machine(self) -> MachineContext:
        return MachineContext(self.hub, self.config, self["--command"])

    @property
    def name(self) -> str:
        """The chain that `--name` picks, which is "" for the default one."""
        name: str = self["--name"] or ""
        chain_prefix(name)
        return name

    @functools.cached_property
    def actor(self) -> "Actor":
        """Whoever gives this command. A tick sets KARR_ROLE to mark the commands that the coordinator gives."""
        from ..operations.actor import Actor  # Ticks and reading commands need not wait for this import.

        saw = None
        if os.environ.get("KARR_ROLE") == "coordinator":
            try:
                saw = dict(json.loads(os.environ.get("KARR_CALLED_FOR") or "{}"))
            except (ValueError, TypeError):
                raise KarrError("$KARR_CALLED_FOR has been changed; the tick sets it for the coordinator") from None
        dry_run, will_tick = bool(self["--dry-run"]), self.command in ("run", "drain", "sweep")
        return Actor(lambda: self.machine, self.warn, coordinator_saw=saw, dry_run=dry_run, will_tick=will_tick)

    @functools.cached_property
    def desk(self) -> "Desk":
        """The repositories here and the hub, as a review of cards needs them."""
        from ..views.projects import Projects  # Only a review needs these.
        from ..views.reviews import Desk

        projects = Projects(self.config, Path(self["--dir"] or ".").expanduser().resolve(), self.warn)
        if self["--hub"] is not None:
            _ = self.hub  # A review can do without a hub, but not without one that was asked for.
        return Desk(projects, lambda: self.hub, self.warn, pulls=not self["--no-sync"])

    def chosen_chain(self, *, must_exist: bool = False) -> Chain:
        """Return the chain that `--chain` picks, or else the present one of `--name`."""
        if self["--chain"] is None:
            return self.hub.existing(self.name) if must_exist else self.hub.chain(self.name)
        from ..views import history  # Most commands need not wait for this import.

        return history.find(self.hub, self["--chain"], None if self["--name"] is None else self.name)

    def number(self, flag: str, *, least: int = 0) -> int | None:
        """Return the value of an option that takes a whole number, or None if it is not given."""
        text = self[flag]
        if text is not None and not (re.fullmatch("[0-9]{1,10}", text) and int(text) >= least):
            raise UsageError(f"{flag} takes a whole number from {least} up, not {text!r}", self.command)
        return None if text is None else int(text)

    def seconds(self, flag: str) -> float | None:
        """Return the seconds of an option that takes a duration, or None if it is not given."""
        if (text := self[flag]) is None:
            return None
        seconds = durations.seconds(text)
        if seconds is None or seconds >= 10**10:
            raise UsageError(f"{flag} takes a number of {durations.HOW_TO_WRITE}, not {text!r}", self.command)
        return float(seconds)

    def items(self, flag: str) -> list[str]:
        """Return the items of an option that takes a list with commas."""
        return [item.strip() for item in (self[flag] or "").split(",") if item.strip()]

    def refresh(self, *names: str) -> bool:
        """Pull for a reading command. Returns False if that failed, and this clone's view is shown instead."""
        if not self["--no-sync"]:
            try:
                self.hub.pull(*names)
                return True
            except GitError as error:
                self.warn_of_old_view(error)
        self.hub.reload()
        return bool(self["--no-sync"])

    def warn(self, message: str) -> None:
        """Print a warning, unless this command has given it before."""
        if message not in self.warnings:
            self.warnings.add({message: None})
            if not self.holds_warnings:
                self.terminal.message(f"warning: {message}")

    def warn_of_old_view(self, error: KarrError) -> None:
        """Say that a reading command goes on although its pull has failed."""
        self.warn(f"{error}; showing this clone's view, which may be old")

    def say(self, *parts: Part) -> None:
        """Print a confirmation, which `--quiet` and `--json` leave out."""
        if self.is_talkative:
            self.terminal.line(*parts)

    def result(self, value: Any, *parts: Part) -> int:
        """Print a command's result: `value` under `--json`, and otherwise the words. Returns the exit code 0."""
        if self.json:
            self.terminal.json(value)
        elif parts:
            self.say(*parts)
        return 0

    @property
    def hub_options(self) -> list[str]:
        """The options that make another command use the same hub and config."""
        return [word for flag in ("--hub", "--config") if self[flag] for word in (flag, self[flag])]

    def command_line(self, arguments: Sequence[str], name: str = "") -> str:
        """Return a command that the user can paste, for the same hub and for the chain `name`."""
        return findings.command_line(arguments, name, self.hub_options)

    def tell_age(self) -> None:
        """Say how old the view is, if a pull does not bring it up to date."""

    def close(self) -> None:
        for other in self.derived:
            other.close()
        if "desk" in vars(self):
            self.desk.projects.close()
        if "machine" in vars(self):
            self.machine.forget()
        if "hub" in vars(self):
            self.hub.close()
