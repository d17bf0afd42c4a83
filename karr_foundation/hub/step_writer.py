"""Stores what a tick decides and finds about steps, each change along with its line in the tick's run log."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import GitError, LostRace, RemoteError
from ..model.log_entry import LogEntry
from ..model.record import replace
from ..model.reporting.replanning import ReplanRequest
from ..model.running import attempt
from ..model.running.attempt import Outcome
from ..model.running.transition import Transition
from ..model.step import Step, StepAddress
from . import generations, planner, queue_writes, waits
from .heartbeat import Heartbeat
from .hub import Hub
from .layout import header_ref, machine_ref, step_ref
from .runlog import RunWriter, now_stamp

_MOST_POSTPONED = 20
_PLAIN_FOR = 60  # Seconds for which claims go without the log and the record, after those have spoilt a push.


class EndedAttempt(NamedTuple):
    """An outcome, with the claim that it belongs to."""

    address: StepAddress
    token: str
    outcome: Outcome


class StepWriter:
    """Writes for one tick. Outcomes are recorded in the clone first; transitions count once the remote has them."""

    def __init__(self, hub: Hub, host: str, name: str, heartbeat: Heartbeat | None) -> None:
        """`name` is the machine's. A worker's `heartbeat` goes along with these pushes."""
        self._hub = hub
        self._machine_ref = machine_ref(name)
        self._heartbeat = heartbeat
        self._log = RunWriter(hub.refs, host=host)
        self._postponed: list[LogEntry] = []
        self._first_chain: str | None = None
        self._plain_until = 0.0
        self.run = self._log.run

    @property
    def has_logged(self) -> bool:
        return self._log.opened

    @property
    def has_unsent(self) -> bool:
        """Whether `publish` would have something to write even without a transition."""
        return bool(self._postponed or self._hub.unpublished)

    def record(self, attempts: Sequence[EndedAttempt]) -> list[tuple[EndedAttempt, Step | None]]:
        """Store outcomes in this clone, for the next `publish` to take to the remote.

        Returns the attempts not recorded before, each with its updated step, or with None if it was only logged.
        """
        hub = self._hub

        def write() -> list[tuple[EndedAttempt, Step | None]]:
            writes = hub.pools.changing((), [ended.token for ended in attempts])  # This includes superseded attempts.
            entries, written = [], []
            for ended in attempts:
                (name, step_id), token, outcome = ended
                step, after = hub.stored_step(ended.address), None
                if step and attempt.awaits(step, token):
                    if outcome.ending != "lost" or step.state == "running":
                        after = attempt.settled(step, outcome, self.run, time.time())
                    elif not (after := attempt.known_to_have_ended(step, outcome)):
                        continue
                    writes |= hub.step_writes(name, [after])
                    entries.append(self._entry(name, after))
                elif outcome.ending == "unstarted" or (step and step.token == token):
                    continue
                else:
                    entry = LogEntry(event="superseded", ts=now_stamp(), name=name or None, step=step_id)
                    entries.append(replace(entry, detail=outcome.detail, extra={"result": self._to_log(name, outcome)}))
                written.append((ended, after))
            # Without a remote, postpone the log entries: the next write follows at once, and takes them along.
            if hub.refs.remote:
                writes, entries = writes | self._log.writes(entries), []
            hub.refs.record(writes)
            self._postponed += entries
            return written

        return hub.refs.decide(write, pull=False)

    def publish(self, transitions: Sequence[Transition]) -> list[int]:
        """Land the transitions and all that is recorded in one push, or raise LostRace if one no longer holds.

        Returns the numbers of the questions that they have asked.
        """
        hub = self._hub
        with hub.refs.locked():
            asking, numbers = hub.mailbox.asking([transition.ask for transition in transitions if transition.ask])
            writes: dict[str, bytes | None] = {**asking}
            for transition in transitions:
                name = transition.chain.name
                mailbox = hub.mailbox.all() if transition.reads_mailbox else []
                if not transition.still_holds(hub.chain(name), mailbox):
                    raise LostRace(f"step {transition.after.id} was changed by another tick")
                if waits.has_held_back_results(hub, name):
                    raise LostRace(f"results of {transition.chain.label} have yet to reach the remote")
                writes |= hub.step_writes(name, [*transition.held, transition.after])
                writes |= hub.mailbox.spending(transition.questions)
                writes |= queue_writes.queueing(hub, transition.after, transition.start) if transition.start else {}
            claimed = [(t.chain.name, t.after) for t in transitions if t.after.state == "running" and t.after.pool]
            ended = [t.before.token for t in transitions if t.before.state == "running" and not t.after.may_be_running]
            writes |= hub.pools.changing(claimed, ended)
            beat = self._heartbeat.writes(early=True) if self._heartbeat and transitions else {}
            entries = [*self._postponed, *(self._entry(t.chain.name, t.after) for t in transitions)]
            # Without a remote, postpone a claim's log entry until its command is running, so that it starts sooner.
            postponed = entries if transitions and not hub.refs.remote and len(entries) < _MOST_POSTPONED else []
            log = {} if postponed else self._log.writes(entries)
            # With the machine's record as a guard, a claim loses to a pause that we have not pulled yet.
            guards = {ref for t in transitions for ref in (header_ref(t.chain.name), self._machine_ref)}
            guards |= {step_ref(t.chain.name, id) for t in transitions for id in t.rivals}
            guards |= {ref for t in transitions for ref in queue_writes.guards_of_call(t.after)}
            self._publish_along(writes, log, beat, guards)
        self._postponed = postponed
        return numbers

    def send(self) -> None:
        """Publish all that is recorded, and nothing new. A lost race is tried again."""
        self._hub.refs.decide(lambda: self.publish([]), pull=False)

    def close(self, requests: Sequence[ReplanRequest], counts: Mapping[str, int] | None) -> None:
        """Log new requests and, given `counts`, the end of the run; and publish. An idle tick writes nothing."""
        refs = self._hub.refs

        def ending(entries: list[LogEntry]) -> dict[str, bytes]:
            if counts is None or not (entries or self._log.opened):
                return self._log.writes(entries)
            chain = self._first_chain or (entries[0].chain if entries else None)
            return self._log.writes([*entries, LogEntry(event="end", ts=now_stamp(), chain=chain, extra=counts)])

        def finish() -> None:
            writes, entries = planner.logging_of(self._hub, requests)
            log = ending([*self._postponed, *entries])
            refs.publish(writes | log, witnesses=log)

        try:
            refs.decide(finish, pull=False)
        except GitError:
            refs.decide(lambda: refs.record(ending(self._postponed)), pull=False)
            self._postponed = []
            raise
        self._postponed = []

    def _publish_along(
        self, writes: dict[str, bytes | None], log: dict[str, bytes], beat: dict[str, bytes], guards: set[str]
    ) -> None:
        """Publish decisions with their log and the machine's record, or without if the remote turns those down."""
        refs, is_plain = self._hub.refs, bool(writes) and time.monotonic() < self._plain_until
        if not is_plain:
            try:
                refs.publish(writes | log | beat, guards=guards, witnesses=log or writes)
            except RemoteError as error:
                if not (error.by_ref and writes and (log or beat)):
                    raise
            else:
                if self._heartbeat and beat:
                    self._heartbeat.landed()
                return
        self._publish_plain(writes, log, guards)
        if not is_plain:
            self._plain_until = time.monotonic() + _PLAIN_FOR

    def _publish_plain(self, writes: dict[str, bytes | None], log: dict[str, bytes], guards: set[str]) -> None:
        refs = self._hub.refs
        refs.publish(writes, guards=guards, witnesses=writes)
        try:
            refs.record(log)
        except (GitError, OSError) as error:  # The claims have landed, so their commands must start.
            refs.warn(f"the log of this run lacks some lines: {error}")

    def _to_log(self, name: str, outcome: Outcome) -> dict[str, Any]:
        """Return a superseded result for the log. `clear --forget` may be why, and its output must not come back."""
        return outcome.result.fields_without(["output", "log"] * (name in generations.current(self._hub.repository)))

    def _entry(self, name: str, step: Step) -> LogEntry:
        self._first_chain = self._first_chain or step.chain
        entry = LogEntry(
            event="step", ts=now_stamp(), chain=step.chain, name=name or None, step=step.id, state=step.state
        )
        if step.state == "running":
            return replace(entry, kind=step.kind, repo=step.repo or None, ticket=step.ticket or None)
        return replace(entry, detail=step.detail or ("asked its question" if step.asked else ""))
