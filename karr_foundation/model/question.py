"""A question with its answer, and what the questions on a step mean for that step."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ..documents.checking import shown
from ..errors import KarrError
from .chain import Chain
from .stamps import stamp
from .step import Step

KEEP_DAYS = 30


class Question(NamedTuple):
    id: int
    ask: Mapping[str, Any]
    reply: Mapping[str, Any]
    """Empty until somebody has answered this very text."""

    @property
    def text(self) -> str:
        return str(self.ask["question"])

    @property
    def policy(self) -> str:
        return str(self.ask.get("policy", "block"))

    @property
    def chain_name(self) -> str:
        return str(self.ask.get("chain_name", ""))

    def state(self, now: float) -> str:
        if self.reply:
            return "answered"
        # With `answer_token` somebody has answered, and no default may stand in for what we cannot read.
        late = "deadline" in self.ask and self.ask["deadline"] <= stamp(now)
        return "overdue" if late and "answer_token" not in self.ask else "open"

    def answer(self, now: float) -> str | None:
        """What was answered, or the default once that applies."""
        if self.state(now) == "overdue" and self.policy == "use_default":
            return self.ask.get("default")
        return self.reply.get("answer")

    def escalated(self, now: float) -> bool:
        return self.state(now) == "overdue" and self.policy == "escalate_to_ai"

    def resolution(self, now: float) -> dict[str, Any]:
        if self.reply:
            told = ("answer", "answered", "answered_by", "note")
            return {"state": "answered", **{key: self.reply[key] for key in told if key in self.reply}}
        default = self.answer(now)
        return {"state": self.state(now), "policy": self.policy, **({} if default is None else {"answer": default})}

    def counts_for(self, chain_id: str | None) -> bool:
        """False once it is spent, or if it is bound to another chain than the present one of its name."""
        return "spent" not in self.ask and self.ask.get("chain", chain_id) == chain_id


class Outlook(NamedTuple):
    """What a question step would do now."""

    verdict: Literal["missing", "waiting", "done", "failed"]
    detail: str
    answer: str | None = None


def on_step(questions: Iterable[Question], chain: Chain, step_id: str) -> list[Question]:
    return [
        question
        for question in questions
        if question.ask.get("step") == step_id and question.chain_name == chain.name and question.counts_for(chain.id)
    ]


def outlook(step: Step, questions: Sequence[Question], now: float) -> Outlook:
    if not questions:
        return Outlook("missing", "no unspent question names this step")
    if waiting := [question for question in questions if question.answer(now) is None]:
        return Outlook("waiting", "; ".join(_waits(question, now) for question in waiting))
    answers = [question.answer(now) for question in questions]
    detail = "; ".join(_settles(question, now) for question in questions)
    if refused := [answer for answer in answers if answer not in step.get("expect", answers)]:
        return Outlook("failed", f"{detail}; expected {' or '.join(map(shown, step.get('expect')))}", refused[0])
    return Outlook("done", detail, answers[-1])


def question_state(questions: Sequence[Question], now: float) -> str | None:
    states = [question.state(now) for question in questions]
    return next((state for state in states if state != "answered"), "answered") if states else None


def check_ask(ask: Mapping[str, Any]) -> None:
    """The rules between the fields of a new question."""
    if "options" in ask and ask.get("default", ask["options"][0]) not in ask["options"]:
        raise KarrError(f"the default {shown(ask['default'])} is not among the options: {', '.join(ask['options'])}")
    if ask["policy"] != "block" and "deadline" not in ask:
        raise KarrError(f"the policy {ask['policy']} needs a deadline; give --wait SECONDS")
    if ask["policy"] == "use_default" and "default" not in ask:
        raise KarrError("the policy use_default needs a --default")


def check_answer(question: Question, answer: str) -> None:
    if answer not in (question.ask.get("options") or [answer]):
        options = ", ".join(question.ask["options"])
        raise KarrError(f"{shown(answer)} is not an option of question #{question.id}: {options} (or use --force)")
    if question.reply:
        given = shown(question.reply["answer"])
        raise KarrError(f"question #{question.id} is already answered with {given}; --force replaces that")


def expired(question: Question, chain_id: str | None, now: float) -> bool:
    """Whether retention drops it. One that somebody may still have to answer stays for ever."""
    closed = question.ask.get("spent") or question.reply.get("answered")
    if not closed and not question.counts_for(chain_id):
        closed = question.ask.get("asked")
    return bool(closed) and str(closed) < stamp(now - KEEP_DAYS * 86400)


def _waits(question: Question, now: float) -> str:
    if question.escalated(now):
        return f"question #{question.id} is overdue and escalated: {question.text}"
    return f"question #{question.id} is {question.state(now)}: {question.text}"


def _settles(question: Question, now: float) -> str:
    answer = question.answer(now)
    if not question.reply:
        return f"question #{question.id} is overdue, so its default applies: {answer}"
    by = f" by {question.reply['answered_by']}" if "answered_by" in question.reply else ""
    return f"question #{question.id} answered{by}: {answer}"
