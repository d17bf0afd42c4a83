"""A question with its answer, and what the questions on a step mean for that step."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from ..documents.checking import shown
from ..errors import KarrError
from . import approvals
from .chain import Chain
from .record import Record, record, replace
from .stamps import seconds, stamp
from .step import Step

KEEP_SECONDS = 30 * 86400

Policy = Literal["block", "use_default", "escalate_to_ai"]
QuestionState = Literal["open", "overdue", "answered"]


@record
class Ask(Record):
    """The asking half of a question. `schemas/question.json` describes each key."""

    question: str
    id: int | None = None
    context: str | None = None
    step: str | None = None
    options: tuple[str, ...] = ()
    default: str | None = None
    policy: Policy = "block"
    deadline: str | None = None
    asked: str | None = None
    asked_by: str | None = None
    token: str | None = None
    answer_token: str | None = None
    chain_name: str = ""
    chain: str | None = None
    asked_in: str | None = None
    spent: str | None = None
    approvers: tuple[str, ...] = ()
    subject: str | None = None
    asked_again: str | None = None


@record
class Reply(Record):
    """The answering half of a question. `schemas/answer.json` describes each key."""

    answer: str
    question: str
    answered: str | None = None
    answered_by: str | None = None
    note: str | None = None
    token: str | None = None
    signature: str | None = None


class Question(NamedTuple):
    """One entry of the mailbox."""

    id: int
    ask: Ask
    reply: Reply | None = None
    """None until somebody has answered this exact question text."""
    too_new: bool = False
    """Whether this machine has known the question for less than its `waiting_time`. It is then not overdue here."""

    @property
    def waiting_time(self) -> float | None:
        """The seconds that people have to answer before the policy applies. None if it cannot apply any more."""
        asked, deadline = seconds(self.ask.asked), seconds(self.ask.deadline)
        if self.reply or self.is_spent or self.policy == "block" or asked is None or deadline is None:
            return None
        return deadline - asked

    @property
    def text(self) -> str:
        return self.ask.question

    @property
    def version(self) -> str:
        """A text that changes whenever the question is asked anew or answered. Perl karr writes no token."""
        return self.ask.token or f"asked {self.ask.asked}"

    @property
    def policy(self) -> Policy:
        return self.ask.policy

    @property
    def chain_name(self) -> str:
        return self.ask.chain_name

    @property
    def answer_command(self) -> tuple[str, ...]:
        """The arguments of the command that answers the question, up to the answer."""
        return ("answer", str(self.id), *["--sign"] * bool(self.ask.approvers))

    @property
    def is_spent(self) -> bool:
        """Whether the question has settled its step. A spent question has no further effect."""
        return self.ask.spent is not None

    def state(self, now: float) -> QuestionState:
        if self.reply:
            return "answered"
        # `answer_token` shows that somebody has answered, so the default must not apply even if we lack the reply.
        late = self.ask.deadline is not None and self.ask.deadline <= stamp(now)
        return "overdue" if late and not self.too_new and self.ask.answer_token is None else "open"

    def answer(self, now: float) -> str | None:
        """Return what was answered, or the default once that applies."""
        if self.reply:
            return self.reply.answer
        return self.ask.default if self.state(now) == "overdue" and self.policy == "use_default" else None

    def escalated(self, now: float) -> bool:
        """Say whether the question has passed from people to the coordinator."""
        return self.state(now) == "overdue" and self.policy == "escalate_to_ai"

    def resolution(self, now: float) -> dict[str, Any]:
        """Return the question's state, and its answer if one applies, as `--json` and the library give them."""
        if self.reply:
            reply, told = self.reply.fields, ("answer", "answered", "answered_by", "note")
            return {"state": "answered", **{key: reply[key] for key in told if key in reply}}
        default = self.answer(now)
        return {"state": self.state(now), "policy": self.policy, **({} if default is None else {"answer": default})}

    def counts_for(self, chain_id: str | None) -> bool:
        """Say whether the question can settle a step of that chain: it is unspent, and not bound to another chain."""
        return not self.is_spent and self.ask.chain in (None, chain_id)


class Outlook(NamedTuple):
    """What the questions on a step would make of that step now."""

    state: Literal["missing", "waiting", "done", "failed"]
    detail: str
    answer: str | None = None


def on_step(questions: Iterable[Question], chain: Chain, step_id: str) -> list[Question]:
    """Return the questions that count for one step."""
    return [
        question
        for question in questions
        if question.ask.step == step_id and question.chain_name == chain.name and question.counts_for(chain.id)
    ]


def unread_answers(questions: Iterable[Question], chain: Chain, step: Step) -> list[Question]:
    """Return the answers about this step's card that an earlier chain never used. A member's id identifies its card."""
    is_first_run_on_a_card = step.is_for_a_card_item and not (step.agent_runs or step.work.answers)
    return [
        question
        for question in (questions if is_first_run_on_a_card else ())
        if question.reply
        and not question.is_spent
        and (question.chain_name, question.ask.asked_in) == (chain.name, step.id)
        and question.ask.chain != chain.id
    ]


def of_chain(questions: Iterable[Question], chain: Chain) -> list[Question]:
    """Return the questions that were asked for this very chain, or have settled one of its steps."""
    return [
        question
        for question in questions
        if question.chain_name == chain.name
        and (
            question.ask.chain == chain.id
            or (question.ask.chain is None and (question.ask.spent or "") >= (chain.header.created or "~"))
        )
    ]


def refusal(questions: Iterable[Question], chain: Chain, step: Step) -> Question | None:
    """Return the latest question of a step that is not done, if its answer is none that the step expects."""
    asked = [question for question in of_chain(questions, chain) if question.ask.step == step.id]
    is_refused = asked and (reply := asked[-1].reply) and step.expect and reply.answer not in step.expect
    return asked[-1] if is_refused and step.state != "done" else None


def outlook(step: Step, questions: Sequence[Question], now: float) -> Outlook:
    """Judge a question step by the questions on it. All must be answered, and as the step expects."""
    if not questions:
        return Outlook("missing", "no unspent question names this step")
    if waiting := [question for question in questions if question.answer(now) is None]:
        return Outlook("waiting", "; ".join(_why_waiting(question, now) for question in waiting))
    answers = [question.answer(now) for question in questions]
    detail = "; ".join(_how_settled(question, now) for question in questions)
    if refused := [answer for answer in answers if step.expect and answer not in step.expect]:
        return Outlook("failed", f"{detail}; expected {' or '.join(map(shown, step.expect))}", refused[0])
    return Outlook("done", detail, answers[-1])


def question_state(questions: Sequence[Question], now: float) -> QuestionState | None:
    """Measure the fact `question_state`, which is the state of the first unanswered question on a step."""
    unanswered = [question.state(now) for question in questions if not question.reply]
    return unanswered[0] if unanswered else "answered" if questions else None


def own_ask(step: Step, now: float, context: str | None = None) -> Ask:
    """Return the question that a step with `ask` asks at time `now`. `context` is used if the step gives none."""
    fields = {"policy": "block", **step.ask.fields_without(["wait"])}
    ask = replace(Ask.of(fields), step=step.id, asked_in=step.id, chain=step.chain, asked=stamp(now))
    deadline = stamp(now + step.ask.wait) if step.ask.wait else ask.deadline
    return replace(ask, deadline=deadline, context=ask.context or context)


def may_time_out(approval: Step) -> bool:
    """Say whether a step with `approvers` keeps its policy. It does only if that is a default which fails it."""
    return approval.ask.policy == "use_default" and approval.ask.default not in approval.expect


def approval_ask(chain: Chain, step: Step, now: float) -> Ask:
    """Return the question of a step with `approvers`. It always shows the `background`, since that gets signed."""
    ask = own_ask(step, now)
    ask = replace(ask, approvers=step.approvers, subject=approvals.subject(chain, step))
    ask = replace(ask, context="\n".join(filter(None, (ask.context, background(chain, step)))) or None)
    return ask if may_time_out(step) else replace(ask, policy="block", default=None)


def values_behind(chain: Chain, step: Step) -> list[tuple[str, str]]:
    """Return the source, the parameters and the outputs of a question's needs, so that a person sees what it is about.

    A group is summed up. The outputs of its steps are added only for a signed approval, which covers them.
    """
    values = [("source", str(chain.header.source))] if chain.header.source else []
    values += chain.header.params.items()
    needs = [chain.steps[id] for id in step.needs]
    groups = [need for need in needs if need.is_group]

    def outputs(steps: Iterable[Step]) -> list[tuple[str, str]]:
        return [(f"{one.id}.{name}", value) for one in steps for name, value in one.result.outputs.items()]

    values += outputs(need for need in needs if not need.is_group)
    values += [(group.id, group.detail) for group in groups]
    return values + outputs(member for group in groups if step.approvers for member in chain.members(group))


def background(chain: Chain, step: Step) -> str | None:
    """Return the start of each of the first few values behind a question, as its context."""
    values = values_behind(chain, step)
    return "\n".join(f"{name}: {' '.join(value.split())[:200]}" for name, value in values[:20]) or None


def check_ask(ask: Ask, *, flags: bool = True) -> None:
    """Refuse a new question whose fields conflict. With `flags`, the message names options and not document keys."""
    if ask.options and ask.default not in (None, *ask.options):
        raise KarrError(f"the default {shown(ask.default)} is not among the options: {', '.join(ask.options)}")
    if ask.policy != "block" and ask.deadline is None:
        raise KarrError(f"the policy {ask.policy} needs a deadline; give {'--wait SECONDS' if flags else 'a wait'}")
    if ask.policy == "use_default" and ask.default is None:
        raise KarrError(f"the policy use_default needs a {'--default' if flags else 'default'}")


def check_answer(question: Question, answer: str) -> None:
    """Refuse an answer that is not among the options, or is a second one."""
    if question.ask.options and answer not in question.ask.options:
        options = ", ".join(question.ask.options)
        raise KarrError(f"{shown(answer)} is not an option of question #{question.id}: {options} (or use --force)")
    if question.reply:
        given = shown(question.reply.answer)
        raise KarrError(f"question #{question.id} is already answered with {given}; --force replaces that")


def closed_at(question: Question, chain_id: str | None) -> str | None:
    """Return when the question was closed, which starts its retention period. None if it may still need an answer."""
    closed = question.ask.spent or (question.reply.answered if question.reply else None)
    return closed or (None if question.counts_for(chain_id) else question.ask.asked)


def _why_waiting(question: Question, now: float) -> str:
    if question.escalated(now):
        return f"question #{question.id} is overdue and escalated: {question.text}"
    signed = f", for a signed answer from {' or '.join(question.ask.approvers)}" if question.ask.approvers else ""
    return f"question #{question.id} is {question.state(now)}{signed}: {question.text}"


def _how_settled(question: Question, now: float) -> str:
    answer = question.answer(now)
    if not question.reply:
        return f"question #{question.id} is overdue, so its default applies: {answer}"
    by = f" by {question.reply.answered_by}" if question.reply.answered_by else ""
    return f"question #{question.id} answered{by}: {answer}"
