"""The table of step kinds. Other code asks a kind for its traits, and never compares its name."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple


class Performer(enum.Enum):
    """Who or what gets a step done. `execution/kinds/handlers.py` finds the code for each."""

    SHELL = enum.auto()
    AGENT = enum.auto()
    PERSON = enum.auto()
    PLANNER = enum.auto()
    MEMBERS = enum.auto()
    JOB = enum.auto()


class Kind(NamedTuple):
    """What the rest of the program must know about one kind of step."""

    performer: Performer
    required: tuple[str, ...] = ()
    """The keys without which a stored step of this kind is unreadable. Any one of the keys around a | will do."""
    implied_by: tuple[str, ...] = ()
    """The keys that imply this kind for a step that has no `kind`."""
    without_repo: Mapping[str, Any] = {}
    """What planning adds to a step that names no `repo`."""
    shape: str = "box"
    """How a drawing shows it, as a Graphviz shape."""
    known: bool = True

    @property
    def runs_command(self) -> bool:
        """Whether an attempt is a process, with a directory, a timeout and output."""
        return self.performer in (Performer.SHELL, Performer.AGENT)

    @property
    def is_plain(self) -> bool:
        """Whether this is the ordinary kind, whose name and `exit=0` a listing need not spell out."""
        return self.performer is Performer.SHELL

    @property
    def works_card(self) -> bool:
        return self.performer is Performer.AGENT

    @property
    def awaits_answer(self) -> bool:
        return self.performer is Performer.PERSON

    @property
    def awaits_plan(self) -> bool:
        return self.performer is Performer.PLANNER

    @property
    def calls_job(self) -> bool:
        return self.performer is Performer.JOB


KINDS = {
    "shell": Kind(
        Performer.SHELL,
        required=("repo", "command|script"),
        implied_by=("command", "script"),
        without_repo={"repo": ".", "lock": "shared"},
    ),
    "ticket": Kind(Performer.AGENT, required=("repo", "ticket"), implied_by=("ticket",), shape="note"),
    "question": Kind(Performer.PERSON, implied_by=("ask",), shape="hexagon"),
    "job": Kind(Performer.JOB, required=("job",), implied_by=("job",), shape="component"),
    "plan": Kind(Performer.PLANNER, shape="ellipse"),
    "group": Kind(Performer.MEMBERS, required=("group",), shape="ellipse"),
}
_UNKNOWN = Kind(Performer.PLANNER, known=False)


def kind_named(name: str) -> Kind:
    """Look a kind up. An unknown kind, which another program may have stored, is left to the planner."""
    return KINDS.get(name, _UNKNOWN)
