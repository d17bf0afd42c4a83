"""Fan-outs as plans and as snapshots, with no repository."""

from karr_foundation.documents.reader import Document
from karr_foundation.model.chain import Chain
from karr_foundation.model.planning import plan
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.running import attempt, conditions
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.step import Claim, Result

PATCH = [
    {"id": "drain", "command": "true"},
    {"id": "upgrade", "needs": "drain", "command": "true"},
    {"id": "undrain", "needs": ["drain", "upgrade"], "when": "always", "command": "true"},
]


def patching(items="abcd", **keys):
    """The steps of a document: `prepare`, the group `patch` over these items, and `report`."""
    group = {"id": "patch", "needs": "prepare", "for_each": list(items), "steps": PATCH, **keys}
    return [{"id": "prepare", "command": "true"}, group, {"id": "report", "needs": "patch", "command": "true"}]


def planned(steps):
    return plan.check(Document({"steps": steps}))


def chain_of(checked):
    """The first snapshot of a plan."""
    steps = {step.id: replace(step, chain="c") for step in checked.steps}
    return Chain("", replace(checked.header, id="c"), steps, {}, Progress.of(steps))


def changed(chain, *steps):
    """The next snapshot, indexed from the last one."""
    after = {**chain.steps, **{step.id: step for step in steps}}
    return chain._replace(steps=after, progress=chain.progress.after(after, [step.id for step in steps]))


def taken(chain, id):
    """A ready step as a tick leaves it: running, or ended if it needs no command."""
    assert id in chain.progress.ready
    if outcome := conditions.outcome_without_running(chain, chain.steps[id]):
        return attempt.settled_unclaimed(chain.steps[id], outcome, "run", 0)
    return attempt.claimed(chain.steps[id], Claim(token=f"{id} {chain.steps[id].attempts}", lease=60), 0)


def ended(step, ending="done"):
    """A running step once it has ended. A lost one has only gone silent, and so may still be at work."""
    result = Result(silent=True) if ending == "lost" else Result(exit=int(ending != "done"))
    return attempt.settled(step, Outcome(ending, ending, result), "run", 0)


def worked(chain, *failing, leaving=()):
    """Run the ready steps in the order of their ids, except those in `leaving`, until none is left."""
    while ready := [step.id for step in chain.ready() if step.id not in leaving]:
        chain = changed(chain, step := taken(chain, ready[0]))
        if step.state == "running":
            chain = changed(chain, ended(step, "errored" if step.id in failing else "done"))
    return chain


def ran(chain, short_id):
    """The items whose step of that short id was started, as one text."""
    return "".join(step.member.item for step in chain.steps.values() if step.member.step == short_id and step.attempts)
