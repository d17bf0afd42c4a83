"""Accounts for every claim: this tick's own, those of this clone's dead ticks, and those that have gone silent."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Sequence

from ...hub import claims, planner
from ...hub.step_writer import EndedAttempt
from ...local import identity, observations
from ...machine import groups
from ...machine.journal import Journal, JournalEntry
from ...model.chain import Chain
from ...model.claims import COORDINATOR_TURN, Claimable
from ...model.reporting.replanning import Turn
from ...model.running import attempt
from ...model.running.attempt import Outcome
from ...model.running.transition import Transition
from ...model.stamps import span
from ...model.step import Result, Step, StepAddress
from ..context import MachineContext


def silent_steps(machine: MachineContext, chain: Chain, running: Sequence[Step]) -> list[Step]:
    """Return those of the `running` steps that this machine has seen unchanged for their whole lease."""
    versions = {step.id: str(claims.version(machine.hub, StepAddress(chain.name, step.id))) for step in running}
    seconds = observations.observe(machine.state, f"chain {chain.name}", set(versions.values()))
    return [step for step in running if seconds[versions[step.id]] >= step.claim.lease]


def give_up_unsaved(machine: MachineContext) -> None:
    """Unlock the journals that wait for this process's next tick, since none will come. Print what they still lack."""
    while machine.unsaved_journals:
        with contextlib.closing(machine.unsaved_journals.pop()) as journal:
            for entry in journal.save_outcomes():
                if isinstance(entry.subject, StepAddress) and entry.outcome:
                    machine.warn(
                        f"step {entry.subject.step} ended ({entry.outcome.detail}), "
                        "but that cannot be written to this clone, so the step will count as lost"
                    )


class Recovery:
    """Holds this tick's journal and those that it has adopted, and sees that each entry reaches the refs."""

    def __init__(self, machine: MachineContext) -> None:
        self.journal = Journal.new(machine.state)
        self._machine = machine
        self._adopted, machine.unsaved_journals = machine.unsaved_journals, []
        self._dead_turn: str | None = None

    def note_claim(self, token: str, subject: Claimable) -> None:
        """Put a claim into the journal. That must happen before it is pushed."""
        self.journal.claiming(token, subject, claims.version(self._machine.hub, subject))

    def adopt_dead_ticks(self) -> bool:
        """Take over the journals of dead ticks, end their leftover commands, and say whether we hold such a journal."""
        for journal in Journal.abandoned(self._machine.state):
            self._adopted.append(journal)
            for entry in [entry for entry in journal.entries.values() if not entry.outcome]:
                if not self._proves_death(journal, entry):
                    journal.accounted_for(entry.token)  # Wait for its lease to run out, as for a remote claim.
                elif entry.group and groups.is_orphan(entry.group, entry.born, entry.token):
                    groups.end(entry.group)
        return bool(self._adopted)

    def account(self, record: Callable[[Sequence[EndedAttempt]], None], *, busy: Collection[str], pulled: bool) -> None:
        """Pass `record` the outcome of each claim in the journals, except for the `busy` claims, which still run.

        Without a fresh pull our refs may not show a claim that did land, so only our own finished work counts then.
        """
        due: list[tuple[Journal, JournalEntry, Outcome]] = []
        for journal in [self.journal, *self._adopted] if pulled else [self.journal]:
            for entry in list(journal.entries.values()):
                if entry.token not in busy and (pulled or entry.outcome) and (outcome := self._outcome(entry)):
                    due.append((journal, entry, outcome))
        if steps := [EndedAttempt(e.subject, e.token, end) for _, e, end in due if isinstance(e.subject, StepAddress)]:
            record(steps)
        for journal, entry, _ in due:
            journal.accounted_for(entry.token)
        for journal in [journal for journal in self._adopted if not journal.entries]:
            self._adopted.remove(journal)
            journal.close()

    def takeovers(self, chains: Iterable[Chain], ours: Collection[str], run: str) -> list[Transition]:
        """Return a transition to lost for each claim of another tick that has been silent for its whole lease."""
        found = []
        for chain in (chain for chain in chains if not chain.fault):
            held = [step for step in chain.having("running") if step.claim.lease and step.token not in ours]
            if self._machine.hub.is_own:
                found += self._left_by_an_earlier_worker(chain, held, run)
                continue
            silent = silent_steps(self._machine, chain, held)
            # A tick of this clone that still lives may be slow or frozen, but its command is not lost.
            alive = Journal.open_tokens(self._machine.state) if silent else ()
            for step in (step for step in silent if step.token not in alive):
                detail = f"lost: {step.claim.holder} was silent for its lease of {span(step.claim.lease)}"
                detail += "" if step.rerun_if_lost else ", and may still be running it"
                lost = Outcome("lost", detail, Result(silent=True))
                found.append(Transition(chain, attempt.settled(step, lost, run, time.time())))
        return found

    def turn_is_lost(self, turn: Turn) -> bool:
        """Say whether the holder of the coordinator's running turn has died here, or been silent for its lease."""
        if self._dead_turn is not None and turn.claim.token == self._dead_turn:
            return True
        version = str(claims.version(self._machine.hub, COORDINATOR_TURN))
        seconds = observations.observe(self._machine.state, "coordinator", [version])[version]
        return seconds >= turn.claim.lease and turn.claim.token not in Journal.open_tokens(self._machine.state)

    def close(self) -> None:
        """Unlock the journals. One with a result that could not be written goes to this process's next tick."""
        for journal in (self.journal, *self._adopted):
            if journal.save_outcomes():
                self._machine.unsaved_journals.append(journal)
            else:
                journal.close()

    def _left_by_an_earlier_worker(self, chain: Chain, held: Sequence[Step], run: str) -> list[Transition]:
        """Find the claims in a machine's own hub that no journal has, as after a power cut. No other tick has them."""
        alive = Journal.open_tokens(self._machine.state) if held else ()
        lost = Outcome("lost", f"lost: the worker on {self._machine.config.name} died while it ran")
        return [Transition(chain, attempt.settled(s, lost, run, time.time())) for s in held if s.token not in alive]

    def _proves_death(self, journal: Journal, entry: JournalEntry) -> bool:
        """Say whether an unlocked journal shows that its tick is dead, and not merely that it was copied.

        A restarted machine looks just like a machine image that was taken during the step and started elsewhere.
        So after a reboot, death is certain only in a clone without a remote, where no other machine takes part.
        """
        if entry.boot == identity.boot():
            return journal.is_from_this_clone
        return not self._machine.hub.remote_url

    def _outcome(self, entry: JournalEntry) -> Outcome | None:
        """Return what became of a claim that nobody is working on, or None while its entry must be kept."""
        hub = self._machine.hub
        lost = Outcome("lost", f"lost: the worker or tick on {self._machine.config.name} died while it ran")
        if not entry.outcome and entry.group and groups.is_orphan(entry.group, entry.born, entry.token):
            claims.renew(hub, {entry.token: entry.subject}, {entry.token: groups.why_unendable(entry.group)})
            return None
        if entry.subject is COORDINATOR_TURN:
            if not planner.last_turn(hub).is_held_by(entry.token):
                return lost
            self._dead_turn = entry.token
            return None
        if entry.outcome:
            return entry.outcome
        if claims.version(hub, entry.subject) == entry.base:
            return None  # A push can land seconds after it was reported as failed.
        return lost if entry.may_have_started else Outcome("unstarted", "claimed, but never started")
