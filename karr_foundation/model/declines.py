"""A machine's own account of the work that it has passed over, which its record carries to every clone."""

from typing import Literal

from .chain import Chain
from .record import Record, record
from .step import Step

Cause = Literal[
    "busy",  # Something that is running holds what the work needs, and will give it up.
    "obstacle",  # The work needs something that the machine lacks.
    "refusal",  # The remote has turned down the work's push, though it takes others.
]


@record
class Decline(Record):
    """Says why a machine has passed over some steps, a job's due time, or a task of its own.

    `schemas/machine.json` describes each key.
    """

    why: str
    cause: Cause = "obstacle"
    since: str | None = None
    chain: str | None = None
    steps: tuple[str, ...] = ()
    job: str | None = None
    task: str | None = None

    def is_about(self, chain: Chain, step: Step) -> bool:
        """Say whether it concerns that step. One that names no steps concerns its whole chain."""
        return self.chain is not None and self.chain == chain.id and (not self.steps or step.id in self.steps)
