"""What can be wrong with work that an agent has handed off, whatever the step's own check would say."""

from collections.abc import Sequence
from typing import NamedTuple

from ....model.words import listed
from ....model.work import Conflict, FlawKind


class Flaw(NamedTuple):
    """One reason to take no work from an agent. `text` goes both to the agent and to people."""

    kind: FlawKind
    text: str


class Inspection(NamedTuple):
    """The facts about handed-off work."""

    branch: str = ""
    undeliverable: str | None = None
    protected: Sequence[str] = ()
    """The changed paths that the step protects."""
    conflicts: Sequence[Conflict] = ()
    """The conflicts that the agent was told of, and has not resolved."""
    marked: Sequence[str] = ()
    """The files in which a merge has left conflict markers."""
    has_work: bool = True
    has_answered_review: bool = True
    """False if a reviewer has sent the card back, and its code is as it was then."""
    strays: Sequence[str] = ()
    """The commits and stashes that the agent has left off the card's branch."""

    def flaw(self, *, may_be_empty: bool) -> Flaw | None:
        """Return the gravest flaw, if there is any."""
        if self.undeliverable:
            return Flaw("undeliverable", self.undeliverable)
        if self.protected:
            return Flaw("protected", f"it changes {listed(self.protected, 20)}, which no agent may change")
        if self.conflicts:
            return Flaw("unmerged", f"{self.branch} still {self.conflicts[0].words}")
        if self.marked:
            return Flaw("unmerged", f"{self.branch} has conflict markers in {listed(self.marked, 20)}")
        if (self.has_work and self.has_answered_review) or (may_be_empty and not self.strays):
            return None
        text = f"{self.branch} has not changed since it was sent back" if self.has_work else f"{self.branch} is empty"
        if self.strays:
            text += f"; work was left on another branch or in a stash, as {listed(c[:12] for c in self.strays)}"
        return Flaw("empty", text)
