"""Decides on the steps that call a job: the values that they pass, when they rejoin a chain, and how they end."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from ...errors import KarrError
from .. import environment, graph
from ..canonical import digest
from ..chain import Chain, label
from ..record import replace
from ..start_queue import Ending, Start
from ..step import Call, Claim, Result, Step
from . import attempt
from .attempt import Outcome
from .conditions import known_values

Phase = Literal[
    "waiting",  # It is in the queue, or its job cannot be read.
    "going",  # Its chain is still going.
    "done",
    "failed",
    "dropped",
    "missing",  # The hub has no trace of it.
]


class Standing(NamedTuple):
    """Says what has become of one start of a job."""

    job: str
    start: Start
    phase: Phase
    chain: str | None = None
    detail: str | None = None
    """Why the chain has failed, or the start was dropped or is missing."""

    @property
    def is_open(self) -> bool:
        return self.phase in ("waiting", "going")

    @property
    def may_have_begun(self) -> bool:
        return self.chain is not None or self.phase == "missing"

    @property
    def words(self) -> str:
        """The start's end, in words."""
        if self.phase in ("done", "failed"):
            what = "is done" if self.phase == "done" else "has failed"
            return f"{label(self.job, self.chain)} {what}" + (f": {self.detail}" if self.detail else "")
        what = "was dropped" if self.phase == "dropped" else "is gone"
        return f"start {self.start.number} of the job {self.job} {what}: {self.detail}"


def open_calls(chain: Chain) -> list[Step]:
    """Return the steps of a chain that wait for a start of theirs."""
    steps = map(chain.steps.__getitem__, () if chain.fault else chain.progress.calls)
    return [step for step in steps if step.is_calling]


def ending_of(chain: Chain) -> tuple[Ending, str | None]:
    """Say how a called chain counts for its caller, once it is no longer still going or is being replaced."""
    if chain.state() == "done":
        return "done", None
    if chain.is_still_going():
        return "failed", "it was replaced or cleared before it had finished"
    failures = sorted(chain.failures(), key=lambda step: step.is_group)  # A group only sums its members up.
    causes = (f"step {step.id} ({step.state}): {step.detail}" for step in failures)
    return "failed", next(causes, None) or next(iter(chain.broken.values()), None)


def values_for(chain: Chain, step: Step) -> dict[str, str]:
    """Return the values that a ready step passes to its job, or raise. Every machine comes to the same ones."""
    return environment.resolved(step.params, known_values(chain, step), home="~", key="params")


def basis_of(chain: Chain, step: Step, values: Mapping[str, str]) -> str:
    """Return a hash of what a call builds on: its values, and how often each step upstream of it has been run.

    Its direct needs would not do, since one that is ruled out or skipped passes new work on without an attempt.
    """

    def before(id: str) -> list[str]:
        needs = [need for need in chain.steps[id].needs if need in chain.steps]
        return [*needs, *(member.id for member in chain.work_of(id) if member.id != id)]

    upstream = map(chain.steps.__getitem__, graph.reached([step.id], before))
    runs = {work.id: work.attempts for work in upstream if not work.is_group}
    return digest([step.job, dict(values), runs])[:20]


def may_rejoin(step: Step, basis: str, last: Standing) -> bool:
    """Say whether a retried step takes up its `last` start, since somebody has mended that or it is going again."""
    return step.call.basis == basis and (last.is_open or last.phase == "done")


def marked(step: Step, call: Call, token: str, now: float) -> Step:
    """Return the step as it is while it waits for its start. Its claim has no machine and no lease."""
    return replace(attempt.claimed(step, Claim(token=token), now), call=call, result=Result(owed=step.result.owed))


def ended(step: Step, standing: Standing, run: str, now: float) -> Step:
    """Return a calling step as it is once its start is over. After a success, a `retry` starts the job anew.

    A cancelled step fails even if its chain is done, so that the steps after it do not run.
    """
    result = Result(outputs={"chain": standing.chain} if standing.chain else {})
    step = replace(step, call=replace(step.call, has_begun=step.call.has_begun or standing.may_have_begun))
    if step.cancel:
        although = f", although {standing.words}" if standing.phase == "done" else ""
        outcome = Outcome("failed", f"cancelled by {step.cancel}{although}", result)
    elif standing.phase == "done":
        step, outcome = replace(step, call=replace(step.call, basis=None)), Outcome("done", standing.words, result)
    else:
        outcome = Outcome("failed", standing.words, result)
    return attempt.settled(step, outcome, run, now)


def is_caller_of(start: Start, step: Step) -> bool:
    """Say whether a step is the one that has queued a start, and has queued no later one."""
    return (step.chain, step.call.token) == (start.caller.chain, start.token)


def why_unwanted(start: Start, step: Step | None) -> str | None:
    """Say why a waiting start must not begin, given the step that is now stored in its caller's place."""
    if not (step and step.is_calling and is_caller_of(start, step)):
        return f"{start.caller} no longer waits for it"
    return f"{start.caller} was cancelled by {step.cancel}" if step.cancel else None


def refuse_cycle(caller: str, called: str, calls_of: Callable[[str], Iterable[str]]) -> None:
    """Raise if a job, by way of the jobs that it calls, would call the one that calls it."""
    paths = {called: [caller, called]}
    queue = [called]
    while queue and caller not in paths:
        name = queue.pop(0)
        for following in sorted({*calls_of(name)} - paths.keys()):
            paths[following] = [*paths[name], following]
            queue.append(following)
    if caller in paths:
        raise KarrError(f"these jobs call each other, and would wait for ever: {' -> '.join(paths[caller])}")
