"""`ask`, `answer`, `questions` and `withdraw`."""

import os
import re
import time
from pathlib import Path
from typing import Any

from ..documents.checking import shown, suggestion
from ..errors import KarrError
from ..hub.mailbox import number_of
from ..hub.questions import Questions
from ..model.question import Question
from .arguments import UsageError
from .context import Context


def ask(context: Context) -> int:
    if not context["QUESTION"]:
        raise UsageError("the question is empty", context.command)
    wait = context["--wait"]
    if wait is not None and not re.fullmatch("-?[0-9]{1,18}", wait):
        raise UsageError(f"--wait takes a whole number of seconds, not {wait!r}", context.command)
    number = Questions(context.hub).ask(
        context["QUESTION"],
        context=context["--context"],
        options=context.items("--options"),
        default=context["--default"],
        policy=context["--policy"],
        wait=None if wait is None else int(wait),
        step=context["--step"],
        **_binding(context),
    )
    question = context.hub.mailbox.existing(number)
    _warn_if_misdirected(context, question)
    context.say(f"Asked question #{number}: {question.text}")
    context.say(f"  {_terms(question)}")
    context.say(f"  to answer: {context.command_line(['answer', str(number), 'ANSWER'])}")
    return context.result(_described(context, question))


def answer(context: Context) -> int:
    if not context["ANSWER"]:
        raise UsageError("the answer is empty", context.command)
    hub = context.hub

    def store() -> Question:
        if context.by_coordinator and not hub.mailbox.existing(context["ID"]).escalated(time.time()):
            raise KarrError("the coordinator may answer only a question that was escalated to it")
        return hub.mailbox.answer(context["ID"], context["ANSWER"], context["--note"], force=context["--force"])

    question = hub.refs.decide(store)
    context.say(f"Answered question #{question.id}: {context['ANSWER']}")
    context.say(f"  {question.text}")
    if not _counts(context, question):
        why = "it has already settled its step" if "spent" in question.ask else "its chain has been replaced"
        context.warn(f"this answer changes nothing: {why}")
    return context.result(_described(context, question))


def questions(context: Context) -> int:
    context.refresh()
    found = [
        question
        for question in context.hub.mailbox.all()
        if context.name in ("", question.chain_name)
        and (context["--all"] or (not question.reply and _counts(context, question)))
    ]
    if context.json:
        return context.result([_described(context, question) for question in found])
    if not found:
        context.say("No questions." if context["--all"] else "No open questions.")
    terminal = context.terminal
    for question in found:
        state = question.state(time.time())
        void = "" if _counts(context, question) else ", spent" if "spent" in question.ask else ", its chain is gone"
        terminal.line((f"#{question.id}", "bold"), "  ", (state, state), f"{void}  {question.text}")
        if "context" in question.ask:
            terminal.block(question.ask["context"], "    ")
        terminal.line(f"    answer: {question.reply['answer']}" if question.reply else f"    {_terms(question)}")
    if found and not context["--all"]:
        context.say(f"To answer: {context.command_line(['answer', 'ID', 'ANSWER'])}")
    return 0


def withdraw(context: Context) -> int:
    context.refuse_the_coordinator()
    number = number_of(context["ID"])
    if not Questions(context.hub).delete_question(number):
        raise KarrError(f"there is no question #{number}")
    return context.result({"id": number}, f"Withdrew question #{number}")


def _binding(context: Context) -> dict[str, Any]:
    """A question that a step asks in its own hub belongs to that step's chain."""
    chain, name = os.environ.get("KARR_CHAIN"), os.environ.get("KARR_CHAIN_NAME", "")
    if chain and context["--name"] in (None, name):
        own_clone = Path(os.environ.get("KARR_HUB", "")) == context.hub.git.directory
        if not own_clone:
            context.hub.pull()  # It may be another clone of the same hub.
        if own_clone or context.hub.chain(name).id == chain:
            return {"name": name, "chain": chain, "asked_in": os.environ.get("KARR_STEP")}
    return {"name": context.name}


def _warn_if_misdirected(context: Context, question: Question) -> None:
    """A question from outside may come before its chain, so it is suspect only if another chain has its step."""
    hub, step = context.hub, question.ask.get("step", "")
    own = hub.chain(question.chain_name)
    if step and own.id and own.id == question.ask.get("chain") and step not in own.steps:
        context.warn(f"{own.label} has no step {shown(step)}{suggestion(step, own.steps)}")
    having = [name for name in hub.names() if step in hub.chain(name).steps]
    if having and question.chain_name not in having:
        meant, other = (f"chain {name}" if name else "the default chain" for name in (question.chain_name, having[0]))
        context.warn(f"this question is for {meant}, which has no step {step}; {other} has one (see --name)")


def _counts(context: Context, question: Question) -> bool:
    return question.counts_for(context.hub.chain(question.chain_name).id)


def _terms(question: Question) -> str:
    ask, parts = question.ask, []
    if "step" in ask:
        parts.append(f"for step {ask['step']}" + (f" of {question.chain_name}" if question.chain_name else ""))
    parts.append(f"options: {', '.join(ask['options'])}" if ask.get("options") else "any answer")
    if "deadline" in ask:
        default = f" ({ask.get('default')})" if question.policy == "use_default" else ""
        parts.append(f"{question.policy}{default} after {ask['deadline']}")
    return "; ".join(parts)


def _described(context: Context, question: Question) -> dict[str, Any]:
    return {**question.ask, "id": question.id, **question.resolution(time.time()), "counts": _counts(context, question)}
