"""`Questions`, the library's view of the mailbox."""

import copy
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import KarrError
from ..model import stamps
from ..model.question import Question
from .hub import Hub, Repository
from .mailbox import number_of


class Questions:
    """Writes land on the remote or raise. Reads show this clone; `ChainStore.sync` brings it up to date."""

    def __init__(self, git: Repository | Hub) -> None:
        self._hub = git if isinstance(git, Hub) else Hub(git)
        self.git = self._hub.git

    def ask(
        self,
        question: str,
        *,
        context: str | None = None,
        options: Sequence[str] | None = None,
        default: str | None = None,
        policy: str | None = None,
        wait: int | None = None,
        deadline: str | None = None,
        step: str | int | None = None,
        name: str | None = None,
        chain: str | None = None,
        asked_in: str | None = None,
    ) -> int:
        """Store a question and return its number.

        `name` is the named chain of `step`. With `chain`, an id, the question counts for that chain alone.
        """
        if wait is not None:
            if deadline:
                raise KarrError("give either wait or deadline, not both")
            if not (isinstance(wait, (int, float)) and 0 < wait <= 10**9):
                raise KarrError("--wait must be a positive number of seconds, at most 1,000,000,000")
            deadline = stamps.stamp(time.time() + wait)
        given = {"context": context, "options": options, "default": default, "deadline": deadline, "step": step}
        given |= {"chain_name": name, "chain": chain, "asked_in": asked_in}
        fields = {key: value for key, value in given.items() if value not in (None, "", [], ())}
        fields |= {"question": question, "policy": policy or "block"}

        def store() -> int:
            if chain and self._chain_id(name or "") != chain:
                raise KarrError(f"chain {chain} has been replaced, so it can ask nothing")
            return self._hub.mailbox.ask(fields, self._chain_id).id

        return self._hub.refs.decide(store)

    def answer(self, id: int | str, answer: str, *, note: str | None = None, force: bool = False) -> dict[str, Any]:
        """Store an answer and return it. `force` allows one outside the options, or a second one."""
        question = self._hub.refs.decide(lambda: self._hub.mailbox.answer(id, answer, note, force=force))
        return dict(question.reply)

    def resolve(self, question: int | str | Mapping[str, Any]) -> dict[str, Any] | None:
        """Its `state`, and the `answer` if one applies. None if there is no such question."""
        found = self._find(question["id"] if isinstance(question, Mapping) else question)
        return found.resolution(time.time()) if found else None

    def question(self, id: int | str) -> dict[str, Any] | None:
        found = self._find(id)
        return _fields(found) if found else None

    def questions(self) -> list[dict[str, Any]]:
        self._hub.refs.reload()
        return [_fields(question) for question in self._hub.mailbox.all()]

    def open_questions(self) -> list[dict[str, Any]]:
        """Those that are unanswered and still count."""
        self._hub.refs.reload()
        unanswered = (question for question in self._hub.mailbox.all() if not question.reply)
        return [_fields(q) for q in unanswered if q.counts_for(self._chain_id(q.chain_name))]

    def delete_question(self, id: int | str) -> int:
        """Remove a question with its answer, and return how many refs went."""
        number = number_of(id)
        return self._hub.refs.decide(lambda: self._hub.mailbox.delete([number]))

    def prune_questions(self) -> list[int]:
        """Remove the questions that were closed over 30 days ago, and return their numbers."""
        return self._hub.refs.decide(lambda: self._hub.mailbox.prune(self._chain_id))

    def _find(self, id: int | str) -> Question | None:
        self._hub.refs.reload()
        return self._hub.mailbox.find(id)

    def _chain_id(self, name: str) -> str | None:
        return self._hub.chain(name).id


def _fields(question: Question) -> dict[str, Any]:
    return {**copy.deepcopy(dict(question.ask)), "id": question.id}
