"""The steps that a tick has decided on or is running, with their locks and leases."""

import codecs
import collections
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..errors import KarrError
from ..machine import output
from ..machine.journal import Journal
from ..machine.locks import Holds
from ..machine.watchdog import Watchdog
from ..model import attempt
from ..model.attempt import Outcome
from ..model.step import Step
from .candidates import Candidate, Candidates
from .events import Alarm, Event, Report
from .job import Job
from .ledger import Move
from .site import Site
from .verdicts import Work


class Pick(NamedTuple):
    candidate: Candidate
    move: Move
    holds: Holds
    work: Work | None


class Crew:
    def __init__(self, site: Site, journal: Journal, candidates: Candidates, alarm: Alarm, echo: Report | None) -> None:
        self.running: dict[str, tuple[Pick, Job]] = {}
        """By token."""
        self.locks: collections.Counter[Path] = collections.Counter()
        self._site = site
        self._journal = journal
        self._candidates = candidates
        self._alarm = alarm
        self._echo = echo

    def steps(self) -> list[tuple[str, Step]]:
        """Each running step as it was claimed, with its chain's name."""
        return [(pick.move.name, pick.move.after) for pick, _ in self.running.values()]

    def finished(self) -> list[tuple[Pick, Job]]:
        return [(pick, job) for pick, job in self.running.values() if job.finished]

    def hold(self, pick: Pick) -> None:
        self.locks.update(pick.holds.paths)

    def release(self, pick: Pick) -> None:
        pick.holds.release()
        self.locks.subtract(pick.holds.paths)
        self._candidates.wake(pick.holds.paths)

    def start(self, pick: Pick, work: Work, claimed_at: float) -> None:
        name, step, site = pick.move.name, pick.move.after, self._site
        job = Job(str(step.token), work, self._journal, self._alarm)
        job.share_output = bool(step.get("share_output"))
        job.watchdog = Watchdog(site.config.lease, claimed_at) if step.get("rerun_if_lost") else None
        job.echo = _echoing(self._echo, name, step) if self._echo else None
        identity = {"KARR_CHAIN": step.get("chain"), "KARR_CHAIN_NAME": name, "KARR_STEP": step.id}
        environment = {**site.environment, **identity, "KARR_ATTEMPT": str(step.get("attempts")), "PROMPT": ""}
        self._stop_if_unwanted(pick, job)
        job.start(environment, output.path_of(site.state, step.get("chain"), step.id, step.get("attempts")))
        self.running[job.token] = pick, job

    def collect(self) -> bool:
        """Put the outcome of each job that has ended into the journal, and say whether any had."""
        ended = self.finished()
        for pick, job in ended:
            del self.running[job.token]
            try:
                job.conclude()
            except (KarrError, OSError) as error:
                self._journal.ended(job.token, Outcome("failed", f"the agent's work could not be judged: {error}"))
            finally:
                self.release(pick)
        return bool(ended)

    def renewed(self, at: float) -> None:
        for pick, job in self.running.values():
            step = self._present(pick)
            if job.watchdog and step and step.state == "running" and step.token == job.token:
                job.watchdog.renew(at)

    def stop_unwanted(self) -> None:
        """Stop each command whose step was cancelled, retried or replaced."""
        for pick, job in self.running.values():
            self._stop_if_unwanted(pick, job)

    def linger(self, seconds: float) -> None:
        """Once one job has ended, give those that are about to the chance to share the next push."""
        limit = time.monotonic() + seconds
        while time.monotonic() < limit and 0 < len(self.finished()) < len(self.running):
            self._alarm.wait(limit - time.monotonic())

    def abandon(self) -> None:
        """After an unexpected error: end every command. The journal tells the next tick."""
        for _, job in self.running.values():
            job.stop(Outcome("interrupted", "interrupted: its tick failed"))
        while self.running:
            if not self.collect():
                self._alarm.wait(0.1)

    def _stop_if_unwanted(self, pick: Pick, job: Job) -> None:
        step = self._present(pick)
        if not step or not attempt.awaits(step, job.token):
            # Half a push, or garbage in the ref, is no reason to end running work.
            chain = self._site.hub.chain(pick.move.name)
            if step or not (chain.fault or pick.move.after.id in chain.broken):
                job.stop(Outcome("failed", "stopped: its step was replaced or reset"))
        elif step.get("cancel"):
            job.stop(Outcome("failed", f"cancelled by {step.get('cancel')}"))
        elif step.state == "pending":
            job.stop(Outcome("interrupted", "stopped: another machine found its lease run out"))

    def _present(self, pick: Pick) -> Step | None:
        return self._site.hub.stored(pick.move.name).stored().get(pick.move.after.id)


def _echoing(report: Report, name: str, step: Step) -> Callable[[bytes], None]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return lambda chunk: report(Event("output", decoder.decode(chunk), name, step))
