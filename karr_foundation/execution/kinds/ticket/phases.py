"""Takes a ticket step through its phases: the agent's run, the check, and pushing the branch and the board."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence

from ....board import edits, review
from ....board.board import Board
from ....board.card import Card
from ....board.config import BoardConfig
from ....errors import InvalidDocument, KarrError, will_pass
from ....git import setup
from ....machine import workdir
from ....machine.child import Exit
from ....model.question import Question, on_step, unread_answers
from ....model.record import replace
from ....model.running import attempt
from ....model.running.attempt import Outcome
from ....model.step import Result
from ....model.words import last_words, plural, storable
from ....model.work import Work
from ..decisions import ReadyStep, RunCommand
from ..workplaces.card_worktree import CardWorktree
from ..workplaces.checkout import SharedCheckout
from ..workplaces.worktree import outputs_of
from . import rules, run_records
from .mode import Assignment, BeforeRun, TicketMode
from .prompt import ticket_prompt

_LONGEST_TITLE, _LONGEST_CHECK = 200, 500
_MOST_QUESTIONS = 10  # A question may be answered by its default, so with no cap an agent could ask for ever.


class Phases:
    """Builds the command of one attempt at a ticket step, and judges it afterwards."""

    def __init__(self, ready: ReadyStep, board: Board, workplace: SharedCheckout | CardWorktree) -> None:
        self._ready, self._machine, self._step = ready, ready.machine, ready.step
        self._board, self._workplace = board, workplace
        self.mode = TicketMode(ready.machine, ready.directory, board)
        self._before_run: tuple[Assignment, BeforeRun] | None = None

    def agent_command(self, run: Assignment, answered: Sequence[Question]) -> RunCommand:
        """Return the command that has the agent work the card, with the answers to its questions in the prompt."""
        step, now = self._step, time.time()
        told = [*unread_answers(self._machine.questions(), self._ready.chain, step), *answered]
        exchanges = tuple(f"{question.text}\nAnswer: {_answer_words(question, now)}" for question in told)
        work = replace(
            step.work, phase="agent", card=run.card.status, suspended=False, answers=step.work.answers + exchanges
        )
        title = storable(run.card.text("title")[:_LONGEST_TITLE])
        work = self._workplace.claimed(
            replace(work, title=title, board=self._board.id, check=step.verify[:_LONGEST_CHECK] or None)
        )
        card = run.card
        if rules.must_go_back(step, card, run.config):
            card = edits.sent_back(card, run.config, edits.Editor(now, run.claim_name), None)
        step, conflicts = replace(step, work=work), self._workplace.conflicts
        prompt = ticket_prompt(self.mode.opening, card, run.config, run.claim_name, step, conflicts)
        number = str(self._runs_so_far(card) + 1)
        return self._command(run.agent.command, "agent", run.claim_name, PROMPT=prompt, KARR_RUN=number)._replace(
            claim_name=run.claim_name,
            streams_json=run.agent.streams_json,
            prepare=functools.partial(self._prepare_agent, run),
            judge=functools.partial(self._judge_agent, work),
            agent=run.agent.name or "command",
            work=work,
            questions=tuple(answered),
        )

    def check_command(self, work: Work) -> RunCommand:
        """Return the command that runs the step's `verify` on work that has been handed off."""
        command = self._command(self._step.verify, "chain", self._claim_name())
        judge = functools.partial(self._judge_check, work)
        return command._replace(
            is_script=self._step.verify_is_script, prepare=self._workplace.enter, judge=judge, work=work
        )

    def handed_off(self, work: Work, card: Card | None) -> tuple[Work, list[str]]:
        """Collect the code of a card that is handed off or finished. Returns the work, and the last run's commits."""
        work, commits = self._workplace.after_agent(work)
        in_review = bool(card and card.status == self._board.existing_config().handoff)
        work = replace(work, phase="verify" if self._step.verify else "deliver", card=card.status if card else None)
        return replace(work, in_review=in_review, note=None, feedback=None, flaw=None, blocked=False), commits

    def turned_down(self, work: Work) -> Outcome | None:
        """Send the card back if the work that was handed off has a flaw, and return the outcome in that case."""
        if not (flaw := self._workplace.flaw(work)):
            return None
        work, result = self._sent_back(replace(work, flaw=flaw.kind), flaw.text), Result(outcome=flaw.kind)
        if flaw.kind == "protected":
            return self._next_round(work, f"its check failed: {flaw.text}", result)
        if flaw.kind == "undeliverable":
            kept = f"its work is not pushed, and is kept in {self._workplace.directory}: {flaw.text}"
            return self._blocking(Outcome("failed", kept, result, work=work), self._claim_name())
        if not work.was_reminded:
            return Outcome(
                "continued", f"{flaw.text}; back to the agent", result, work=replace(work, was_reminded=True)
            )
        detail = f"handed off again, but {flaw.text}"
        return self._blocking(Outcome("failed", detail, result, work=self._put_aside(work)), self._claim_name())

    def deliver(self, work: Work) -> Outcome:
        """Push the branch and the board. The step is done only once both have arrived."""
        work, result = replace(work, phase="deliver"), Result(outcome="progress", outputs=work.outputs)
        try:
            delivered = self._workplace.deliver(work)
        except KarrError as error:
            kept = (
                f"its branch {work.branch} is not pushed, and the work is kept in {self._workplace.directory}: {error}"
            )
            return Outcome("continued" if will_pass(error) else "failed", kept, result, work=work)
        if self._board.refs.unpublished and (why := self._machine.boards.publish(self._ready.directory)):
            return Outcome("continued", f"its board is not pushed yet: {why}", result, work=work)
        result = replace(result, outputs={**work.outputs, **outputs_of(delivered)})
        detail = f"card {self._step.ticket} moved to {work.card}" + (
            ", and passed its check" if self._step.verify else ""
        )
        return Outcome(
            "done", detail, result, work=replace(delivered, phase=None, outputs={}, answers=(), was_reminded=False)
        )

    def _command(self, text: str, role: str, claim: str, **variables: str) -> RunCommand:
        variables |= {"KARR_ROLE": role, "KARR_TASK": self._step.ticket, "KARR_CLAIM": claim}
        timeout = self.mode.timeout if self._step.timeout is None else self._step.timeout
        return self._workplace.running_here(RunCommand(text, self._workplace.directory, variables, timeout))

    def _runs_so_far(self, card: Card) -> int:
        return max(len(self._step.agent_runs), review.runs_on(card) if self._step.worktree else 0)

    def _prepare_agent(self, run: Assignment) -> None:
        self._workplace.enter()
        if rules.must_go_back(self._step, run.card, run.config):
            note = self._step.work.note
            card = self._edit(run.claim_name, lambda c, config, e: edits.unblocked(edits.sent_back(c, config, e, note)))
            run = run._replace(card=card)
        if (built_on := self._workplace.built_on) and built_on != review.built_on(run.card):
            card = self._edit(run.claim_name, lambda c, config, e: review.building_on(c, built_on), action=None)
            run = run._replace(card=card)
        self._before_run = run, self.mode.before(run.card)

    def _judge_agent(self, work: Work, ended: Exit, output: bytes) -> Outcome:
        assert self._before_run, "a command is prepared before it runs"
        (run, before), step = self._before_run, self._step
        if failure := self._workplace.setup_failure(ended):
            return failure._replace(work=replace(work, phase=None, where=step.work.where))
        output = output.split(setup.FINISHED, 1)[-1] if step.setup else output
        self._machine.hub.catch_up()
        asked = [q for q in on_step(self._machine.questions(), self._ready.chain, step.id) if q.ask.asked_in == step.id]
        has_asked = bool(asked) and len(work.answers) < _MOST_QUESTIONS
        seen = rules.Signs(has_asked=has_asked, has_changed_code=self._workplace.has_changed())
        judged, after = self.mode.judge(run, before, ended, output, seen), None
        with contextlib.suppress(InvalidDocument):
            after = self._board.card(step.ticket)
        work = replace(work, board=self._board.id)  # The agent's first edit may have given the board its id.
        if after and step.worktree and judged.ending != "refused":
            self._count_run(run)
        if judged.ending == "done":
            work, commits = self.handed_off(work, after)
            checking = judged._replace(ending="continued", detail=f"{judged.detail}; its check comes next", work=work)
            outcome = self.turned_down(work) or (checking if step.verify else self.deliver(work))
        else:
            work, commits = self._workplace.after_agent(replace(work, phase=None, in_review=False))
            outcome = self._left_unfinished(work, judged, run, ended)
        verdict = (
            "handed off" if judged.ending == "done" else "stopped" if ended.stopped else str(judged.result.outcome)
        )
        record = run_records.of_run(verdict, ended, output, run.card, after, commits)
        record = replace(record, message=None) if step.share_output is False else record
        return outcome._replace(claim_name=judged.claim_name, run=None if judged.ending == "refused" else record)

    def _count_run(self, run: Assignment) -> None:
        """Note the run on its card, where the next chain finds it too."""
        count = {review.RUNS: self._runs_so_far(run.card) + 1}
        with contextlib.suppress(KarrError):  # The count is not worth a result.
            self._edit(run.claim_name, lambda card, config, editor: card.changed(**count), action=None)

    def _left_unfinished(self, work: Work, judged: Outcome, run: Assignment, ended: Exit) -> Outcome:
        step, suspended = self._step, judged.ending == "continued"
        # Note whether the agent blocked the card when it asked. The answer lifts only that block.
        blocked = suspended and self._board.existing_card(run.card.id).blocked
        outcome = judged._replace(work=self._put_aside(replace(work, suspended=suspended, blocked=blocked)))
        has_run_out = judged.ending == "unfinished" and step.unfinished + 1 >= attempt.MAX_UNFINISHED
        if step.member.group and (judged.result.outcome == "card-error" or has_run_out) and not ended.stopped:
            return self._blocking(outcome, run.claim_name)  # Or the next fan-out would run this card again.
        return outcome

    def _judge_check(self, work: Work, ended: Exit, output: bytes) -> Outcome:
        if failure := self._workplace.setup_failure(ended):
            return failure
        self._workplace.after_check(work)
        if ended.stopped:
            return Outcome("interrupted", "its check was stopped")
        if not ended.code:
            return self.deliver(work)
        work = self._sent_back(work, last_words(output) or ended.detail)
        return self._next_round(work, f"its check failed with {ended.detail}", Result(outcome="verify"))

    def _sent_back(self, work: Work, feedback: str) -> Work:
        card = self._edit(self._claim_name(), functools.partial(edits.sent_back, note=None))
        feedback = storable(feedback)
        return replace(work, phase=None, feedback=feedback, in_review=False, card=card.status)

    def _next_round(self, work: Work, failure: str, result: Result) -> Outcome:
        """Give work that has failed its check to the agent again, or fail the step if it has no fix round left."""
        if work.rounds < (most := self._step.fix_rounds):
            detail = f"{failure}; back to the agent, round {work.rounds + 1} of {most}"
            return Outcome("continued", detail, result, work=replace(work, rounds=work.rounds + 1))
        detail = f"{failure}, after {plural(work.rounds, 'fix round')}"
        return self._blocking(Outcome("failed", detail, result, work=self._put_aside(work)), self._claim_name())

    def _put_aside(self, work: Work) -> Work:
        """Deliver unfinished work, so that any machine can continue it. If that fails, it stays on this machine."""
        try:
            return self._workplace.deliver(work)
        except KarrError as error:
            self._machine.warn(f"the work on card {self._step.ticket} stays in {self._workplace.directory}: {error}")
            return work

    def _blocking(self, outcome: Outcome, claim: str) -> Outcome:
        reason = f"auto-block: {outcome.detail} (foundation)"
        self._edit(claim, lambda card, config, editor: edits.blocked(card, reason))
        return outcome._replace(work=replace(outcome.work or Work(), blocked=True))

    def _edit(
        self, claim: str, change: Callable[[Card, BoardConfig, edits.Editor], Card], action: str | None = "edit"
    ) -> Card:
        editor = edits.Editor(time.time(), claim)
        card = self._board.edit(
            int(self._step.ticket), lambda card, config: change(card, config, editor), editor, action, "foundation"
        )
        if self._board.refs.unpublished:
            self._machine.boards.publish(self._ready.directory)
        return card

    def _claim_name(self) -> str:
        if self._before_run:
            return self._before_run[0].claim_name
        return next(reversed(self._step.claim_names), None) or workdir.claim_name(self._ready.directory)


def _answer_words(question: Question, now: float) -> str:
    note = question.reply.note if question.reply else "nobody answered in time, so this is the default"
    return f"{question.answer(now)}" + (f" ({note})" if note else "")
