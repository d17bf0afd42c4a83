"""Turns ready steps into decisions, as far as this tick has room for them."""

import time
from collections.abc import Callable, Sequence

from ..machine.locks import Busy, Holds
from ..model import attempt, stamps
from ..model.chain import Chain
from ..model.step import Step
from . import admission
from .candidates import Candidate, Candidates
from .crew import Crew, Pick
from .ledger import Ledger, Move
from .site import Site
from .verdicts import Leave, Settle, Stale, Work

_BATCH = 100  # Decisions that need no command, in one push.
_SECOND_LOOK = 2  # Seconds between looks at waiting steps, in a persistent tick.


class Picker:
    def __init__(self, site: Site, candidates: Candidates, crew: Crew, ledger: Ledger) -> None:
        self.wants_pull = False
        self.due_at: float | None = None
        """When the first retry that this machine could take is due."""
        self.persistent = False
        """Look at waiting steps again while others run, so that a long step holds up no retry or answer."""
        self._looked_at = time.monotonic()
        self._told: set[tuple[Candidate, str]] = set()
        self._site = site
        self._candidates = candidates
        self._crew = crew
        self._ledger = ledger

    def pick(self, chains: Sequence[Chain], slots: int, *, fresh: bool, hurried: Callable[[], bool]) -> list[Pick]:
        """`fresh`: nothing has run since the last pull. `hurried`: a lease needs the tick's attention."""
        if self.persistent and slots > 0 and self._crew.running and time.monotonic() >= self._looked_at + _SECOND_LOOK:
            self._candidates.reopen()
            self._looked_at, self.due_at = time.monotonic(), None
        workable = {}
        for chain in chains:
            if chain.fault or chain.paused or self._site.distrust(chain):
                self._candidates.suspend(chain.name)
            else:
                self._candidates.feed(chain)
                workable[chain.name] = chain
        picks: list[Pick] = []
        self.wants_pull = False
        while slots > 0 and len(picks) < _BATCH and (candidate := self._candidates.pop()):
            found = workable.get(candidate.name)
            if not found or found.id != candidate.chain or candidate.step not in found.progress.ready:
                self._candidates.withdraw(candidate)
                continue
            step = found.steps[candidate.step]
            if step.kind == "question" and not fresh:
                self._candidates.put_back(candidate)
                self.wants_pull = True
                break
            if pick := self._consider(candidate, found, step):
                picks.append(pick)
                slots -= pick.work is not None
            if hurried():
                break
        return picks

    def _consider(self, candidate: Candidate, chain: Chain, step: Step) -> Pick | None:
        holds = Holds()
        try:
            verdict = admission.consider(self._site, chain, step, holds)
        except Busy as busy:
            verdict = Leave(str(busy))
            if self._crew.locks[busy.resource.path]:
                holds.release()
                self._candidates.park(candidate, busy.resource)
                return None
        except OSError as error:
            verdict = Leave(str(error))
            self._site.warn(f"step {step.id} cannot run here: {error}")
        if not isinstance(verdict, Work):
            holds.release()
            holds = Holds()
        if isinstance(verdict, Leave):
            if verdict.due_in is not None:
                due_at = time.monotonic() + verdict.due_in
                self.due_at = min(due_at, self.due_at or due_at)
            if (candidate, verdict.kind) not in self._told:
                self._told.add((candidate, verdict.kind))
                self._ledger.tell(verdict.kind, chain.name, step, verdict.reason)
            return None
        questions = verdict.questions if isinstance(verdict, Settle) else ()
        version = self._site.hub.stored(chain.name).plan_version
        move = Move(chain.name, chain.header, version, step, self._decided(step, verdict), questions)
        pick = Pick(candidate, move, holds, verdict if isinstance(verdict, Work) else None)
        self._crew.hold(pick)
        return pick

    def _decided(self, step: Step, verdict: Stale | Settle | Work) -> Step:
        now, claim = time.time(), self._site.claim(stamps.token())
        if isinstance(verdict, Stale):
            return attempt.gone_stale(step, verdict.reason, now)
        if isinstance(verdict, Work):
            return attempt.claimed(step, claim, now, verdict.claim_name)
        return attempt.settled(attempt.claimed(step, claim, now), verdict.outcome, self._ledger.log.run, now)
