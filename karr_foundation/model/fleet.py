"""Works out from the hub alone which workers could take a ready step, so that every clone comes to the same answer."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import stamps
from .chain import Chain
from .declines import Decline
from .machines import MachineRecord, MachineState, owes
from .step import Step, StepAddress


class MachineView(NamedTuple):
    """One machine with what it runs."""

    record: MachineRecord
    state: MachineState
    running: Sequence[StepAddress]
    tickets: Sequence[StepAddress]
    """Those of its running steps that work a card."""
    age: float | None
    is_paused: bool
    problems: Sequence[str]

    def hindrance(self, chain: Chain, step: Step) -> str | None:
        """Say why the machine will not take a step that is meant for it, however long the step waits."""
        if self.state == "silent":
            return f"is silent (last seen {stamps.span(int(self.age or 0))} ago)"
        if self.is_paused and not owes(chain, step, self.record.name):
            return f"is {self.record.pause_words()}"
        return self.record.lacks(chain, step)

    def decline(self, chain: Chain, step: Step) -> Decline | None:
        """Return what the machine itself has said about passing the step over."""
        return next((decline for decline in self.record.declined() if decline.is_about(chain, step)), None)

    def ahead_of(self, chain: Chain, step: Step) -> Sequence[StepAddress]:
        """Return the running steps that leave the machine no free job for this one. It is empty if there is room."""
        if len(self.running) >= self.record.jobs:
            return self.running
        if not self.record.per_chain:
            return ()
        same_chain = [address for address in self.running if address.name == chain.name]
        return same_chain or (self.tickets if step.traits.works_card else ())

    def could_take(self, chain: Chain, step: Step) -> bool:
        """Say whether nothing that the hub shows keeps this machine from taking the step now."""
        return self.record.is_meant_by(step) and not (
            self.hindrance(chain, step) or self.ahead_of(chain, step) or self.decline(chain, step)
        )

    def plain(self) -> dict[str, Any]:
        """Return the machine as `--json` gives it."""
        record = self.record
        return {
            "name": record.name,
            "labels": list(record.labels),
            "version": record.version,
            "seen": record.seen,
            "state": self.state,
            "running": [{"name": name or None, "step": step} for name, step in self.running],
            "paused": record.paused if self.is_paused else None,
            "paused_until": record.paused_until if self.is_paused else None,
            "problems": list(self.problems),
            "declines": list(record.declines),
        }


def machine_views(records: Sequence[MachineRecord], chains: Iterable[Chain], now: float) -> list[MachineView]:
    """Return every worker, and every other machine that is paused."""
    records = [record for record in records if record.seen or record.is_paused(now)]
    running = [(chain.name, step) for chain in (chains if records else ()) for step in chain.having("running")]
    views = []
    for record in records:
        own = {StepAddress(name, step.id): step for name, step in running if step.claim.is_by(record.name)}
        tickets = [address for address, step in own.items() if step.traits.works_card]
        facts = record.age(now), record.is_paused(now), record.problems(now)
        views.append(MachineView(record, record.state(now), list(own), tickets, *facts))
    return views


def ready_since(chain: Chain, step: Step) -> str:
    """Return the stamp of the moment when a step became ready, as far as its chain shows that."""
    needs = (chain.steps[need].finished for need in step.needs if need in chain.steps)
    return max(stamp or "" for stamp in (chain.header.created, step.result.at, step.not_before, *needs))
