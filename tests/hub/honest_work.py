"""Random but honest work on one hub, through the product's own writes. It notes the hub's refs after each push."""

import contextlib
import json
from typing import NamedTuple
from unittest import mock

from karr_foundation import KarrError
from karr_foundation.documents import reader
from karr_foundation.execution import job_starts
from karr_foundation.execution.context import MachineContext
from karr_foundation.execution.kinds.decisions import CallJob
from karr_foundation.execution.queues import Queues
from karr_foundation.execution.scheduler import admission, cancel_after
from karr_foundation.execution.scheduler.publisher import StepPublisher
from karr_foundation.hub import claims, folding, log_pruning, replacing, step_update
from karr_foundation.hub.commit import unfold
from karr_foundation.hub.layout import JOB_COPIES, job_ref
from karr_foundation.hub.step_writer import EndedAttempt, StepWriter
from karr_foundation.local import observations
from karr_foundation.machine import config
from karr_foundation.model import stamps
from karr_foundation.model.planning.fan_out import find_nothing
from karr_foundation.model.record import updated
from karr_foundation.model.running import attempt, calls, conditions, holds
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.running.transition import Transition
from karr_foundation.model.steering.commands import SteeringCommand
from karr_foundation.model.step import Claim, Result, StepAddress
from karr_foundation.operations import amend, jobs, plan, queues, steer
from karr_foundation.operations.actor import Actor
from tests.support.jobs import DAY, HOUR, NOON

SCHEDULES = ["* * * * *", "*/10 * * * *", "@hourly", "@daily"]
UNSTARTED = Outcome("unstarted", "claimed, but never started")


class Moment(NamedTuple):
    """The hub after one push."""

    move: str
    refs: dict
    chains: dict
    """The id of each name's chain."""
    work: frozenset
    """Each (chain's id, step, token) whose command has ended, and each (job's `added`, name, time) that started."""


class HonestWork:
    """Machines and people at work. `now` is the clock of whoever acts, which the caller lets `time.time` give."""

    def __init__(self, hub, chance):
        self.hub, self.chance = hub, chance
        self.real_time = self.now = NOON + 0.5
        self.clock_errors = chance.choice([[0], [0, 0, 0, 7.3 * DAY, 2.1 * HOUR, -1.7 * HOUR, -3.2 * DAY]])
        self.names = chance.choice([[""], ["n"], ["n"], ["n"], ["", "m", "n"]])
        self.moments = [Moment("start", {}, {}, frozenset())]
        self._work, self._claims = set(), []
        self._writer = StepWriter(hub, "host", "host", None)
        machine = MachineContext(hub, config.load(None), None)
        self._actor = Actor(lambda: machine, lambda warning: None)
        hub.refs.pull = lambda max_age=0: None  # Nobody else writes here, so listing the refs again only takes time.

    def play(self, turns):
        chance = self.chance
        on_steps, on_chains, on_jobs = chance.choice([(1, 0.2, 0), (0.3, 1, 0), (0.3, 0.3, 1), (1, 1, 1)])
        moves = {self.claim: 6, self.end: 3, self.give_back: 3, self.lose: 2, self.renew: 0.5, self.time_out: 1.5}
        moves |= {self.run_out_of_time: 1}
        moves |= {self.steer: 1, self.rewrite: 0.2}
        moves = {move: weight * on_steps for move, weight in moves.items()}
        moves |= {self.plan: 3 * on_chains, self.finish: 4 * on_chains, self.amend: on_chains}
        moves |= {self.clear: on_chains, self.forget: on_chains, self.unfold: on_chains / 2}
        moves |= {self.archive: 1}
        moves |= {self.add_job: 2 * on_jobs, self.remove_job: on_jobs / 2, self.due: 8 * on_jobs, self.start: on_jobs}
        moves |= {self.mend: on_jobs, self.pause_job: on_jobs, self.job_by_0_2: 1.5 * on_jobs}
        moves |= {self.queue: 2 * on_jobs, self.unqueue: on_jobs / 2, self.move_queues: 3 * on_jobs}
        for _ in range(turns):
            self.real_time += chance.choice([0, 0, 0, 1, 61, HOUR + 1])
            self.now, name = self.real_time + chance.choice(self.clock_errors), chance.choice(self.names)
            move = chance.choices(list(moves), moves.values())[0]
            if not (self.hub.header(name) or self.hub.jobs.find(name)):
                move = self.add_job if name and chance.random() < on_jobs else self.plan
            self._make(move, name)

    def _make(self, move, name):
        with contextlib.suppress(KarrError):
            move(name)
        if (refs := dict(self.hub.refs.refs)) != self.moments[-1].refs:
            self.moments.append(Moment(move.__name__, refs, self.hub.ids(), frozenset(self._work)))

    def claim(self, name):
        """Deal with a ready step as a tick would."""
        chain = self.hub.chain(name)
        if chain.ready() and not chain.paused:
            step = self.chance.choice(chain.ready())
            if step.job and isinstance(decision := admission.probe(self._actor.machine, chain, step), CallJob):
                after = calls.marked(step, decision.call, stamps.token(), self.now)
                self._writer.publish([Transition(chain, after, start=decision.start)])
                return
            if why := holds.why_held(step):
                after = attempt.gone_stale(step, why, self.now)
            elif outcome := conditions.outcome_without_running(chain, step):
                after = attempt.settled_unclaimed(step, outcome, "run", self.now)
            else:
                after = attempt.claimed(step, Claim(token=stamps.token(), lease=60), self.now)
                self._claims.append((name, after))
            self._writer.publish([Transition(chain, after)])

    def end(self, name):
        endings = [("done", 0), ("errored", 1), ("errored", None), ("interrupted", None), ("lost", None)]
        ending, code = self.chance.choice(endings)
        self._settle(Outcome(ending, ending, Result(exit=code)))

    def give_back(self, name):
        """The reply to a claim was lost, so its command never began."""
        self._settle(UNSTARTED)

    def _settle(self, outcome, position=None):
        """End a claim. Its machine may have been cut off, and then merges its result with what others have written."""
        if not self._claims:
            return
        name, claimed = self._claims.pop(self.chance.randrange(len(self._claims)) if position is None else position)
        address, hub = StepAddress(name, claimed.id), self.hub
        if not attempt.awaits(stored := hub.stored_step(address), claimed.token):
            return
        if outcome.result.exit is not None:
            self._work.add((claimed.chain, claimed.id, claimed.token))
        if self.chance.random() < 0.5:
            self._writer.record([EndedAttempt(address, claimed.token, outcome)])
        else:
            merged = attempt.merged(attempt.settled(claimed, outcome, self._writer.run, self.now), stored)
            hub.decide(lambda: hub.refs.publish(hub.step_writes(name, [merged])))

    def lose(self, name):
        chain = self.hub.chain(name)
        if running := [step for step in chain.having("running") if step.claim.lease]:
            lost = attempt.settled(self.chance.choice(running), Outcome("lost", "lost", Result(silent=True)), "run", 0)
            self._writer.publish([Transition(chain, lost)])

    def renew(self, name):
        claims.renew(self.hub, {step.token: StepAddress(name, step.id) for name, step in self._claims})

    def time_out(self, name):
        """Fail a ready step by its `start_within`."""
        if ready := (chain := self.hub.chain(name)).ready():
            outcome = Outcome("failed", "no machine started it within 1s")
            after = attempt.settled_unclaimed(self.chance.choice(ready), outcome, "run", self.now)
            self._writer.publish([Transition(chain, after)])

    def run_out_of_time(self, name):
        """Let the scheduler find that a chain's `cancel_after` is over, and that its clean-ups are stuck."""
        ages = [self.chance.choice([0, DAY]), DAY]  # The chain's own age is asked for first.
        with mock.patch.object(observations, "observe", lambda _, topic, keys: dict.fromkeys(keys, ages.pop())):
            cancel_after.enforce(self._actor.machine, name, lambda event: None)

    def steer(self, name):
        action = self.chance.choice(["retry", "retry", "skip", "cancel", "pause", "resume", "resume"])
        steps = [self.chance.choice("ab")] if action in ("retry", "skip", "cancel") else []
        steer.steer(self._actor, name, SteeringCommand(action, steps, force=self.chance.random() < 0.3))

    def rewrite(self, name):
        """A program sets a step back through the library."""
        fresh = {"state": "pending", "attempts": 0}
        step_update.update_step(self.hub, StepAddress(name, "a"), lambda step: {**step.fields, **fresh})

    def finish(self, name):
        """Run a chain to its end, and fold it."""
        self._make(self.skip_failures, name)
        for _ in self.hub.chain(name).steps:
            self._make(self.claim, name)
            self._make(self.succeed, name)
        self._make(self.fold, name)

    def skip_failures(self, name):
        failed = [step.id for step in self.hub.chain(name).having("failed", "stale")]
        steer.steer(self._actor, name, SteeringCommand("skip", failed))

    def succeed(self, name):
        self._settle(Outcome("done", "done", Result(exit=0)), -1)

    def fold(self, name):
        for chain in self.hub.live_chains(name):
            folding.fold_if_finished(self.hub, chain, every_format=True)

    def unfold(self, name):
        self.hub.decide(lambda: unfold(self.hub, name))

    def plan(self, name):
        plan.store(self._actor, name, plan.check(self._actor, self._document(name), {}, name), force=True)

    def amend(self, name):
        amend.store(self._actor, amend.check(self._actor, name, self._document(name), {}))

    def mend(self, name):
        amend.store(self._actor, amend.check_job(self._actor, name))

    def clear(self, name):
        replacing.clear_chain(self.hub, name, "me")

    def forget(self, name):
        replacing.clear_chain(self.hub, name, "me", forget=True)

    def archive(self, name):
        """Move nearly all finished logs to the archive, and drop the oldest."""
        self._make(self.end_run, name)
        with mock.patch.object(log_pruning, "STAYING", 1):
            self.hub.logs.prune(0, self.chance.choice([0, 4]), by_clock=True)

    def end_run(self, name):
        self._writer.close([], {})
        self._writer = StepWriter(self.hub, "host", "host", None)

    def add_job(self, name):
        timing = {"schedule": self.chance.choice(SCHEDULES), "overlap": self.chance.choice(["skip", "skip", "wait"])}
        document = self._document(name, **timing, catch_up=self.chance.choice([60, DAY]))
        jobs.add(self._actor, jobs.check(self._actor, document))

    def remove_job(self, name):
        jobs.remove(self._actor, name)
        self.real_time += 1  # Only the second of its adding tells a job from an earlier one of its name.

    def pause_job(self, name):
        steer.steer(self._actor, name, SteeringCommand(self.chance.choice(["pause", "resume"]), []))

    def job_by_0_2(self, name):
        """Write a job as release 0.2 does. Its `pause` keeps unknown keys, and its `job add` drops them."""
        if not (job := self.hub.jobs.find(name)) or JOB_COPIES + name in self.hub.refs.refs:
            return
        added = {"lineage": None, "results": None, "blocked": None, "queue": None, "document": job.document + " "}
        changes = self.chance.choice([{"paused": "0.2"}, {"paused": None}, added])
        payload = json.dumps(updated(job.fields, {**changes, "token": stamps.token()})).encode()
        self.hub.decide(lambda: self.hub.refs.publish({job_ref(name): payload}))

    def due(self, name):
        if (turnout := job_starts.at_due_time(self.hub, name, find_nothing)) and turnout.starts:
            self._work.add((turnout.job.added, name, turnout.starts))

    def start(self, name):
        self.hub.pull()
        job_starts.by_hand(self.hub, name, {}, find_nothing, "me", None)

    def queue(self, name):
        queues.queue(self._actor, name, {}, self.chance.choice([None, "key"]))

    def unqueue(self, name):
        queues.unqueue(self._actor, name)

    def move_queues(self, name):
        """Begin starts, pass cancels on and end calls, as a tick would."""
        machine = self._actor.machine
        publisher = StepPublisher(machine, lambda event: None)
        Queues(machine, publisher, lambda event: None).move_on(None, lambda name: True, lambda: True)

    def _document(self, name, **header):
        chance = self.chance
        keys = {"retries": 2, "retry_delay": 1, "rerun_if_lost": True, "may_fail": True}
        steps = [{"id": id, "command": "work"} for id in chance.choice(["a", "a", "ab"])]
        steps = [step | {key: value for key, value in keys.items() if chance.random() < 0.4} for step in steps]
        for step in steps:
            if "retries" not in step:
                step.pop("retry_delay", None)
        if len(self.names) > 1 and self.hub.jobs.all() and chance.random() < 0.5:
            steps[0] = {"id": "a", "job": chance.choice("mn")}
        if steps[1:]:
            steps[1] |= chance.choice([{}, {"needs": "a"}, *({"needs": "a", "when": w} for w in ("always", "failed"))])
        header |= {"cancel_after": 60} if chance.random() < 0.5 else {}
        header |= {"keep": chance.choice([1, 1, 2, 100]), "steps": steps} | ({"name": name} if name else {})
        return reader.parse(json.dumps(header).encode(), "a document")
