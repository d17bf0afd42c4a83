"""A tick's decision about one step, and the test of whether it still holds."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..chain import Chain
from ..question import Ask, Question, on_step
from ..start_queue import Start
from ..step import Step, StepAddress
from ..window import Window, first_steps
from . import holds

_MOST_RIVALS = 200  # Each rival adds a ref to the push. Items begin in order, so the first ones matter most.


class Transition(NamedTuple):
    """A step's next state, with the snapshot that it was decided on."""

    chain: Chain
    after: Step
    questions: tuple[Question, ...] = ()
    """The questions that settle the step, and are spent along with it."""
    ask: Ask | None = None
    """The step's own question, which enters the mailbox in the same push."""
    start: Start | None = None
    """The start that enters the queue of the step's job in the same push."""

    @property
    def before(self) -> Step:
        return self.chain.steps[self.after.id]

    @property
    def reads_mailbox(self) -> bool:
        """Whether the decision can rest on the questions on its step."""
        return self.before.traits.awaits_answer or bool(self.questions)

    @property
    def address(self) -> StepAddress:
        return StepAddress(self.chain.name, self.after.id)

    @property
    def resumes_in_a_window(self) -> bool:
        """Whether a suspended card takes one of its group's limited places again."""
        window = self.chain.progress.windows.get(self.before.member.group)
        return self.before.is_suspended_card and bool(window and window.group.max_parallel)

    @property
    def held(self) -> list[Step]:
        """The steps that this transition puts on hold, with their marks. They are stored in the same push."""
        return holds.held_by_taking(self.chain, self.after)

    @property
    def rivals(self) -> list[str]:
        """The ids of other steps that must be unchanged on the remote, since our snapshot may be out of date.

        A halted group must not report an item as not run if it has just begun, and no item may begin afterwards.
        A suspended card and another item must not take the same place.
        A clean-up, handler or group must not treat a step as lost if its result has just arrived.
        """
        return [*self._rivals_in_a_group(), *holds.losses_before(self.chain, self.after.id)[:_MOST_RIVALS]]

    def _rivals_in_a_group(self) -> list[str]:
        step, steps, windows = self.before, self.chain.steps, self.chain.progress.windows
        if window := windows.get(step.member.group):
            resting = [id for p in sorted(window.suspended) for id in window.items[p] if steps[id].is_suspended_card]
            resting = [id for id in resting if id != step.id and window.group.max_parallel][:_MOST_RIVALS]
            if step.member.position not in window.begun:
                return [step.member.group, *resting]
            return [*resting, *self._yet_to_begin(window)] if self.resumes_in_a_window else []
        return self._yet_to_begin(window) if (window := windows.get(step.id)) and window.is_halted else []

    def _yet_to_begin(self, window: Window) -> list[str]:
        steps = self.chain.steps
        # Steps that an `if` has skipped do not begin an item, so watch its first steps that are not done.
        not_begun = (window.items[position] for position in sorted(window.items.keys() - window.begun))
        items = ([id for id in ids if steps[id].state != "done"] for ids in not_begun)
        return list(itertools.islice((id for ids in items for id in first_steps(steps, ids)), _MOST_RIVALS))

    def still_holds(self, present: Chain, mailbox: Sequence[Question]) -> bool:
        """Say whether all that the decision rests on is the same in the chain's present snapshot."""
        step = self.before
        if present.fault or present.header != self.chain.header or present.steps.get(step.id) != step:
            return False
        if step.state != "pending":
            return True
        if self.resumes_in_a_window and present.progress.windows[step.member.group].is_full:
            return False
        if (step.is_cleanup or step.is_group) and not self._judges_alike(present):
            return False
        asked = on_step(mailbox, present, step.id) if self.reads_mailbox else []
        # Asking and skipping by `if` do not depend on the mailbox. Going stale depends on there being no question.
        rests_on_answers = not self.ask and (
            bool(self.questions) or (self.after.state == "stale" and not step.ask and not step.is_held)
        )
        same_questions = [q._replace(too_new=False) for q in self.questions] == asked or (
            self.after.state == "stale" and step.precheck is not None
        )
        # The signature was verified on the older snapshot, so a signed plan must not have changed since.
        same_plan = present.plan_version == self.chain.plan_version or not present.header.is_signed
        return (same_questions or not rests_on_answers) and same_plan and step.id in present.progress.ready

    def _judges_alike(self, present: Chain) -> bool:
        """Say whether a clean-up, handler or group would see the same needs and set the same holds in `present`."""
        if present.steps is self.chain.steps:
            return True
        same_needs = all(present.steps.get(need) == self.chain.steps.get(need) for need in self.before.needs)
        return same_needs and holds.held_by_taking(present, self.after) == self.held
