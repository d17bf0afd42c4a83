"""What the attempts at a ticket or worktree step hand on to each other, and the record of each agent run."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from .record import Record, mapping, part, record
from .words import listed, plural, storable

LIMIT, COMMON_ERROR = "limit", "common-error"
"""Values of a result's `outcome`: a chain's limit kept the agent from starting, or the agent itself had trouble."""

COORDINATOR = "coordinator"
"""The verdict of a run that was the coordinator's. A step holds it only so that its chain counts the cost."""

FlawKind = Literal["empty", "unmerged", "protected", "undeliverable"]

_MOST_PATHS = 20


class Conflict(NamedTuple):
    """A commit that a card's branch must have, and does not merge with."""

    label: str
    commit: str
    paths: Sequence[str]

    @property
    def words(self) -> str:
        return f"conflicts with {self.label}, in {listed(self.paths, _MOST_PATHS)}"


@record
class Diffstat(Record):
    """Says how much a card's work changes. `schemas/step.json` describes each key."""

    files: int = 0
    added: int = 0
    removed: int = 0
    paths: tuple[Sequence[str | int], ...] = ()

    @classmethod
    def of_files(cls, files: Sequence[tuple[str, int, int]]) -> "Diffstat":
        """Sum up the lines that each path has gained and lost, and keep the first few paths."""
        paths: tuple[list[str | int], ...] = tuple([storable(f[0]), f[1], f[2]] for f in files[:_MOST_PATHS])
        return cls(files=len(files), added=sum(f[1] for f in files), removed=sum(f[2] for f in files), paths=paths)

    @property
    def words(self) -> str:
        return f"{plural(self.files, 'file')} +{self.added} -{self.removed}" if self.files else "no change"


@record
class Work(Record):
    """The state of a step's work between its attempts. `schemas/step.json` describes each key."""

    phase: Literal["agent", "verify", "deliver"] | None = None
    """If a pending step is in the phase `agent`, its last run was never evaluated, such as after a crash."""
    where: str | None = None
    base: str | None = None
    commit: str | None = None
    branch: str | None = None
    card: str | None = None
    title: str | None = None
    board: str | None = None
    in_review: bool = False
    rounds: int = 0
    feedback: str | None = None
    flaw: FlawKind | None = None
    was_reminded: bool = False
    note: str | None = None
    answers: tuple[str, ...] = ()
    suspended: bool = False
    blocked: bool = False
    diffstat: Diffstat = part(Diffstat)
    check: str | None = None
    outputs: Mapping[str, str] = mapping()

    @property
    def is_handed_off(self) -> bool:
        """Whether the agent has done its part, so that only the check and the pushes remain."""
        return self.phase in ("verify", "deliver")

    @property
    def is_in_mid_card(self) -> bool:
        """Whether the step's own work has moved the card, so that its precheck no longer applies."""
        return self.is_handed_off or self.suspended or bool(self.rounds or self.note or self.was_reminded)


@record
class AgentRun(Record):
    """One run of an agent. `schemas/step.json` describes each key."""

    verdict: str
    at: str = ""
    token: str | None = None
    agent: str | None = None
    machine: str | None = None
    turns: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    commits: tuple[str, ...] = ()
    note: str | None = None
    message: str | None = None
