"""The five steering commands, as one value that any front end can build."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..chain import Chain
from ..question import Question, of_chain
from . import revisions
from .revisions import Revision

Action = Literal["retry", "skip", "cancel", "pause", "resume"]


class SteeringCommand(NamedTuple):
    """One of the steering commands, with its arguments."""

    action: Action
    steps: Sequence[str] = ()
    downstream: bool = False
    force: bool = False
    note: str | None = None

    def basis(self, chain: Chain, questions: Sequence[Question]) -> str:
        """Return a text that changes if what a person has confirmed does: the edition, and for a skip the answers."""
        asked = of_chain(questions, chain) if self.action == "skip" else ()
        named = {step.id for id in self.steps for step in chain.work_of(id)}
        return " ".join([chain.edition, *(str(one.id) for one in asked if one.reply and one.ask.step in named)])

    def revision(self, chain: Chain, who: str, now: float) -> Revision:
        """Return what the command changes in a chain, or raise if it cannot be carried out."""
        match self.action:
            case "retry":
                return revisions.retry(chain, self.steps, downstream=self.downstream, force=self.force, note=self.note)
            case "skip":
                return revisions.skip(chain, self.steps, who, now)
            case "cancel":
                return revisions.cancel(chain, self.steps, who, now)
            case "pause":
                return revisions.pause(chain, who)
            case "resume":
                return revisions.resume(chain)
