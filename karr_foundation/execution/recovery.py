"""Claims whose holder is gone: those of this machine's dead ticks, and those that have gone silent."""

import contextlib
import time
from collections.abc import Collection, Iterable

from ..hub import planner
from ..machine import groups, sightings
from ..machine.config import host_name
from ..machine.journal import Journal, Note
from ..model import attempt
from ..model.attempt import Outcome
from ..model.chain import Chain
from ..model.stamps import span
from .ledger import Ledger, Move
from .site import Site


def recover(site: Site) -> None:
    """For commands that a running step would stop: first account for the steps of this clone's dead ticks."""
    ledger = Ledger(site, lambda event: site.warn(f"step {event.step and event.step.id}: {event.text}"))
    with contextlib.closing(Recovery(site, ledger)) as recovery:
        if recovery.adopt():
            site.hub.refs.pull()
            recovery.account((), pulled=True)
            ledger.close([])


class Recovery:
    def __init__(self, site: Site, ledger: Ledger) -> None:
        self.journal = Journal.new(site.state)
        self.dead_turns: set[str] = set()
        """Tokens of coordinator calls that died with their tick."""
        self._site = site
        self._ledger = ledger
        self._adopted: list[Journal] = []

    def adopt(self) -> bool:
        """Take over the journals of dead ticks, end what those left running, and say whether we hold any."""
        for journal in Journal.abandoned(self._site.state):
            self._adopted.append(journal)
            for note in journal.notes.values():
                if note.group and not note.outcome:
                    groups.end_orphan(note.group, note.born, note.token)
        return bool(self._adopted)

    def account(self, busy: Collection[str], *, pulled: bool) -> None:
        """Record the outcome of each noted claim but the `busy` ones, which this tick is still working on.

        Without a fresh pull our refs may not show a claim that did land, so only our own finished work counts.
        """
        due: list[tuple[Journal, Note, Outcome]] = []
        for journal in [self.journal, *self._adopted] if pulled else [self.journal]:
            for note in list(journal.notes.values()):
                if note.token not in busy and (pulled or note.outcome) and (outcome := self._outcome(note)):
                    due.append((journal, note, outcome))
        if steps := [(note, outcome) for _, note, outcome in due if note.step]:
            self._ledger.record(steps)
        for journal, note, _ in due:
            journal.accounted_for(note.token)

    def silent(self, chains: Iterable[Chain], ours: Collection[str]) -> list[Move]:
        """A move for each claim that this machine has seen unchanged for its whole lease."""
        hub, moves = self._site.hub, []
        for chain in chains:
            if chain.fault:
                continue
            held = [step for step in chain.having("running") if step.claim.get("lease") and step.token not in ours]
            versions = {step.id: hub.refs.refs[hub.stored(chain.name).step_ref(step.id)] for step in held}
            silences = sightings.silences(self._site.state, f"chain {chain.name}", versions)
            for step in held:
                if silences[step.id] >= step.claim["lease"]:
                    detail = f"lost: {step.claim.get('host')} was silent for its lease of {span(step.claim['lease'])}"
                    detail += "" if step.get("rerun_if_lost") else ", and may still be running it"
                    after = attempt.settled(step, Outcome("lost", detail), self._ledger.log.run, time.time())
                    moves.append(Move(chain.name, chain.header, 0, step, after))
        return moves

    def close(self) -> None:
        for journal in (self.journal, *self._adopted):
            journal.close()

    def _outcome(self, note: Note) -> Outcome | None:
        """None while the note must be kept."""
        hub = self._site.hub
        lost = Outcome("lost", f"lost: its tick on {host_name()} died while it ran")
        if not note.step:
            turn = planner.turn(hub)
            if turn.get("state") != "running" or turn.get("claim", {}).get("token") != note.token:
                return lost
            self.dead_turns.add(note.token)
            return None
        if note.outcome:
            return note.outcome
        if hub.refs.refs.get(hub.stored(note.name).step_ref(note.step)) == note.base:
            return None  # A push can land seconds after it was reported as failed.
        return lost if note.may_have_started else Outcome("unstarted", "claimed, but never started")
