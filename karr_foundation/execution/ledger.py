"""Everything that a tick writes to the hub, with the log entries and events that go with it."""

import collections
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import GitError, LostRace
from ..hub import planner
from ..hub.runlog import Entry, RunWriter, entry
from ..machine.config import host_name
from ..machine.journal import Note
from ..model import attempt
from ..model.attempt import Outcome
from ..model.question import Question, on_step
from ..model.step import Step
from ..model.wants import Want
from .events import Event, Report
from .site import Site

_TALLIES = {"requeued": "pending", "left pending": "pending", "running": None}
_POSTPONED = 20


class Move(NamedTuple):
    """A decision about a step, with the view that it was made on."""

    name: str
    header: Mapping[str, Any]
    plan_version: int
    before: Step
    after: Step
    questions: tuple[Question, ...] = ()


class Ledger:
    def __init__(self, site: Site, report: Report) -> None:
        self.log = RunWriter(site.hub.refs, host=host_name(), pid=os.getpid())
        self.tallies: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self.advanced = False
        """Whether a step moved in a way that may leave more to do."""
        self._hub = site.hub
        self._report = report
        self._entries: list[Entry] = []
        self._first_chain: str | None = None

    @property
    def unsent(self) -> bool:
        return bool(self._entries or self._hub.refs.unpublished)

    def tell(self, kind: str, name: str, step: Step, text: str) -> None:
        if tally := _TALLIES.get(kind, kind):
            self.tallies[name][tally] += 1
        self._report(Event(kind, text, name, step))

    def record(self, outcomes: Sequence[tuple[Note, Outcome]]) -> None:
        """Store outcomes in this clone. The next `publish` takes them to the remote."""

        def write() -> list[tuple[Note, Outcome, Step | None]]:
            writes: dict[str, bytes] = {}
            entries, written = [], []
            for note, outcome in outcomes:
                stored = self._hub.stored(note.name)
                step, after = stored.stored().get(note.step), None
                if step and attempt.awaits(step, note.token):
                    if outcome.verdict == "lost" and step.state != "running":
                        continue
                    after = attempt.settled(step, outcome, self.log.run, time.time())
                    writes |= stored.drafts([after])
                    entries.append(self._entry(note.name, after))
                elif outcome.verdict == "unstarted" or (step and step.token == note.token):
                    continue
                else:
                    about = {"step": note.step, "name": note.name or None, "result": dict(outcome.result)}
                    entries.append(entry("superseded", detail=outcome.detail, **about))
                written.append((note, outcome, after))
            # Without a remote the next write follows at once, and one rewrite of the log serves both.
            if self._hub.refs.remote:
                writes, entries = writes | self.log.writes(entries), []
            self._hub.refs.record(writes)
            self._entries += entries
            return written

        for note, outcome, after in self._hub.refs.decide(write, pull=False):
            if after:
                self.advanced |= outcome.verdict not in ("requeued", "unstarted")
                self._announce(note.name, after)
            else:
                self._hub.warn(
                    f"step {note.step} was rerun, reset or replaced meanwhile; only the log has: {outcome.detail}"
                )

    def publish(self, moves: Sequence[Move], renewing: Sequence[tuple[str, Step]] = ()) -> None:
        """One push for the moves, the renewals and all that is recorded. Raises LostRace on an old view."""
        hub = self._hub
        with hub.refs.locked():
            writes: dict[str, bytes] = {}
            for move in moves:
                if not self._still_stands(move):
                    raise LostRace(f"step {move.before.id} was changed by another tick")
                writes |= hub.stored(move.name).drafts([move.after]) | hub.mailbox.spending(move.questions, time.time())
            for name, held in renewing:
                step = hub.stored(name).stored().get(held.id)
                if step and step.state == "running" and step.token == held.token:
                    writes |= hub.stored(name).drafts([attempt.renewed(step)])
            entries = [*self._entries, *(self._entry(move.name, move.after) for move in moves)]
            # With no push to share, the log is written just after a claim, while the command runs.
            later = entries if moves and not hub.refs.remote and len(entries) < _POSTPONED else []
            log = {} if later else self.log.writes(entries)
            headers = {hub.stored(move.name).header_ref for move in moves}
            hub.refs.publish(writes | log, guards=headers, witnesses=log or writes)
        self._entries = later
        for move in moves:
            self.advanced |= move.after.state != "running"
            self._announce(move.name, move.after)

    def close(self, wants: Sequence[Want]) -> None:
        """Log new wants and the end of the run, and publish. A tick that changed nothing writes nothing."""
        refs = self._hub.refs

        def ending(entries: list[Entry]) -> dict[str, bytes]:
            if not (entries or self.log.opened):
                return {}
            counts = sum(self.tallies.values(), collections.Counter[str]())
            chain = self._first_chain or (entries[0].get("chain") if entries else None)
            return self.log.writes([*entries, entry("end", chain=chain, **counts)])

        def finish() -> None:
            writes, entries = planner.logging_of(self._hub, wants)
            log = ending([*self._entries, *entries])
            refs.publish(writes | log, witnesses=log)

        try:
            refs.decide(finish, pull=False)
        except GitError:
            refs.decide(lambda: refs.record(ending(self._entries)), pull=False)
            raise

    def _still_stands(self, move: Move) -> bool:
        chain, step = self._hub.chain(move.name), move.before
        if chain.fault or chain.header != move.header or chain.steps.get(step.id) != step:
            return False
        if step.state != "pending":
            return True
        asked = on_step(self._hub.mailbox.all(), chain, step.id) if step.kind == "question" else []
        same_questions = list(move.questions) == asked or (move.after.state == "stale" and "precheck" in step.fields)
        same_plan = self._hub.stored(move.name).plan_version == move.plan_version
        return same_questions and step.id in chain.progress.ready and (same_plan or "signature" not in chain.header)

    def _entry(self, name: str, step: Step) -> Entry:
        self._first_chain = self._first_chain or step.get("chain")
        about = {"chain": step.get("chain"), "name": name or None, "step": step.id, "state": step.state}
        if step.state == "running":
            return entry("step", **about, kind=step.kind, repo=step.get("repo"), ticket=step.get("ticket"))
        return entry("step", **about, detail=step.detail)

    def _announce(self, name: str, step: Step) -> None:
        kind = "requeued" if step.state == "pending" else step.state
        self.tell(kind, name, step, "" if kind == "running" else step.detail)
