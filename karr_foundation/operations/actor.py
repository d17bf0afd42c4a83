"""Who carries out an operation, and on which machine. Each front end makes an `Actor`, and hands it to `operations`."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import KarrError, Warn
from ..execution import items
from ..execution.context import MachineContext
from ..execution.engine import recover_dead_ticks
from ..hub.hub import Hub
from ..machine.config import host_name
from ..model import stamps
from ..model.audit_entry import AuditEntry
from ..model.planning.fan_out import Finder, Found
from ..model.record import replace

_LONGEST_TEXT = 1000  # An entry of the audit keeps this many characters of its detail, and of its input.

_OPEN_TO_THE_COORDINATOR = ("plan", "amend", "ask", "answer")  # `max_replans` would not limit other commands.


@dataclasses.dataclass(frozen=True)
class Actor:
    """A person, a program or the coordinator, with the machine that they act on."""

    open_machine: Callable[[], MachineContext]
    """Called on each use, so it must cache its result. It is lazy so that checking a document needs no hub."""
    warn: Warn
    login: str | None = None
    """The name of the person, if that is not git's user, as behind a proxy that logs people in."""
    coordinator_saw: Mapping[str, str] | None = None
    """For the coordinator, the edition of each chain that it was called for. For anybody else, None."""
    dry_run: bool = False
    """Whether this is a dry run, which must not even recover dead ticks."""
    will_tick: bool = False
    """Whether the actor's machine goes on to run what is stored, so that it counts like a worker."""
    find_cards: Callable[[str, Mapping[str, Any]], Found] | None = None
    """Finds cards for a chain's name and a selector. Only an actor whose machine lacks the user's config has this."""
    role: str | None = dataclasses.field(default_factory=lambda: os.environ.get("KARR_ROLE"))
    """What a tick has started this process as, such as `agent`. It holds for every front end."""

    @property
    def machine(self) -> MachineContext:
        return self.open_machine()

    @property
    def hub(self) -> Hub:
        return self.machine.hub

    @property
    def is_coordinator(self) -> bool:
        return self.coordinator_saw is not None

    @property
    def person(self) -> str | None:
        """The actor as `Name <email>`, as a chain, a job, a question and an answer record it."""
        return self.login or self.hub.repository.person

    @property
    def name(self) -> str:
        """The actor's short name, as in "paused by Name"."""
        return self.login or self.hub.repository.config.get("user.name") or f"someone on {host_name()}"

    def begin(self, command: str, *, recover: bool = True) -> Hub:
        """Begin an operation, and return the hub. This refuses a coordinator that may not give the command.

        It then recovers this clone's dead ticks, whose steps would otherwise look as if they were running. That kills
        their commands, and one of those may be the caller. So an operation that changes no chain does not `recover`.
        """
        self.check_allowed(command)
        if recover and not self.dry_run:
            recover_dead_ticks(self.machine)
        return self.hub

    def check_allowed(self, command: str) -> None:
        if self.is_coordinator and command not in _OPEN_TO_THE_COORDINATOR:
            raise KarrError(f"the coordinator may not {command}; it may plan, amend, ask and answer")

    def check_may_review(self, command: str) -> None:
        """Refuse an agent, which must not judge its own work. Unlike `begin`, this needs no hub."""
        if self.role in ("agent", "coordinator"):
            raise KarrError(f"the {self.role} may not {command}; a person reviews a card")

    def audited(self, entries: Callable[[], Iterable[AuditEntry]]) -> contextlib.AbstractContextManager[None]:
        """Record in the audit the change that the block publishes, if any. Enter the block before the hub's lock.

        `entries` is called just before the push, so it sees the view on which the change was decided.
        """
        by = f"the coordinator, as {self.person}" if self.is_coordinator else self.person

        def completed(entry: AuditEntry) -> AuditEntry:
            entry = replace(entry, detail=entry.detail[:_LONGEST_TEXT], input=entry.input[:_LONGEST_TEXT])
            return replace(
                entry, id=stamps.token(), time=stamps.stamp(time.time()), by=by, host=self.machine.config.name
            )

        return self.hub.audit.recording(lambda: [completed(entry) for entry in entries()])

    def doing(self, action: str, name: str, detail: str) -> contextlib.AbstractContextManager[None]:
        """Do what `audited` does, for one entry that is known beforehand."""
        return self.audited(lambda: [AuditEntry(action=action, name=name, detail=detail)])

    def finder(self, name: str) -> Finder:
        """Return the function that finds the items of a fan-out for the chain of that name. The caller pulls."""

        def find(group: str, selector: Mapping[str, Any]) -> Found | None:
            if self.find_cards and "cards" in selector:
                return self.find_cards(name, selector)
            return items.finder(self.machine, name)(group, selector)

        return find
