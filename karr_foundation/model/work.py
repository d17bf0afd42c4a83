"""What the attempts at a ticket or worktree step hand on to each other, and the record of each agent run."""

from collections.abc import Mapping
from typing import Literal

from .record import Record, mapping, record

LIMIT, COMMON_ERROR = "limit", "common-error"
"""Values of a result's `outcome`: a chain's limit kept the agent from starting, or the agent itself had trouble."""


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
    in_review: bool = False
    rounds: int = 0
    feedback: str | None = None
    note: str | None = None
    answers: tuple[str, ...] = ()
    suspended: bool = False
    blocked: bool = False
    outputs: Mapping[str, str] = mapping()

    @property
    def is_handed_off(self) -> bool:
        """Whether the agent has done its part, so that only the check and the pushes remain."""
        return self.phase in ("verify", "deliver")

    @property
    def is_in_mid_card(self) -> bool:
        """Whether the step's own work has moved the card, so that its precheck no longer applies."""
        return self.is_handed_off or self.suspended or bool(self.rounds or self.note)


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
