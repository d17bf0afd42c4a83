"""Decides what `cancel_after` does to a chain whose time is up.

Only the work that is running or ready is cancelled. The steps behind it stay pending, so that a `retry` of the
cancelled steps takes the whole chain up again. The header's `out_of_time` fails any step that still becomes ready.
"""

from ..chain import Chain
from ..record import replace
from ..running import conditions
from ..running.attempt import OUT_OF_TIME
from ..step import Step
from . import revisions
from .revisions import Revision


def cancellation(chain: Chain, now: float) -> Revision:
    """Return what is left to do to cancel the chain. Clean-ups and handlers are spared."""
    header = None if chain.header.out_of_time else replace(chain.header, out_of_time=True)
    return revisions.cancel_work(chain, OUT_OF_TIME, now)._replace(header=header)


def waiting_cleanups(chain: Chain) -> list[Step]:
    """Return the ready clean-ups and handlers that have something to do, and so keep the chain going."""
    ready = (step for step in chain.ready() if step.is_cleanup and not step.is_held)
    return [step for step in ready if not conditions.outcome_without_running(chain, step)]
