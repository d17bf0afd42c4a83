"""Questions and answers in refs."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..documents import checking, schema
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError
from ..local import observations
from ..model import question as rules
from ..model import stamps
from ..model.question import Ask, Question, Reply
from ..model.record import replace
from .folder import Folder
from .layout import LAST_QUESTION, QUESTIONS
from .refs import HubRefs
from .runlog import now_stamp

_REF = re.compile(QUESTIONS + "([1-9][0-9]{0,17})/(ask|answer)")


class Mailbox:
    """Holds the questions of all chains. Reads show the present view; each write pulls first, and lands or raises."""

    def __init__(self, refs: HubRefs, chain_id: Callable[[str], str | None]) -> None:
        """`chain_id` gives the id of the present chain of a name."""
        self._refs = refs
        self._chain_id = chain_id
        self._folder: Folder | None = None
        self._questions: dict[int, Question] = {}

    def all(self) -> list[Question]:
        """Return every readable question, by number."""
        if (folder := self._refs.folders.get(QUESTIONS)) is not self._folder:
            self._folder, self._questions = folder, {}
        if folder:
            for number in sorted(_numbers(folder.changes)):
                self._questions.pop(number, None)
                if question := self._read_question(number):
                    self._questions[number] = question
            folder.mark_read()
        return [self._questions[number] for number in sorted(self._questions)]

    def waiting(self) -> list[Question]:
        """Return the questions that are unanswered, and can still settle a step."""
        return [question for question in self.all() if not question.reply and self.counts(question)]

    def find(self, given: object) -> Question | None:
        """Return the question with a number that a person has given, if there is one."""
        self.all()
        return self._questions.get(number_of(given))

    def existing(self, given: object) -> Question:
        if question := self.find(given):
            return question
        raise KarrError(f"there is no question #{number_of(given)}")

    def counts(self, question: Question) -> bool:
        """Say whether the question can still settle a step."""
        return question.counts_for(self._chain_id(question.chain_name))

    def ask(self, fields: Mapping[str, Any], by: str | None) -> Question:
        """Check and store a new question. A rerun step that asks an open question again gets the existing question."""

        def store() -> Question:
            if "chain" in fields and self._chain_id(fields.get("chain_name", "")) != fields["chain"]:
                raise KarrError(f"chain {fields['chain']} has been replaced, so it can ask nothing")
            ask = Ask.of(_valid({**fields, "asked": now_stamp(), "asked_by": by}, "question"))
            rules.check_ask(ask)
            for earlier in self.all() if ask.asked_in else ():
                if not (earlier.reply or earlier.is_spent) and _identity(earlier.ask) == _identity(ask):
                    return earlier
            self._prune(by_clock=False)
            number = self._last_number() + 1
            return self._publish(Question(number, replace(ask, id=number)), {LAST_QUESTION: dump({"last": number})})

        return self._refs.decide(store)

    def answer(
        self,
        given: object,
        answer: Any,
        note: Any,
        by: str | None,
        *,
        force: bool,
        only_escalated: bool = False,
        seen: str | None = None,
        signature: str | None = None,
    ) -> Question:
        """Store an answer. `force` allows one outside the options, or a second one.

        `seen` is the question's `version` as the person has read it, perhaps long ago.
        """
        self._refs.catch_up()
        first_read = self.find(given)  # The question as the person may have read it in this clone, before our pull.

        def store() -> Question:
            nonlocal first_read
            question = self.existing(given)
            first_read = first_read or question
            read = first_read.ask
            if read.token and read.token == question.ask.token:
                read = replace(read, chain=question.ask.chain)  # A suspended card takes it into the next chain.
            if (read.asked, _identity(read)) != (question.ask.asked, _identity(question.ask)):
                raise KarrError(
                    f"question #{question.id} is no longer the one that was here. It now asks: {question.text}"
                )
            if seen is not None and (seen != question.version or not self.counts(question)):
                raise KarrError(f"question #{question.id} has been answered, replaced or asked anew since you read it")
            if only_escalated and not question.escalated(time.time()):
                raise KarrError("the coordinator may answer only a question that was escalated to it")
            if question.ask.approvers and not signature:
                who = " or ".join(question.ask.approvers)
                raise KarrError(f"question #{question.id} takes only a signed answer from {who}: add --sign")
            fields = {"id": question.id, "question": question.text, "answer": answer, "note": note or None}
            fields["signature"] = signature
            reply = Reply.of(_valid({**fields, "answered": now_stamp(), "answered_by": by}, "answer"))
            if not force:
                rules.check_answer(question, reply.answer)
            # The ask ref is rewritten too, so that a tick with a stale view loses the race to settle the step.
            return self._publish(question._replace(reply=reply))

        return self._refs.decide(store)

    def delete(self, given: object) -> int:
        """Remove a question with its answer, and return how many refs went."""
        number = number_of(given)
        return self._refs.decide(lambda: self._delete([number], f"the withdrawal of question #{number}"))

    def prune(self, *, by_clock: bool, pull: bool = True) -> list[int]:
        """Remove the questions that retention no longer keeps, and return their numbers.

        Without `by_clock`, this clone must also have seen them as closed for the whole retention period.
        """
        return self._refs.decide(lambda: self._prune(by_clock=by_clock), pull=pull)

    def asking(self, asks: Sequence[Ask]) -> tuple[dict[str, bytes], list[int]]:
        """Return the writes that store these questions of steps, and the numbers that the questions get."""
        if not asks:
            return {}, []
        numbers = list(range(first := self._last_number() + 1, first + len(asks)))
        writes = {
            _refs_of(number)[0]: dump(replace(ask, id=number, token=stamps.token()).fields)
            for number, ask in zip(numbers, asks, strict=True)
        }
        return writes | {LAST_QUESTION: dump({"last": numbers[-1]})}, numbers

    def spending(self, questions: Iterable[Question]) -> dict[str, bytes]:
        """Return the writes that mark these questions spent."""
        return self.rewriting(q._replace(ask=replace(q.ask, spent=now_stamp())) for q in questions)

    def rewriting(self, questions: Iterable[Question]) -> dict[str, bytes]:
        """Return the writes that store the asking halves of these questions as they are given."""
        return {_refs_of(question.id)[0]: dump(question.ask.fields) for question in questions}

    def _delete(self, numbers: Iterable[int], what: str | None = None) -> int:
        names = [name for number in numbers for name in _refs_of(number) if name in self._refs.refs]
        if names:
            self._refs.publish({**dict.fromkeys(names), LAST_QUESTION: dump({"last": self._last_number()})}, what=what)
        return len(names)

    def _last_number(self) -> int:
        """Return the highest question number ever used. Reusing a number could send an answer to the wrong question."""
        return max(
            [int(self._refs.document(LAST_QUESTION, "meta").get("last", 0)), *_numbers(self._refs.names(QUESTIONS))]
        )

    def _prune(self, *, by_clock: bool) -> list[int]:
        closed = {q.id: when for q in self.all() if (when := rules.closed_at(q, self._chain_id(q.chain_name)))}
        known = observations.observe(self._refs.git.state_directory, "closed questions", [*map(str, closed)])
        oldest = stamps.stamp(time.time() - rules.KEEP_SECONDS)
        gone = [n for n, when in closed.items() if when < oldest and (by_clock or known[str(n)] >= rules.KEEP_SECONDS)]
        self._delete(gone)
        return gone

    def _publish(self, question: Question, more: Mapping[str, bytes] = {}) -> Question:
        """Store a question, and return it as written: it may be on the remote even if the local write failed."""
        token, (ask_ref, reply_ref) = stamps.token(), _refs_of(question.id)
        ask, reply = replace(question.ask, token=token), None
        if question.reply:
            ask, reply = replace(ask, answer_token=token), replace(question.reply, token=token)
        writes = {ask_ref: dump(ask.fields)} | ({reply_ref: dump(reply.fields)} if reply else {})
        what = f"{'the answer to ' if reply else ''}question #{question.id}"
        self._refs.publish({**writes, **more}, witnesses=writes, what=what)
        return Question(question.id, ask, reply)

    def _read_question(self, number: int) -> Question | None:
        ask_ref, reply_ref = _refs_of(number)
        if not (asked := self._refs.document(ask_ref, "question")):
            return None
        ask = Ask.of(asked)
        reply = Reply.of(answered) if (answered := self._refs.document(reply_ref, "answer")) else None
        if reply and reply.question != ask.question:
            self._refs.warn(f"the stored answer to question #{number} is to another text, and is ignored")
            reply = None
        if reply and reply.token not in (None, ask.answer_token):
            reply = None  # A fetch has seen only half of the push that answered.
        if reply and ask.approvers and not reply.signature:
            reply = None  # Release 0.2 stores such an answer, and the question must stay open.
        return Question(number, ask, reply)


def number_of(given: object) -> int:
    """Read the number of a question as a person gives it: 7 or #7."""
    if match := re.fullmatch("#?([1-9][0-9]{0,17})", str(given)):
        return int(match[1])
    raise KarrError(f"{checking.shown(given)} is not the number of a question")


def _identity(ask: Ask) -> tuple[object, ...]:
    """Return what two questions must share to count as one."""
    return ask.question, ask.options, ask.step, ask.chain, ask.asked_in


def _numbers(names: Iterable[str]) -> set[int]:
    return {int(match[1]) for match in map(_REF.fullmatch, names) if match}


def _refs_of(number: int) -> tuple[str, str]:
    return f"{QUESTIONS}{number}/ask", f"{QUESTIONS}{number}/answer"


def _valid(fields: Mapping[str, Any], described: str) -> dict[str, Any]:
    """Return a new document in the shape of its schema, or raise with all that is wrong with it."""
    document: dict[str, Any] = schema.conform(fields, schema.load(described))
    if found := checking.problems(document, described):
        raise InvalidDocument(problem.cause for problem in found)
    return document
