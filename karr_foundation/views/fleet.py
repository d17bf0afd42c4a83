"""Says how the machines and pools of a hub stand, and why no machine has taken a step."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..hub.hub import Hub
from ..model import stamps
from ..model.chain import Chain
from ..model.machines import MachineRecord, MachineState, owes
from ..model.pool import Holder
from ..model.reporting.reasons import Reason
from ..model.step import Step, StepAddress
from ..model.words import listed

_PROMPTLY = 120  # An idle worker should have seen a ready step within this many seconds.


class MachineView(NamedTuple):
    """One machine with what it runs."""

    record: MachineRecord
    state: MachineState
    running: Sequence[StepAddress]
    age: float | None
    problems: Sequence[str]

    def plain(self) -> dict[str, Any]:
        """Return the machine as `--json` gives it."""
        record, is_paused = self.record, self.state == "paused"
        return {
            "name": record.name,
            "labels": list(record.labels),
            "version": record.version,
            "seen": record.seen,
            "state": self.state,
            "running": [{"name": name or None, "step": step} for name, step in self.running],
            "paused": record.paused if is_paused else None,
            "paused_until": record.paused_until if is_paused else None,
            "problems": list(self.problems),
        }


class PlaceView(NamedTuple):
    """One held place of a pool."""

    token: str
    holder: Holder
    is_orphan: bool
    """Whether the hub no longer shows its step running under that claim."""


def machine_views(hub: Hub, now: float) -> list[MachineView]:
    """Return every worker, and every other machine that is paused."""
    running = [(chain.name, step) for chain in hub.live_chains() for step in chain.having("running")]
    return [
        MachineView(
            record,
            record.state(now),
            [StepAddress(name, step.id) for name, step in running if step.claim.is_by(record.name)],
            record.age(now),
            record.problems(now),
        )
        for record in hub.machines.all()
        if record.seen or record.is_paused(now)
    ]


def places(hub: Hub, pool: str) -> Iterator[PlaceView]:
    for token, holder in hub.pools.existing(pool).by_token().items():
        step = hub.stored_step(StepAddress(holder.name, holder.step))
        yield PlaceView(token, holder, not (step and step.state == "running" and step.token == token))


def why_outside_its_pool(hub: Hub, step: Step) -> Reason | None:
    if not (why := hub.pools.why_full(step)):
        return None
    name = step.pool.name
    if name in hub.pools.broken() or any(place.is_orphan for place in places(hub, name)):
        heading = "Once you know that the pool's holder has ended"
        return Reason(f"ready, but {why}, which is lost or replaced", ("pool", "free", name), heading=heading)
    return Reason(f"ready, but {why}")


def why_untaken(fleet: Sequence[MachineView], chain: Chain, step: Step, now: float) -> Reason:
    """Explain a ready step by the machine records alone, so that every clone says the same."""
    meant = [view for view in fleet if view.record.is_meant_by(step)]
    if not meant:
        wanted = f"is called {step.machine} and " if step.machine else ""
        text = f"ready, but no known machine {wanted}has the label {', '.join(step.runs_on)} (only workers are known)"
        return Reason(text, ("skip", step.id), heading="Only if no machine will take it", obstructed=True)
    hindrances = {view.record.name: _hindrance(view, chain, step) for view in meant}
    able = [view for view in meant if not hindrances[view.record.name]]
    if not able:
        paused = [view.record.name for view in meant if view.state == "paused"]
        text = f"ready, but {listed(f'{name} {why}' for name, why in hindrances.items())}"
        if paused:
            return Reason(text, ("machine", "resume", paused[0]), heading="Once it may work again", obstructed=True)
        return Reason(text, ("skip", step.id), heading="Only if no machine will take it", obstructed=True)
    if not (free := [view.record.name for view in able if len(view.running) < view.record.jobs]):
        busy = (f"{view.record.name} with {listed(address.step for address in view.running)}" for view in able)
        return Reason(f"ready; waits for a machine that is busy: {listed(busy, 3)}")
    ready_since = [chain.header.created, *(chain.steps[need].finished for need in step.needs if need in chain.steps)]
    if step.revision or now - max(stamps.seconds(stamp) or 0 for stamp in ready_since) < _PROMPTLY:
        return Reason(f"ready; {' or '.join(free[:3])}{' or another' * (len(free) > 3)} is about to take it")
    return Reason(f"ready; {listed(free, 3)} could take it, and `status` there says what is in the way if it does not")


def _hindrance(view: MachineView, chain: Chain, step: Step) -> str | None:
    record = view.record
    if view.state == "paused" and not owes(chain, step, record.name):
        return f"is {record.pause_words()}"
    if view.state == "silent":
        return f"is silent (last seen {stamps.span(int(view.age or 0))} ago)"
    return record.lacks(chain, step)
