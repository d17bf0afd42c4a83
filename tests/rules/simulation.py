"""Works random chains on the pure model, with machines that have old views and a person who steers at random.

python -m tests.rules.simulation FIRST_SEED END
"""

import collections
import contextlib
import random
import sys

from karr_foundation import KarrError
from karr_foundation.documents.reader import Document
from karr_foundation.model.planning import plan, resuming
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.reporting import reasons
from karr_foundation.model.running import attempt, cleanups, conditions, holds
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.running.transition import Transition
from karr_foundation.model.steering import amending, revisions, time_limit
from karr_foundation.model.steering.commands import SteeringCommand
from karr_foundation.model.step import Claim, Result
from tests.rules import random_chains
from tests.rules.referee import Moment, Referee, Violation
from tests.support.fan_outs import chain_of, changed

TURNS = 70


class Simulation:
    """A hub on which a push lands if the header, the refs that it writes and its rivals are as its machine saw them."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.referee, self.story = Referee(), []
        self.document = random_chains.document(self.chance)
        self.attempts = {}
        """Each command that is still at work, as its claim stored its step."""
        self.store(checked(Document(self.document)))
        self.referee.planned(self.document, self.now)

    def play(self):
        """Take random turns, and let the chain come to rest now and then and at the end."""
        chance = self.chance
        losses, steering = chance.choice([0, 2, 5]), chance.choice([0, 1, 3])
        self.odds = chance.choice([0.1, 0.3])
        moves = {self.take: 10, self.end: 5, self.lose: losses, self.steer: steering, self.rest: 0.3}
        moves |= {self.amend: steering / 8, self.replan: steering / 5}
        moves |= {self.run_out: 1} if "cancel_after" in self.document else {}
        for _ in range(TURNS):
            chance.choices(list(moves), moves.values())[0]()
        while self.attempts or self.chain.ready():
            self.rest()
            self.end()
        self.rest()

    def store(self, planned):
        self.chain = chain_of(planned)
        self.now, self.views = moment(self.chain), []

    def land(self, text, written, revision=0, **of_the_header):
        """Make the next snapshot as the hub's reader does, and return the moments before and after."""
        self.story.append(f"{text}: " + ", ".join(f"{step.id} {step.state}" for step in written))
        chain, before = self.chain, self.now
        after = changed(chain, *written)
        assert comparable(after.progress) == comparable(Progress.of(after.steps)), "the index differs from a fresh one"
        self.views = [*self.views[-3:], (chain, before)]
        header = replace(chain.header, revision=chain.header.revision + revision, **of_the_header)
        self.chain = after._replace(header=header)
        self.now = Moment(before.steps | {step.id: step.fields for step in written})
        self.explain()
        return before, self.now

    def explain(self):
        """Each step that is neither done nor ready has a reason, and a retry that it suggests names real steps."""
        chain, effects = self.chain, reasons.failure_effects(self.chain)
        for step in chain.steps.values():
            reason = reasons.reason(chain, step, [], 0, effects)
            assert reason or step.state == "done" or step.id in chain.progress.ready, step.id
            assert not (reason and reason.fix[:1] == ("retry",)) or set(reason.fix[1:]) <= chain.steps.keys()

    def take(self, fresh=False):
        view, seen = self.chance.choice([(self.chain, self.now)] * 4 + ([] if fresh else self.views))
        if not (ready := view.ready()):
            return
        step = self.chance.choice(ready)
        transition = Transition(view, self.decided(view, step))
        written = [*transition.held, transition.after]
        leased = [*(step.id for step in written), *transition.rivals]
        if view.header == self.chain.header and all(view.steps[id] is self.chain.steps[id] for id in leased):
            self.referee.taken(step.id, seen, *self.land("take", written))
            if transition.after.state == "running":
                self.attempts[transition.after.token] = transition.after

    def decided(self, view, step):
        """Return a ready step as a tick would leave it."""
        if why := holds.why_held(step):
            return attempt.gone_stale(step, why, 0)
        if outcome := conditions.outcome_without_running(view, step):
            return attempt.settled_unclaimed(step, outcome, "run", 0)
        if self.chance.random() < 0.02 and not step.is_cleanup:
            return attempt.settled_unclaimed(step, Outcome("failed", "not started in time"), "run", 0)
        return attempt.claimed(step, Claim(token=f"t{len(self.story)}", lease=60), 0)

    def end(self, late=True):
        """End a command. Its machine may or may not have seen what became of the step meanwhile."""
        running = [s for s in self.attempts.values() if late or self.chain.steps.get(s.id, s).state == "running"]
        if not running:
            return
        claimed = self.attempts.pop(self.chance.choice(running).token)
        if not attempt.awaits(stored := self.chain.steps.get(claimed.id), claimed.token):
            return
        ending = "errored" if self.chance.random() < self.odds else "done"
        ending = "interrupted" if stored.cancel and self.chance.random() < 0.8 else ending
        outcome = Outcome(ending, ending, Result(exit=int(ending != "done")))
        is_cut_off = self.chance.random() < 0.5
        settled = attempt.settled(claimed if is_cut_off else stored, outcome, "run", 0)
        self.referee.ended(stored.id, *self.land("end", [attempt.merged(settled, stored) if is_cut_off else settled]))

    def lose(self):
        if running := self.chain.having("running"):
            lost = attempt.settled(self.chance.choice(running), Outcome("lost", "lost", Result(silent=True)), "run", 0)
            self.referee.ended(lost.id, *self.land("lose", [lost]))

    def steer(self):
        chain, chance = self.chain, self.chance
        action = chance.choice(["retry", "retry", "skip", "cancel"])
        groups = [id for id, step in chain.steps.items() if step.is_group]
        likely = [s.id for s in (chain.having("running") if action == "cancel" else chain.having("failed", "stale"))]
        named = [chance.choice(chance.choice([ids for ids in (list(chain.steps), groups, likely, likely) if ids]))]
        order = SteeringCommand(action, named, downstream=chance.random() < 0.2)
        with contextlib.suppress(KarrError):
            revision = order.revision(chain, "me", 0)
            if revision.steps:
                written = [replace(step) for step in (*revision.steps, *revision.touched)]
                out_of_time = chain.header.out_of_time and action == "cancel"
                moments = self.land(f"{action} {named[0]}", written, revision=1, out_of_time=out_of_time)
                self.referee.steered(action, named, *moments)

    def run_out(self):
        """The chain's `cancel_after` passes, or after that the wait for a clean-up to start."""
        chain = self.chain
        if not chain.is_still_going():
            return
        steps = time_limit.cancellation(chain, 0).steps
        if not chain.header.out_of_time:
            self.referee.ran_out(*self.land("time", steps, revision=1, out_of_time=True))
        elif ids := [step.id for step in time_limit.waiting_cleanups(chain)]:
            steps = revisions.cancel(chain, ids, attempt.OUT_OF_TIME, 0).steps
            self.referee.steered("cancel", ids, *self.land("drop", steps, revision=1))

    def amend(self):
        document = random_chains.edited(self.chance, self.document)
        with contextlib.suppress(KarrError):
            change = amending.amendment(self.chain, checked(Document(document)).steps)
            before, header = self.now, replace(self.chain.header, revision=self.chain.header.revision + 1)
            header = replace(header, out_of_time=False)
            self.story.append(f"amend: {change.renewed} start afresh in {document}")
            self.store(plan.Plan(tuple(change.steps), header, ()))
            self.document = document
            self.referee.steered("amend", [*change.renewed, *change.removed], before, self.now)

    def replan(self):
        if self.chain.having("running"):
            return
        document, before = Document(amending.exported(self.chain, keep_done=True)), self.now
        with contextlib.suppress(KarrError):
            planned = checked(document)
            resumed = resuming.checked(document, planned)
            self.story.append(f"plan: done are {[step.id for step in resumed.steps if step.state == 'done']}")
            self.store(resumed._replace(steps=cleanups.with_debts_of(self.chain, resumed.steps)))
            self.referee.replanned(resumed.warnings != planned.warnings, before, self.now)

    def rest(self):
        """Run all that can run, but leave the lost commands at work."""
        self.referee.clearing([step.id for step in cleanups.dropped(self.chain, [])])
        while self.chain.ready() or self.chain.having("running"):
            self.take(fresh=True)
            self.end(late=False)
        if not any(step.may_be_running for step in self.chain.steps.values() if step.member.group):
            self.referee.at_rest(self.now, self.chain.state())


def played(seeds):
    """Play each seed, and count what happened. A Violation gets the seed, its chain and the moves that led to it."""
    seen = collections.Counter()
    for seed in seeds:
        simulation = Simulation(seed)
        first = simulation.document
        try:
            simulation.play()
        except Violation as violation:
            violation.args = ("\n".join(map(str, [f"seed {seed}: {violation}", *first["steps"], *simulation.story])),)
            raise
        seen += simulation.referee.seen + collections.Counter(line.split()[0].strip(":") for line in simulation.story)
    return seen


def checked(document):
    return plan.check(document, find=random_chains.find_machines)


def moment(chain):
    return Moment({id: step.fields for id, step in chain.steps.items()})


def comparable(progress):
    return set(progress.ready), dict(progress.standings), progress.windows


if __name__ == "__main__":
    try:
        print(dict(played(range(*map(int, sys.argv[1:])))))
    except Violation as violation:
        sys.exit(str(violation))
