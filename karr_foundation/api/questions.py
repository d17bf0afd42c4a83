"""`Questions`, the library's view of the mailbox."""

import copy
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..hub.hub import Hub
from ..machine.trust import Signer
from ..model.question import Question
from ..operations import questions as operations
from .access import Repository, actor_on, open_hub


class Questions:
    """Lets a program ask and answer the hub's questions.

    Writes land on the remote or raise. Reads show this clone, and `ChainStore.sync` brings that up to date.
    """

    def __init__(self, git: Repository | Hub) -> None:
        self._hub = open_hub(git)
        self.git = self._hub.repository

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

        `name` is the named chain of `step`. If `chain` gives a chain id, the question applies only to that chain.
        """
        terms = {"context": context, "options": options, "default": default, "policy": policy, "deadline": deadline}
        terms |= {"chain_name": name, "chain": chain, "asked_in": asked_in}
        return operations.ask(actor_on(self._hub), question, {**terms, "step": step}, wait).id

    def answer(
        self,
        id: int | str,
        answer: str,
        *,
        note: str | None = None,
        force: bool = False,
        sign: bool = False,
        subject: str | None = None,
    ) -> dict[str, Any]:
        """Store an answer and return it. `force` allows an answer outside the options, or a second answer.

        A question with approvers needs `sign`, which uses git's user.signingkey, and takes the `subject` read.
        """
        signer = Signer.of(self._hub.repository.config) if sign else None
        reply = operations.answer(
            actor_on(self._hub), id, answer, note, force=force, signer=signer, subject=subject
        ).reply
        return reply.fields if reply else {}

    def resolve(self, question: int | str | Mapping[str, Any]) -> dict[str, Any] | None:
        """Return a question's `state`, and the `answer` if one applies. An unknown number gives None."""
        found = self._find(question["id"] if isinstance(question, Mapping) else question)
        return found.resolution(time.time()) if found else None

    def question(self, id: int | str) -> dict[str, Any] | None:
        """Return one question as it was asked, or None for an unknown number."""
        found = self._find(id)
        return _fields(found) if found else None

    def questions(self) -> list[dict[str, Any]]:
        """Return every question, by number."""
        self._hub.reload()
        return [_fields(question) for question in self._hub.mailbox.all()]

    def open_questions(self) -> list[dict[str, Any]]:
        """Return the questions that are unanswered, and can still settle a step."""
        self._hub.reload()
        return [_fields(question) for question in self._hub.mailbox.waiting()]

    def delete_question(self, id: int | str) -> int:
        """Remove a question with its answer, and return how many refs were deleted."""
        return operations.withdraw(actor_on(self._hub), id)

    def prune_questions(self) -> list[int]:
        """Remove the questions that were closed over 30 days ago, and return their numbers."""
        return self._hub.mailbox.prune(by_clock=True)

    def _find(self, id: int | str) -> Question | None:
        self._hub.reload()
        return self._hub.mailbox.find(id)


def _fields(question: Question) -> dict[str, Any]:
    return {**copy.deepcopy(question.ask.fields), "id": question.id}
