"""The pages of questions, and the cards that other pages show for them."""

import time
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import flask
from flask import render_template, request

from ...hub.hub import Hub
from ...model.chain import Chain
from ...model.question import Question
from ...views.answers import QuestionView
from ..viewer import viewer

SHOWN_HEADER = "X-Karr-Questions"
"""With this header, a page that refreshes itself lists the questions that it has. They stay once they are closed."""

_MOST_ANSWERED = 20

pages = flask.Blueprint("questions", __name__)


class Card(NamedTuple):
    """A question as a page shows it."""

    view: QuestionView
    key: str
    """Differs between any two questions that a reader must not take for each other, and survives an answer."""


def cards(hub: Hub, questions: Iterable[Question]) -> list[Card]:
    """Return the cards of these questions, and of those that the browser shows already."""
    shown = set(request.headers.get(SHOWN_HEADER, "").split(","))
    kept = (question for question in hub.mailbox.all() if str(question.id) in shown)
    by_number = {question.id: question for question in (*kept, *questions)}
    return [_card(hub, by_number[number]) for number in sorted(by_number)]


def waiting_in(hub: Hub, chain: Chain) -> list[Question]:
    """Return the open questions of that very chain. It has none once another has taken its name."""
    is_present = hub.header(chain.name).id == chain.id
    return [question for question in hub.mailbox.waiting() if is_present and question.chain_name == chain.name]


@pages.get("/questions")
def questions() -> str:
    with viewer().reading() as machine:
        hub = machine.hub
        replies = ((question.reply.answered or "", question) for question in hub.mailbox.all() if question.reply)
        latest = sorted(replies, key=lambda pair: (pair[0], pair[1].id), reverse=True)[:_MOST_ANSWERED]
        answered = [_card(hub, question).view for _, question in latest]
        return render_template("questions.html", questions=cards(hub, hub.mailbox.waiting()), answered=answered)


@pages.get("/questions/<int:number>")
def question(number: int, refusal: str | None = None) -> str:
    """Show one question. After a `refusal` of an answer, the form still has what was typed."""
    with viewer().reading() as machine:
        if not (found := next((one for one in machine.hub.mailbox.all() if one.id == number), None)):
            flask.abort(409 if refusal else 404, refusal or f"There is no question {number}.")
        return render_template("question.html", card=_card(machine.hub, found), refusal=refusal)


def _card(hub: Hub, question: Question) -> Card:
    ask = question.ask
    mark = zlib.crc32(ascii((ask.asked, ask.question, ask.context, ask.options, ask.subject)).encode())
    return Card(QuestionView.of(hub, viewer().histories, question, time.time()), f"question-{question.id}-{mark:x}")
