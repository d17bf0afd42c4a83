"""The commands `ask`, `answer`, `questions` and `withdraw`."""

import contextlib
import functools
import os
import re
import time
from pathlib import Path
from typing import Any

from ..documents import durations
from ..documents.checking import shown, suggestion
from ..errors import KarrError
from ..hub.mailbox import number_of
from ..local import shown_subjects
from ..model.question import Question, values_behind
from ..model.words import listed
from ..operations import questions as operations
from ..operations.approvals import Covered
from . import inputs
from .arguments import UsageError
from .context import Context


def ask(context: Context) -> int:
    if not context["QUESTION"]:
        raise UsageError("the question is empty", context.command)
    wait = context["--wait"]
    if wait is not None and not re.fullmatch("-?[0-9]{1,18}", wait):  # The operation refuses a number out of range.
        wait = durations.seconds(wait)
        if not isinstance(wait, int):
            how = f"a whole number of {durations.HOW_TO_WRITE}"
            raise UsageError(f"--wait takes {how}, not {context['--wait']!r}", context.command)
    terms = {key: context[f"--{key}"] for key in ("context", "default", "policy", "step")}
    terms |= {"options": context.items("--options"), **_binding(context)}
    question = operations.ask(context.actor, context["QUESTION"], terms, None if wait is None else int(wait))
    number = question.id
    with contextlib.suppress(OSError):
        context.machine.questions(observe=True)
    _warn_if_misdirected(context, question)
    context.say(f"Asked question #{number}: {question.text}")
    context.say(f"  {_terms(question)}")
    context.say(f"  to answer: {context.command_line(['answer', str(number), 'ANSWER'])}")
    return context.result(_question_json(context, question))


def answer(context: Context) -> int:
    if not context["ANSWER"]:
        raise UsageError("the answer is empty", context.command)
    question = operations.answer(
        context.actor,
        context["ID"],
        context["ANSWER"],
        context["--note"],
        force=context["--force"],
        signer=inputs.signer(context),
        subject=context["--subject"],
        show=functools.partial(_show_covered, context),
    )
    signed = ", signed" if question.reply and question.reply.signature else ""
    context.say(f"Answered question #{question.id}: {context['ANSWER']}{signed}")
    context.say(f"  {question.text}")
    if signed:
        approvers = " or ".join(question.ask.approvers)
        context.say(f"  A machine now checks that the key belongs to {approvers}. If not, the step asks again.")
    if not context.hub.mailbox.counts(question):
        why = "it has already settled its step" if question.is_spent else "its chain has been replaced"
        context.warn(f"this answer changes nothing: {why}")
    return context.result(_question_json(context, question))


def _show_covered(context: Context, covered: Covered) -> None:
    """Print in full what an approver signs, of which the question shows only the start."""
    chain, step, later = covered
    context.say(f"Signing for step {step.id} of {chain.label}:")
    for name, value in (*values_behind(chain, step), ("then", listed((step.id for step in later), 20) or "no step")):
        context.say(f"  {name}: {value}")


def questions(context: Context) -> int:
    context.refresh()
    mailbox = context.hub.mailbox
    found = [
        q for q in (mailbox.all() if context["--all"] else mailbox.waiting()) if context.name in ("", q.chain_name)
    ]
    shown_subjects.note(context.hub.state_directory, {q.id: q.ask.subject for q in found if q.ask.subject})
    if context.json:
        return context.result([_question_json(context, question) for question in found])
    if not found:
        context.say("No questions." if context["--all"] else "No open questions.")
    terminal = context.terminal
    for question in found:
        state = question.state(time.time())
        terminal.line(
            (f"#{question.id}", "bold"), "  ", (state, state), f"{_why_idle(context, question)}  {question.text}"
        )
        if question.ask.context:
            terminal.block(question.ask.context, "    ")
        terminal.line(f"    answer: {question.reply.answer}" if question.reply else f"    {_terms(question)}")
    if found and not context["--all"]:
        sign = ["--sign"] if all(question.ask.approvers for question in found) else []
        context.say(f"To answer: {context.command_line(['answer', 'ID', 'ANSWER', *sign])}")
    return 0


def _why_idle(context: Context, question: Question) -> str:
    """Return the words that follow a question's state, if no step waits for its answer."""
    if not context.hub.mailbox.counts(question):
        return ", spent" if question.is_spent else ", its chain is gone"
    step = question.ask.chain and context.hub.chain(question.chain_name).steps.get(question.ask.step or "")
    return f", but its step is {step.state}" if step and step.state in ("failed", "done") else ""


def withdraw(context: Context) -> int:
    number = number_of(context["ID"])
    if not operations.withdraw(context.actor, number):
        raise KarrError(f"there is no question #{number}")
    return context.result({"id": number}, f"Withdrew question #{number}")


def _binding(context: Context) -> dict[str, Any]:
    """Return the fields that tie a new question to a chain. If a step of this hub asks, that is the step's chain."""
    chain, name = os.environ.get("KARR_CHAIN"), os.environ.get("KARR_CHAIN_NAME", "")
    if chain and context["--name"] in (None, name):
        own_clone = Path(os.environ.get("KARR_HUB", "")) == context.hub.directory
        if not own_clone:
            context.hub.pull()  # It may be another clone of the same hub.
        if own_clone or context.hub.header(name).id == chain:
            return {"chain_name": name, "chain": chain, "asked_in": os.environ.get("KARR_STEP")}
    return {"chain_name": context.name}


def _warn_if_misdirected(context: Context, question: Question) -> None:
    """Warn if the step is missing. An unbound question may precede its chain, so warn only if another chain has it."""
    hub, step = context.hub, question.ask.step or ""
    own = hub.chain(question.chain_name)
    if step and own.id and own.id == question.ask.chain and step not in own.steps:
        context.warn(f"{own.label} has no step {shown(step)}{suggestion(step, own.steps)}")
    having = [name for name in hub.names() if step in hub.chain(name).steps]
    if having and question.chain_name not in having:
        meant, other = (f"chain {name}" if name else "the default chain" for name in (question.chain_name, having[0]))
        context.warn(f"this question is for {meant}, which has no step {step}; {other} has one (see --name)")


def _terms(question: Question) -> str:
    """Put on one line what a question is for, what it allows, and what happens when it is overdue."""
    ask, parts = question.ask, []
    if ask.step:
        parts.append(f"for step {ask.step}" + (f" of {question.chain_name}" if question.chain_name else ""))
    parts.append(f"options: {', '.join(ask.options)}" if ask.options else "any answer")
    if ask.approvers:
        parts.append(f"needs --sign from {' or '.join(ask.approvers)}")
    if ask.asked_again:
        parts.append(f"asked again: {ask.asked_again}")
    if ask.deadline:
        default = f" ({ask.default})" if question.policy == "use_default" else ""
        parts.append(f"{question.policy}{default} after {ask.deadline}")
    return "; ".join(parts)


def _question_json(context: Context, question: Question) -> dict[str, Any]:
    return {
        **question.ask.fields,
        "id": question.id,
        **question.resolution(time.time()),
        "counts": context.hub.mailbox.counts(question),
    }
