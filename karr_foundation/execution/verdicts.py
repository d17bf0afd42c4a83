"""What can come of considering a ready step."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..machine.child import Exit
from ..model.attempt import Outcome
from ..model.question import Question


class Leave(NamedTuple):
    """The step stays pending, and nothing is written."""

    reason: str
    kind: str = "requeued"
    due_in: float | None = None
    """Set when only time is missing."""


class Stale(NamedTuple):
    reason: str


class Settle(NamedTuple):
    """The step ends without a command."""

    outcome: Outcome
    questions: tuple[Question, ...] = ()


class Work(NamedTuple):
    command: str
    directory: Path
    variables: Mapping[str, str]
    timeout: float
    claim_name: str | None = None
    streams_json: bool = False
    judge: Callable[[Exit, bytes], Outcome] | None = None
    """Decides, from the exit and the end of the output, in place of the exit status. It may use git."""


Verdict = Leave | Stale | Settle | Work
