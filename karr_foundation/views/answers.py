"""Says of a question which chain it belongs to, and what has become of it."""

from typing import Literal, NamedTuple

from ..hub.hub import Hub
from ..model.question import Question
from .overview import HistoryCache

Standing = Literal["open", "withdrawn", "defaulted", "accepted", "refused", "answered"]


class QuestionView(NamedTuple):
    """One question. An answer is `accepted` or `refused` if its step expects certain ones, and else `answered`."""

    question: Question
    chain_id: str | None
    standing: Standing
    answer: str | None

    @classmethod
    def of(cls, hub: Hub, histories: HistoryCache, question: Question, now: float) -> "QuestionView":
        ask, is_open = question.ask, hub.mailbox.counts(question)
        chain_id = ask.chain or (hub.header(ask.chain_name).id if ask.step and is_open else None)
        if not question.reply:
            default = question.answer(now) if question.is_spent else None
            return cls(question, chain_id, "open" if is_open else "defaulted" if default else "withdrawn", default)
        chain, answer = histories.find(ask.chain_name, chain_id) if chain_id else None, question.reply.answer
        if not (chain and (step := chain.steps.get(ask.step or "")) and step.expect):
            return cls(question, chain_id, "answered", answer)
        return cls(question, chain_id, "accepted" if answer in step.expect else "refused", answer)
