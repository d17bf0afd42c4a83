"""What an operator should know of the effect of a steering command. Every front end shows the same warnings."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ...documents.checking import shown
from .. import approvals, graph
from ..chain import Chain
from ..question import Question, on_step, refusal
from ..running import cleanups, holds
from ..steering.commands import Action
from ..steering.revisions import Revision
from ..words import listed
from . import reasons
from .reasons import Reason


class Effect(NamedTuple):
    """A revision, with the chain before and after it."""

    before: Chain
    revision: Revision
    after: Chain

    @classmethod
    def foreseen(cls, chain: Chain, revision: Revision) -> "Effect":
        return cls(chain, revision, chain.with_steps(revision.steps))

    @property
    def released(self) -> list[str]:
        """The steps that are ready now, and were not. One that still waits for a signed approval does not count."""
        ready = (step for step in self.after.ready() if step.id not in self.before.progress.ready)
        return [step.id for step in ready if not approvals.first_missing(self.after, step)]

    def warnings(self, action: Action, questions: Sequence[Question]) -> list[Reason]:
        """Return what may surprise the operator, each with the command that deals with it, if there is one."""
        match action:
            case "retry":
                return list(self._of_retry(questions))
            case "skip":
                return list(self._of_skip(questions))
            case "cancel":
                return list(self._of_cancel())
        return []

    def _of_retry(self, questions: Sequence[Question]) -> Iterator[Reason]:
        chain, steps = self.after, self.revision.steps
        yield from spent_cleanups(chain, [step.id for step in steps], really_done(self.before))
        yield from self._of_undone_work()
        for step in (s for s in steps if s.traits.awaits_answer and not s.ask and s.id in chain.progress.ready):
            if not on_step(questions, chain, step.id):
                text = f"step {step.id} goes stale unless it has a new question before the next tick"
                yield Reason(text, reasons.ask_again(chain, step, questions))

    def _of_skip(self, questions: Sequence[Question]) -> Iterator[Reason]:
        chain, skipped = self.after, [step for step in self.revision.steps if step.state == "done"]
        for step in skipped:
            if (question := refusal(questions, self.before, self.before.steps[step.id])) and (reply := question.reply):
                who = reply.answered_by or "somebody"
                yield Reason(f"{who} has answered {shown(reply.answer)} to step {step.id}, and the skip overrides that")
        needs = dict.fromkeys(need for step in skipped for need in step.needs if need in chain.steps)
        if self.released and (passed := [need for need in needs if chain.steps[need].state != "done"]):
            yield Reason(f"{listed(self.released)} no longer waits for {listed(passed)}, which is not done")
        yield from spent_cleanups(chain, self.released)
        yield from self._of_undone_work()

    def _of_undone_work(self) -> Iterator[Reason]:
        changed = {step.outer_id for step in self.revision.steps}
        for found in holds.undone_work(self.before):
            if found.waiting & changed and not any(step.id in found.work for step in self.revision.steps):
                yield Reason(f"{found}; finished steps run again only after", ("retry", *found.work))

    def _of_cancel(self) -> Iterator[Reason]:
        chain = self.after
        released = [id for id in self.released if chain.steps[id].is_cleanup]
        if running := sorted(id for id in graph.upstream(chain.steps, released) if chain.steps[id].state == "running"):
            text = f"the clean-up {listed(released)} no longer waits for {listed(running)}; to stop that too"
            yield Reason(text, ("cancel", *running))


def really_done(chain: Chain) -> set[str]:
    """Return the steps that are done, and were not merely ruled out."""
    return {step.id for step in chain.having("done") if not step.is_ruled_out}


def spent_cleanups(chain: Chain, will_run: Sequence[str], were_done: Collection[str] = ()) -> Iterator[Reason]:
    """Warn if a clean-up has already run after the steps that `will_run`."""
    if (spent := cleanups.spent(chain, will_run, were_done)).to_retry:
        yield Reason(f"{spent}; finished steps run again only after", ("retry", *spent.to_retry))
