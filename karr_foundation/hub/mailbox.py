"""Questions and answers in refs."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..documents import checking, schema
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError
from ..git.namespace import Namespace
from ..model import question as rules
from ..model import stamps
from ..model.question import Question
from .refs import LAYOUT, QUESTIONS

ChainIds = Callable[[str], str | None]
"""The id of the present chain of each name."""

_REF = re.compile(QUESTIONS + "([1-9][0-9]{0,17})/(ask|answer)")


class Mailbox:
    """The writing methods decide on the present view; run them through `Namespace.decide`."""

    def __init__(self, refs: Namespace) -> None:
        self._refs = refs
        self._changed = refs.watch(QUESTIONS)
        self._questions: dict[int, Question] = {}

    def all(self) -> list[Question]:
        for number in sorted(_numbers(self._changed)):
            self._questions.pop(number, None)
            if ask := self._read(number, "ask", "question"):
                reply = self._read(number, "answer", "answer")
                if reply and reply["question"] != ask["question"]:
                    self._refs.warn(f"the stored answer to question #{number} is to another text, and is ignored")
                    reply = {}
                if reply.get("token", ask.get("answer_token")) != ask.get("answer_token"):
                    reply = {}  # A fetch has seen only half of the push that answered.
                self._questions[number] = Question(number, ask, reply)
        self._changed.clear()
        return [self._questions[number] for number in sorted(self._questions)]

    def find(self, given: object) -> Question | None:
        self.all()
        return self._questions.get(number_of(given))

    def existing(self, given: object) -> Question:
        if question := self.find(given):
            return question
        raise KarrError(f"there is no question #{number_of(given)}")

    def ask(self, fields: Mapping[str, Any], chain_ids: ChainIds) -> Question:
        now = time.time()
        ask = _valid({**fields, "asked": stamps.stamp(now), "asked_by": self._refs.git.person}, "question")
        rules.check_ask(ask)
        same = ("question", "options", "step", "chain", "asked_in")
        for earlier in self.all() if "asked_in" in ask else ():
            # A step that is run again must not leave two questions for its approver.
            unsettled = not earlier.reply and "spent" not in earlier.ask
            if unsettled and all(earlier.ask.get(key) == ask.get(key) for key in same):
                return earlier
        self.prune(chain_ids)
        number = max(_numbers(self._refs.names(QUESTIONS)), default=0) + 1
        return self._publish(Question(number, {**ask, "id": number}, {}))

    def answer(self, given: object, answer: Any, note: Any, *, force: bool) -> Question:
        question = self.existing(given)
        fields = {"id": question.id, "question": question.text, "answer": answer, "note": note or None}
        reply = _valid(
            {**fields, "answered": stamps.stamp(time.time()), "answered_by": self._refs.git.person}, "answer"
        )
        if not force:
            rules.check_answer(question, reply["answer"])
        # The ask is rewritten too, so that a tick cannot settle its step on the view from before.
        return self._publish(question._replace(reply=reply))

    def delete(self, numbers: Iterable[int]) -> int:
        names = [name for number in numbers for name in _refs_of(number) if name in self._refs.refs]
        if names:
            self._refs.publish(dict.fromkeys(names))
        return len(names)

    def prune(self, chain_ids: ChainIds) -> list[int]:
        now = time.time()
        gone = [question.id for question in self.all() if rules.expired(question, chain_ids(question.chain_name), now)]
        self.delete(gone)
        return gone

    def spending(self, questions: Iterable[Question], now: float) -> dict[str, bytes]:
        """The writes that mark these questions spent."""
        return {_refs_of(q.id)[0]: dump({**q.ask, "spent": stamps.stamp(now)}) for q in questions}

    def _publish(self, question: Question) -> Question:
        """Returns what was written. It is not read back: the remote may have it though this clone has not."""
        token = stamps.token()
        ask, reply = ({**document, "token": token} if document else {} for document in (question.ask, question.reply))
        if reply:
            ask["answer_token"] = token
        writes = {name: dump(doc) for name, doc in zip(_refs_of(question.id), (ask, reply), strict=True) if doc}
        self._refs.publish(writes, witnesses=writes)
        return Question(question.id, ask, reply)

    def _read(self, number: int, leaf: str, described: str) -> dict[str, Any]:
        name = f"{QUESTIONS}{number}/{leaf}"
        payload = self._refs.read(name)
        try:
            return {} if payload is None else checking.stored(payload, LAYOUT.shared + name, described)
        except InvalidDocument as error:
            self._refs.warn(f"unreadable {described}, ignored: {error.problems[0]}")
            return {}


def number_of(given: object) -> int:
    if match := re.fullmatch("#?([1-9][0-9]{0,17})", str(given)):
        return int(match[1])
    raise KarrError(f"{checking.shown(given)} is not the number of a question")


def _numbers(names: Iterable[str]) -> set[int]:
    return {int(match[1]) for match in map(_REF.fullmatch, names) if match}


def _refs_of(number: int) -> tuple[str, str]:
    return f"{QUESTIONS}{number}/ask", f"{QUESTIONS}{number}/answer"


def _valid(fields: Mapping[str, Any], described: str) -> dict[str, Any]:
    document: dict[str, Any] = schema.conform(fields, schema.load(described))
    if found := checking.problems(document, described):
        raise InvalidDocument(problem.cause for problem in found)
    return document
