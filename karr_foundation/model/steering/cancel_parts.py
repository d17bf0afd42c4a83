"""Divides a cancel that keeps losing races into smaller pushes.

A cancel rewrites the refs of running steps, and so does each renewal of their claims. With hundreds of machines one of
those refs changes during every push, so the compare-and-swap fails. A push of fewer refs has a better chance.
"""

from collections.abc import Sequence

from ..chain import Chain
from . import revisions
from .revisions import Revision

_LOSSES_OF_THE_WHOLE = 2  # This many lost races are normal, and no reason to split the cancel.


def next_part(whole: Revision, setbacks: int) -> Revision:
    """Return what the next push should carry. `setbacks` counts the races lost so far, less those won.

    Each setback past the threshold halves the running steps in the push. Pending steps are all cancelled at once,
    since cancelling one could make another ready.
    """
    running = [step.id for step in whole.steps if step.state == "running"]
    halvings = max(0, setbacks - _LOSSES_OF_THE_WHOLE)
    postponed = set(running[max(1, len(running) >> halvings) :])
    return Revision([step for step in whole.steps if step.id not in postponed])


def rest(chain: Chain, ids: Sequence[str], who: str, now: float) -> Revision:
    """Cancel the steps that earlier pushes left out. A step that has ended meanwhile keeps its result."""
    unfinished = {step.id for step in chain.having("pending", "running")}
    return revisions.cancel(chain, [id for id in ids if id in unfinished], who, now)
