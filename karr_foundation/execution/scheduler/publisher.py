"""Stores what a tick does to steps, tells its caller of each change, and counts them."""

import collections
from collections.abc import Collection, Sequence

from ...hub.heartbeat import Heartbeat
from ...hub.step_writer import EndedAttempt, StepWriter
from ...machine.config import host_name
from ...model.reporting.replanning import ReplanRequest
from ...model.running.transition import Transition
from ...model.step import Step
from ..context import MachineContext
from ..events import Report, StepEventKind, TickEvent

_COUNTED_AS: dict[StepEventKind, str] = {"requeued": "pending", "left pending": "pending"}


class StepPublisher:
    """Stores and reports every change that one command makes to a step, so that no change goes unreported."""

    def __init__(self, machine: MachineContext, report: Report, heartbeat: Heartbeat | None = None) -> None:
        self.moves = 0
        """The number of step changes that may have left more work to do."""
        self._ends: dict[str, dict[tuple[str | None, str], str]] = collections.defaultdict(dict)
        self._earlier: collections.Counter[str] = collections.Counter()
        self._writer = StepWriter(machine.hub, host_name(), machine.config.name, heartbeat)
        self._warn = machine.warn
        self._report = report
        self.run = self._writer.run

    @property
    def has_unsent(self) -> bool:
        return self._writer.has_unsent

    @property
    def has_logged(self) -> bool:
        return self._writer.has_logged

    def tallies(self, name: str) -> dict[str | None, collections.Counter[str]]:
        """Count the steps of each chain of a name, by its id, going by the last thing that has happened to each."""
        found: dict[str | None, collections.Counter[str]] = {}
        for (chain, _), end in self._ends[name].items():
            found.setdefault(chain, collections.Counter())[end] += 1
        return found

    def forget_all_but(self, chains: Collection[str | None]) -> None:
        """Reduce the steps of chain ids not in `chains` to plain counts, so that a worker's memory does not grow."""
        for name, ends in list(self._ends.items()):
            if not ends or next(iter(ends))[0] not in chains:
                self._earlier.update(ends.pop(key) for key in [key for key in ends if key[0] not in chains])
            if not ends:
                del self._ends[name]

    def tell(self, kind: StepEventKind, name: str, step: Step, text: str, topic: str | None = None) -> None:
        """Report and count something that has happened to a step."""
        if kind != "running":
            self._ends[name][step.chain, step.id] = _COUNTED_AS.get(kind, kind)
        self._report(TickEvent(kind, text, name, step, topic))

    def record(self, attempts: Sequence[EndedAttempt]) -> None:
        """Store outcomes in this clone. The next push takes them to the remote."""
        for (address, _, outcome), after in self._writer.record(attempts):
            if after:
                self.moves += outcome.ending not in ("requeued", "refused", "unstarted")
                self._announce(address.name, after)
            else:
                self._warn(
                    f"step {address.step} was rerun, reset or replaced meanwhile; only the log has: {outcome.detail}"
                )

    def publish(self, transitions: Sequence[Transition]) -> None:
        """Land the transitions and all that is recorded in one push. Raises LostRace on an old view."""
        numbers = iter(self._writer.publish(transitions))
        for transition in transitions:
            if transition.ask:
                asked = f"asked question #{next(numbers)}: {transition.ask.question}"
                self.tell("left pending", transition.chain.name, transition.after, asked)
                continue
            if (step := transition.after).is_calling:
                self.moves += 1
                what = f"{'queued' if transition.start else 'rejoined'} start {step.call.number} of the job {step.job}"
                self.tell("called", transition.chain.name, step, what)
                continue
            self.moves += transition.after.state != "running"
            self._announce(transition.chain.name, transition.after)

    def send(self) -> None:
        """Push what is recorded."""
        self._writer.send()

    def close(self, requests: Sequence[ReplanRequest], *, ends_run: bool = True) -> None:
        """Log any new requests for a plan, and the counts if this `ends_run`; and push."""
        counts = sum((collections.Counter(ends.values()) for ends in self._ends.values()), self._earlier)
        self._writer.close(requests, counts if ends_run else None)

    def _announce(self, name: str, step: Step) -> None:
        kind: StepEventKind = "requeued" if step.state == "pending" else step.state
        self.tell(kind, name, step, "" if kind == "running" else step.detail)
