"""Finds the files that a chain's steps have left in the copies of its source, where they will not last."""

from .. import graph
from ..chain import Chain
from ..step import Step


def by_machine(chain: Chain) -> dict[str, list[str]]:
    """Return the new files that lay in each machine's copy when its last steps ended."""
    if not any(step.result.left_files for step in chain.steps.values()):
        return {}
    ran: dict[str, list[Step]] = {}
    for step in (step for step in chain.steps.values() if step.ran_command):
        ran.setdefault(step.claim.holder or "", []).append(step)
    found = {}
    for machine, steps in ran.items():
        end = max(step.finished or "" for step in steps)
        last = {step.id for step in steps if (step.finished or "") == end}
        last -= graph.upstream(chain.steps, last)  # Times are in whole seconds, so the graph decides within one.
        if paths := sorted({path for id in last for path in chain.steps[id].result.left_files}):
            found[machine] = paths
    return found
