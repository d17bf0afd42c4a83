"""A fan-out under random claims on old views, failures, losses and steering."""

import contextlib
import os
import random

from karr_foundation import KarrError
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.running import attempt
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.steering import amending, revisions
from tests.support.fan_outs import PATCH, chain_of, changed, ended, patching, planned, taken

SEEDS = int(os.environ.get("TEST_WINDOW_SEEDS", "200"))
SHAPES = [
    PATCH,
    [{"id": "only", "command": "true", "retries": 1}],
    [PATCH[0] | {"if": "KARR_ITEM != b"}, PATCH[1] | {"may_fail": True}, PATCH[2]],
    [PATCH[0], {"id": "upgrade", "command": "true"}, PATCH[2], {"id": "check", "needs": "undrain", "command": "true"}],
]


class Simulation:
    """A hub on which a claim wins whenever its own step was not rewritten, however old the rest of its view is."""

    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self.keys = {"max_parallel": chance.randint(1, 3), "max_failures": chance.choice([0, 1, 5])}
        self.keys["steps"] = SHAPES[seed % len(SHAPES)]
        self.chain = chain_of(planned(patching("abcde", **self.keys)))
        self.views = [self.chain]
        self.revision = 0

    def claim(self):
        view = self.random.choice([self.chain, *self.views[-12:]])
        if ready := [step for step in view.ready() if self.chain.steps.get(step.id) is step]:
            step = self.random.choice(ready)
            late = attempt.settled_unclaimed(step, Outcome("failed", "late"), "run", 0)
            is_late = step.member.group and not step.is_cleanup and self.random.random() < 0.05
            self.chain = changed(self.chain, late if is_late else taken(view, step.id))

    def end(self):
        if running := [step for step in self.chain.steps.values() if step.may_be_running]:
            step = self.random.choice(running)
            endings = ["done"] * 6 + ["errored"] + ["lost"] * (step.state == "running")
            self.chain = changed(self.chain, ended(step, self.random.choice(endings)))

    def steer(self):
        chain, ids = self.chain, [self.random.choice([*self.chain.steps, "patch", "patch"])]
        with contextlib.suppress(KarrError):
            match self.random.choice(["retry", "retry", "skip", "cancel"]):
                case "retry":
                    revision = revisions.retry(chain, ids, downstream=self.random.random() < 0.5, force=False)
                case "skip":
                    revision = revisions.skip(chain, ids, "me", 0)
                case _:
                    revision = revisions.cancel(chain, ids, "me", 0)
            self.chain = changed(chain, *map(self.rewritten, (*revision.steps, *revision.touched)))

    def amend(self):
        steps = list(self.keys["steps"])
        steps[self.random.randrange(len(steps))] |= {"timeout": self.random.randint(1, 2)}
        items = self.random.choice(["abcde", "abcde", "bcde", "edcba", "fabcde"])
        keys = self.keys | self.random.choice([{}, {"steps": steps}])
        with contextlib.suppress(KarrError):
            change = amending.amendment(self.chain, planned(patching(items, **keys)).steps)
            written = {*change.renewed, *change.touched}
            after = {step.id: self.rewritten(step) if step.id in written else step for step in change.steps}
            self.chain, self.keys = self.chain._replace(steps=after, progress=Progress.of(after)), keys

    def rewritten(self, step):
        self.revision += 1
        return replace(step, revision=self.revision)

    def busy(self):
        """The items that may be at work, or that have run a step and have a next one ready."""
        members = [step for step in self.chain.steps.values() if step.member.group]
        started = {step.member.item for step in members if step.token}
        between = {step.member.item for step in members if step.id in self.chain.progress.ready} & started
        return between | {step.member.item for step in members if step.may_be_running}


def comparable(progress):
    return set(progress.ready), dict(progress.standings), progress.windows


def test_the_index_is_right_and_the_window_never_overfull():
    filled = 0
    for seed in range(SEEDS):
        hub = Simulation(seed)
        for turn in range(90):
            hub.random.choices([hub.claim, hub.end, hub.steer, hub.amend], [20, 12, 5, 1])[0]()
            if (chain := hub.chain) is hub.views[-1]:
                continue
            hub.views.append(chain)
            assert comparable(chain.progress) == comparable(Progress.of(chain.steps)), (seed, turn)
            under_way, size = chain.progress.windows["patch"].under_way, hub.keys["max_parallel"]
            assert len(hub.busy()) <= len(under_way) <= size, (seed, turn)
            filled += len(hub.busy()) == size > 1
    assert filled > SEEDS
