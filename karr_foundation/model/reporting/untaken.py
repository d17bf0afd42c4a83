"""Says why no machine has taken a ready step, from the machine records alone, so that every clone says the same."""

from collections.abc import Sequence

from .. import stamps
from ..chain import Chain
from ..fleet import MachineView, ready_since
from ..step import Step, StepAddress
from ..words import listed
from .reasons import Reason

_PROMPTLY = 120  # An idle worker should have seen a ready step within this many seconds.
_LAST_RESORT = "Only if no machine will take it"


def why_untaken(
    fleet: Sequence[MachineView], chain: Chain, step: Step, now: float, *, is_stuck: bool = False
) -> Reason:
    """Explain a ready step that waits for nothing but a machine."""
    meant = [view for view in fleet if view.record.is_meant_by(step)]
    if not meant:
        wanted = f"is called {step.machine} and " if step.machine else ""
        text = f"ready, but no known machine {wanted}has the label {', '.join(step.runs_on)} (only workers are known)"
        return Reason(text, ("skip", step.id), heading=_LAST_RESORT, obstructed=True)
    hindrances = {view.record.name: view.hindrance(chain, step) for view in meant}
    if not (able := [view for view in meant if not hindrances[view.record.name]]):
        text = f"ready, but {listed(f'{name} {why}' for name, why in hindrances.items())}"
        if paused := [view.record.name for view in meant if view.state == "paused"]:
            return Reason(text, ("machine", "resume", paused[0]), heading="Once it may work again", obstructed=True)
        if step.machine and meant[0].state == "silent":
            heading = "Only if that machine is gone for good"
            return Reason(text, ("machine", "forget", meant[0].record.name), heading=heading, obstructed=True)
        return Reason(text, ("skip", step.id), heading=_LAST_RESORT, obstructed=True)
    if not (free := [view.record.name for view in able if view.could_take(chain, step)]):
        return _why_passed_over(able, chain, step)
    if not is_stuck and (step.revision or now - (stamps.seconds(ready_since(chain, step)) or 0) < _PROMPTLY):
        return Reason(f"ready; {' or '.join(free[:3])}{' or another' * (len(free) > 3)} is about to take it")
    return Reason(f"ready; {listed(free, 3)} could take it, and `status` there says what is in the way if it does not")


def _why_passed_over(able: Sequence[MachineView], chain: Chain, step: Step) -> Reason:
    """Explain a step that each of the `able` machines has declined, or has no free job for."""
    declines = {view.record.name: decline for view in able if (decline := view.decline(chain, step))}
    busy = [
        f"{view.record.name} with {listed(_named(address, chain) for address in view.ahead_of(chain, step))}"
        for view in able
        if view.record.name not in declines
    ]
    said = listed((f"{name} declines it: {decline.why}" for name, decline in declines.items()), 3)
    if busy:
        return Reason(f"ready; waits for a machine that is busy: {listed(busy, 3)}{said and f'; {said}'}", in_line=True)
    if any(decline.cause == "busy" for decline in declines.values()):
        return Reason(f"ready, but {said}", in_line=True)
    if any(decline.cause == "refusal" for decline in declines.values()):
        return Reason(f"ready, but {said}", obstructed=True)
    return Reason(f"ready, but {said}", ("skip", step.id), heading=_LAST_RESORT, obstructed=True)


def _named(address: StepAddress, chain: Chain) -> str:
    return address.step if address.name in ("", chain.name) else f"{address.name}/{address.step}"
