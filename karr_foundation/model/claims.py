"""The things that a machine can claim. Leases, the journal and recovery treat them alike."""

import enum

from .step import StepAddress


class Singleton(enum.Enum):
    """A claimable thing that exists once in the whole fleet."""

    COORDINATOR_TURN = enum.auto()


COORDINATOR_TURN = Singleton.COORDINATOR_TURN

Claimable = StepAddress | Singleton
