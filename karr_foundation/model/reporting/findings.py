"""A finding is one thing about the hub that concerns a person. `health` lists findings, and `notify` sends them."""

import shlex
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ..record import replace
from ..words import PROGRAM
from .alerts import Alert

_WITHOUT_NAME = ("answer", "sync", "chain", "machine", "pool", "job", "doctor")

Severity = Literal["problem", "note"]


class Finding(NamedTuple):
    """An alert, with who is to hear of it."""

    alert: Alert
    severity: Severity | None
    """How `health` lists it. None means that it is over and done with, and only `notify` gets it."""
    fix: Sequence[Sequence[str]] = ()
    """The arguments of the commands that mend it, less `--name`."""
    is_event: bool = True
    """Whether `notify` gets it."""
    confirm_after: float = 0
    """For a finding that rests on nothing having happened, the seconds for which a machine must see it before it tells.

    An outage, or a machine's own sleep, makes all else look idle. The others get this long to catch up.
    """

    is_kept: bool = False
    """Whether it is a copy of a past chain's alert. That alert says more, on a machine that has the step's output."""

    def fix_line(self, options: Sequence[str] = ()) -> str | None:
        """Return the mend as a shell command line. Each command gets the `options`."""
        lines = (command_line(arguments, self.alert.name or "", options) for arguments in self.fix if arguments)
        return " && ".join(lines) or None

    def event(self) -> Alert:
        """Return the alert as `notify` gets it."""
        return replace(self.alert, fix=self.fix_line()) if self.fix else self.alert

    def plain(self, options: Sequence[str] = ()) -> dict[str, Any]:
        """Return the finding as `health --json` and the library give it."""
        alert = self.alert
        always = {"severity": self.severity, "kind": alert.event, "name": alert.name, "message": alert.message}
        rest = {"step": alert.step, "host": alert.host, "since": alert.since, "fix": self.fix_line(options)}
        return always | {key: value for key, value in rest.items() if value is not None}


Findings = dict[str, Finding]
"""Findings, each under a key that stays the same wherever and whenever its cause is seen."""


def command_line(arguments: Sequence[str], name: str = "", options: Sequence[str] = ()) -> str:
    """Return a command that a person can paste, for the chain `name` unless it begins with a name of its own."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    takes_name = name and arguments[0] not in _WITHOUT_NAME and "--name" not in arguments[1:2]
    options = [*options, *(["--name", name] if takes_name else [])]
    return f"{PROGRAM} {shlex.join([*arguments[:end], *options, *arguments[end:]])}"
